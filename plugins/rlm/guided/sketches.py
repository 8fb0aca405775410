"""The queries that can be put together from the parts of a question and of a model's queries.

A weak model seldom gets all of a query right, but each part is usually right in one of its tries.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import combinations, product
from typing import NamedTuple

from ..tables.catalog import Table
from ..tables.convention import literal
from ..tables.queries import STRING
from .clauses import columns_in, conditions_in, without_conditions
from .mentions import Mentions

_SEARCH_STEPS, _MAX_YEAR_COLUMNS = 14, 4
_EQUALS = rf"\S+ = (?:\w+|{STRING})"


class Sketch(NamedTuple):
    # A function of a column, or a column.
    measure: str = "COUNT(*)"
    # What the rows are grouped by, or what names a row.
    label: str = ""
    order: str = ""
    conditions: frozenset[str] = frozenset()
    # With one condition, its share of the measure. With two, the difference between them.
    contrast: tuple[str, ...] = ()

    def sql(self, table: str) -> str | None:
        """None if its parts make no sense together."""
        measure, function = self.measure, self.measure.rpartition("(")[0]
        sides = [f"{measure} FILTER ({condition})" for condition in self.contrast]
        if len(sides) == 2 and function:
            measure = " - ".join(sides)
        elif sides and measure.startswith(("SUM(", "COUNT(*")):
            measure = f"100.0 * {sides[0]} / {measure}"
        elif sides or self.label in columns_in(measure):
            return None
        if self.label and function in (("MIN", "MAX") if self.order else ("",)):
            return None
        where = f" WHERE {' AND '.join(sorted(self.conditions))}" if self.conditions else ""
        group = f" GROUP BY {self.label}" if self.label and function else ""
        order = f" ORDER BY {measure} {self.order}" if self.order else ""
        selected = f"{self.label}, {measure}" if self.label else measure
        return f"SELECT {selected} FROM {table}{where}{group}{order}"


def possible_conditions(table: Table, asked: Mentions, written: str) -> Iterator[str]:
    """The model's, the same with another column or direction, and those that the question has."""
    amounts = [name for name in asked.likely_columns if name in table.numeric_columns]
    for one in conditions_in(written):
        yield one
        if found := re.fullmatch(r"\w+ ([<=>]+) ([\d.]+)", one):
            if float(found[2]) in asked.numbers:
                yield from (f"{name} {found[1]} {found[2]}" for name in amounts)
                yield one.translate(str.maketrans("<>", "><"))
            elif (percent := round(float(found[2]) * 100, 9)) in asked.numbers:
                yield one.replace(found[2], f"{percent:g}")
    for column in table.facts.columns:
        if column.blanks and f"{column.name} = 0" in conditions_in(written):
            yield f"{column.name} IS NULL"
        if column.type == "TEXT" and len(column.values) == 2 and column.name in columns_in(written):
            yield from (f"{column.name} = {literal(value)}" for value in column.values)
    yield from (f"{name} > 0" for name in amounts if name not in asked.flags)
    yield from (f"{name} = {value}" for name, pair in asked.flags.items() for value in pair)
    for name, values in asked.likely_values.items():
        yield from (f"{name} = {literal(value)}" for value in values[:3])
        if values[1:]:
            yield f"{name} IN ({', '.join(map(literal, values))})"
    for part, number in asked.period.items():
        named = [name for name in table.numeric_columns if part in name]
        years = table.year_columns[:_MAX_YEAR_COLUMNS] if part == "year" else []
        days = (f"{part}({day})" for day in table.date_columns)
        yield from (f"{one} = {number}" for one in (*named, *years, *days))


class Choices:
    """What each part of a sketch may be."""

    def __init__(
        self, table: Table, asked: Mentions, written: Sequence[str], conditions: Collection[str]
    ) -> None:
        text, numeric = " ".join(written), table.numeric_columns
        selected = (name for sql in written for name in columns_in(without_conditions(sql))[:4])
        likely = {*asked.likely_columns, *selected}
        columns = [column.name for column in table.facts.columns if column.name in likely]
        amounts = [name for name in columns if name in numeric]
        formulas = re.findall(r"\b((\w+) [-*/] (\w+))\b(?!\()", text)
        amounts += [one for one, a, b in formulas if a != b and a in numeric and b in numeric]
        dates = [name for name in columns if name in table.date_columns]
        functions = "SUM", asked.average or "AVG", "MIN", "MAX"
        measured = [*product(functions, amounts), *product(("MIN", "MAX"), dates)]
        self._measures = [f"{function}({name})" for function, name in measured]
        self._measures += ["COUNT(*)", *(f"COUNT(DISTINCT {name})" for name in columns)]
        self._measures += [*columns, *amounts]

        parts = dict.fromkeys(re.findall("year|month", f"{text} {asked.question.lower()}"))
        labels = [*columns, *(f"{part}({day})" for part in parts for day in dates)]
        labels += [column.name for column in table.facts.columns if column.type == "TEXT"][:1]
        limits = [one for one in re.findall(r"LIMIT (\d+)", text) if one != "1"]
        limit = next((n for n in limits if int(n) in asked.numbers or limits.count(n) > 1), 1)
        orders = "", f"DESC LIMIT {limit}", f"ASC LIMIT {limit}"
        self._rankings = [("", ""), *product(labels, orders)]

        self._table, self._conditions = table.name, conditions
        self._unranked = set(columns).difference(amounts, dates)
        sides = [one.split(" = ") for one in conditions if re.fullmatch(_EQUALS, one)]
        sides.sort(key=lambda side: asked.question.lower().find(side[1].strip("'").lower()))
        pairs = [(" = ".join(a), " = ".join(b)) for a, b in combinations(sides, 2) if a[0] == b[0]]
        shares = [(one,) for one in conditions if "/" in text]
        self._contrasts: list[tuple[str, ...]] = [(), *shares, *(pairs if " - " in text else ())]

    def best(self, score: Callable[[str], float]) -> list[str]:
        """The queries found by going on from the best sketch so far. Best first."""
        scores, waiting = dict[str, float](), {Sketch(): 0.0}
        for _ in range(_SEARCH_STEPS):
            leader = max(waiting, key=waiting.__getitem__, default=Sketch())
            waiting.pop(leader, None)
            for sketch in self._around(leader):
                is_alphabetical = sketch.order and sketch.measure in self._unranked
                if not is_alphabetical and (sql := sketch.sql(self._table)) and sql not in scores:
                    scores[sql] = waiting[sketch] = score(sql)
        return sorted(scores, key=lambda sql: -scores[sql])

    def _around(self, sketch: Sketch) -> Iterator[Sketch]:
        """The sketches that differ from this one in one choice."""
        yield from (sketch._replace(measure=measure) for measure in self._measures)
        yield from (sketch._replace(label=label, order=order) for label, order in self._rankings)
        for contrast in self._contrasts:
            rest = _on_other_columns(sketch.conditions, contrast)
            yield sketch._replace(contrast=contrast, conditions=rest)
        for one in sorted(_on_other_columns(self._conditions, sketch.contrast)):
            yield sketch._replace(conditions=sketch.conditions ^ {one})
            yield sketch._replace(conditions=_on_other_columns(sketch.conditions, [one]) | {one})


def _on_other_columns(conditions: Collection[str], others: Collection[str]) -> frozenset[str]:
    taken = set(columns_in(" ".join(others)))
    return frozenset(one for one in conditions if taken.isdisjoint(columns_in(one)))
