"""Signs, in a query and in its result, that it is or isn't what the question asks.

A sign is a number, most often 0 or 1. points.json has what each is worth.
"""

from __future__ import annotations

import calendar
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from functools import cache

from chi.plugin.search import stems

from ..tables.catalog import Table
from ..tables.convention import literal
from ..tables.queries import STRING
from .clauses import columns_in, conditions_in, parts_of
from .computed import Computed
from .mentions import Mentions, is_same_word, numbers_in, scaled

Signs = dict[str, float]


class SignReader:
    """`written` are the model's queries. `idle` are the conditions that leave no row out."""

    def __init__(
        self, table: Table, asked: Mentions, written: Sequence[str] = (), idle: Collection[str] = ()
    ) -> None:
        self._table, self._asked, self._written, self._idle = table, asked, written, idle
        self._terms = cache(lambda text: set(stems([text])[0]))
        self._votes = Counter(part for sql in written for part in _labelled(parts_of(sql)))
        self.is_stated, self.in_text = cache(self._is_stated), cache(self._in_text)

    def omission(self, sql: str) -> str | None:
        """What rules a query out, as an instruction to the model."""
        asked = self._asked
        if lacking := [number for number in asked.numbers if not scaled(number) & numbers_in(sql)]:
            return f"the query must use {min(lacking):.15g}"
        # A value in lower case may be an everyday word. A grouping by its column shows it too.
        for value in (
            one for name in asked.values if name not in sql for one in asked.values[name]
        ):
            is_name = not value.islower() and value in asked.question[1:]
            if is_name and not self._terms(value) <= self._terms(sql):
                return f"the query must use {literal(value)}"
        if asked.average == "MEDIAN" and not re.search(r"MEDIAN\(|ntile_", sql):
            return "the query must use MEDIAN"
        # Asked about July 1990, a weak model looks for the first of July.
        if asked.period and re.search(r"(?<![<>!])= ?'\d{4}-\d+-01'", sql):
            return "the query must use year() and month(), and not one day"
        if found := re.search(rf"\b(\w+) = {STRING} AND \1 (?:=|IN)", sql):
            return f"no row has two values of {found[1]}; use GROUP BY {found[1]}"
        # Asked for a total "per user", it filters by user, on a value of its own.
        for condition, name in re.findall(rf"\b((\w+) \W?= (?!'\d){STRING})", sql):
            if name in asked.columns and name not in asked.flags and not self.is_stated(condition):
                return f"the query must have GROUP BY {name}"
        return None

    def _is_stated(self, condition: str) -> bool:
        """Whether it looks for a number or a word of the question."""
        asked, sought = self._asked, numbers_in(re.sub(r"-\d\d-\d\d", "", condition))
        # A range may end on the first day of the next year.
        sought |= {int(year) - 1 for year in re.findall(r"< '(\d{4})-01-01", condition)}
        numbers = set[float]().union(*map(scaled, numbers_in(asked.question)))
        values = " ".join(value for values in asked.likely_values.values() for value in values)
        words = self._terms(asked.question).difference(*asked.words.values()) | self._terms(values)
        is_worded = any(is_same_word(a, b) for a in words for b in self._strings(condition))
        is_month = "month" in condition and asked.period.get("month") in sought
        return is_worded or is_month or bool(sought & numbers)

    def other_words(self, sql: str) -> list[str]:
        """The question's words that stand for no column, and that the query doesn't look for."""
        met = self._strings(sql) | self._terms(self._table.name)
        return [word for word in self._asked.other_words if _unmet(self._terms(word), met)]

    def guessed_amounts(self, sql: str) -> set[str]:
        """What it measures, or else the numbers that it looks up, less those that are named."""
        parts = parts_of(sql)
        looked_up = parts["column"].intersection(self._table.numeric_columns)
        return (parts["measure"] or looked_up) - self._asked.words.keys()

    def _in_text(self, sql: str) -> Signs:
        asked, parts = self._asked, parts_of(sql)
        conditions, measures = parts["condition"], parts["measure"]
        # To leave out a column's blanks is no use of it.
        used, strings = set(columns_in(re.sub(r"\w+ IS NOT NULL", "", sql))), self._strings(sql)
        guessed = self.guessed_amounts(sql)
        # In a table of `prices`, "price" is no word for the rows if the query takes another amount.
        rows = "" if guessed else self._table.name
        met = strings.union(*map(self._terms, [rows, *calendar.month_name, *used]))
        met = met.union(*(asked.words.get(name, ()) for name in used))
        names = " ".join(re.findall(r"(?<=\w )[A-Z]\w+", asked.question))
        values = {value for values in asked.values.values() for value in values}
        first = parts["column"] & asked.first_columns
        uses = [sum(bool(scaled(n) & numbers_in(c)) for c in conditions) for n in asked.numbers]
        table, ranks_rows = self._table, "LIMIT" in sql and "GROUP" not in sql
        times, few = {*table.date_columns, *table.year_columns}, min(table.facts.rows, 1000) * 0.6
        categories = {c.name for c in table.facts.columns if len(c.values) + c.other_values < few}
        unstated = [
            c for c in conditions if not self.is_stated(c) and c.split()[0] not in asked.flags
        ]
        idle = conditions.intersection(self._idle)
        subject = asked.first_columns & categories.intersection(asked.columns) - asked.flags.keys()
        return self._agreement(parts) | {
            "written by the model": sql in self._written,
            "share of the model's": self._written.count(sql) / len(self._written),
            "lacks a value": 2 * sum(not self._terms(value) <= strings for value in values),
            "lacks a name": _unmet(self._terms(names), met),
            "lacks a column's word": len(set[str]().union(*asked.words.values()) - met),
            "lacks a flag": len((asked.flags.keys() & asked.columns) - used),
            "lacks the average": bool(asked.average and asked.average not in sql),
            "lacks other words": min(4, len(self.other_words(sql))) / 2,
            "guess for a word": min(len(unstated) + len(guessed), len(self.other_words(sql))),
            "lacks the first named": bool(asked.first_columns) and not asked.first_columns & used,
            # "How many judges?" is not a count of their cases.
            "counts rows for a category": sql.startswith("SELECT COUNT(*)")
            and bool(subject - used),
            "counts a category": any(f"DISTINCT {name})" in sql for name in subject),
            "half-named column": len((used & asked.words.keys()).difference(asked.columns)),
            "unnamed measure": len(guessed),
            "selects the first named": bool(first),
            "ranks the first named": "LIMIT" in sql and bool(first - measures),
            "ranks by all that it selects": "LIMIT" in sql and parts["column"] <= measures,
            "ranks rows by time": ranks_rows and bool(measures & times),
            "ranks rows of a category": ranks_rows and bool((first - measures) & categories),
            "selects what it fixes": any(
                f"{n} = " in sql.partition("WHERE")[2] for n in parts["column"]
            ),
            "product or addition": bool(re.search(r"(?<!100\.0) [*+] ", sql)),
            "groups by a number": any(f"GROUP BY {n}" in sql for n in table.numeric_columns),
            "counts by a name": "BY COUNT(*)" in sql and not parts["column"] & categories,
            "unstated number": sum(max(numbers_in(c), default=0) > 12 for c in unstated),
            "unstated text": sum("'" in c for c in unstated),
            "flag is no": sum(f"{key} = {pair[-1]}" in sql for key, pair in asked.flags.items()),
            "measures its filter": len(measures & parts["filter"]),
            "difference of groups": " FILTER " in sql and " - " in sql,
            "blank for zero": any(
                f"{c.name} IS NULL" in sql for c in table.facts.columns if c.blanks
            ),
            "flag": len(parts["filter"] & asked.flags.keys()),
            "stated number": sum(self.is_stated(c) and "'" not in c for c in conditions),
            "number used twice": sum(count > 1 for count in uses),
            "pattern": sum("LIKE" in condition for condition in conditions),
            "idle condition": len(idle),
            # As when the question has kilograms, and the column grams.
            "idle comparison": 6 * any(re.fullmatch(r"\w+ [<>]=? [\d.]+", one) for one in idle),
        }

    def _agreement(self, parts: dict[str, set[str]]) -> Signs:
        """By kind of part: how far the model's queries lack this one's, or have others."""
        signs = defaultdict[str, float](float)
        for kind, part in self._votes.keys() | _labelled(parts):
            share = self._votes[kind, part] / len(self._written)
            is_asked = self.is_stated(part) if kind == "condition" else part in self._asked.words
            name = part.strip() if kind == "clause" else f"stated {kind}" if is_asked else kind
            if part in parts[kind]:
                signs[f"adds {name}"] += 1 - share
                signs[f"new {kind}"] += not share
            else:
                signs[f"drops {name}"] += share
        return signs

    def in_result(self, computed: Computed, written: Sequence[Computed]) -> Signs:
        sql, rows, matched = computed.sql, computed.result.rows, computed.result.rows_matched
        return {
            "same result": sum(map(computed.agrees_with, written)) / len(self._written),
            "empty": matched == 0 or all(value is None for row in rows for value in row),
            "empty by a guess": matched == 0 and not all(map(self.is_stated, conditions_in(sql))),
            "counts one row": "COUNT" in sql and matched == 1,
            "divides one row": "SUM(" in sql and " / " in sql and matched == 1,
            # It may have counted the values of its own filter, or divided a sum by itself.
            "trivial": rows in ([[0]], [[1]], [[100]]) and bool(re.search(r"DISTINCT| [-/] ", sql)),
            "bare list": len(rows) > 1 and not ("GROUP" in sql or "LIMIT" in sql),
            "long list": len(rows) > 12,
        }

    def _strings(self, sql: str) -> set[str]:
        return self._terms(" ".join(re.findall(STRING, sql)))


def _unmet(terms: set[str], met: set[str]) -> int:
    return sum(not any(is_same_word(term, one) for one in met) for term in terms)


def _labelled(parts: dict[str, set[str]]) -> set[tuple[str, str]]:
    return {(kind, part) for kind in parts for part in parts[kind]}
