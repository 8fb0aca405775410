"""The queries that a weak model may have meant, each one edit away from a query that it wrote.

Such a model takes the wrong column, drops conditions of the question, copies others from the sample
values, and can't write a difference or a share. Each edit comes with its points, which
are log odds like those of `query_signs`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..tables.catalog import Table
from ..tables.columns import literal
from .clauses import Clauses, clauses_of, columns_in, renamed
from .mentions import Mentions
from .query_signs import added_conditions

Edits = Iterator[tuple[float, str]]
_MAX_NAMED = 6
_MEASURE = re.compile(r"\b(?:SUM|AVG|MAX|MIN|COUNT)\((?:DISTINCT )?(?:\w+|\*)\)")
_INNER_CONDITION = re.compile(r"(?:WHEN |FILTER \((?:WHERE )?)(.*?)(?: THEN|\))")
_EQUALS_NUMBER = re.compile(r"(\w+|\w+\(\w+\)) = (\d+)\b")
_RANKS_ROWS = re.compile(r" ORDER BY ([^\W\d]\w*)((?: ASC| DESC)? LIMIT \d+)")


class QueryEditor:
    def __init__(self, sql: str, table: Table, asked: Mentions) -> None:
        self._sql, self._table, self._asked = sql, table, asked
        self._query = clauses_of(sql)
        self._used, self._measures = columns_in(sql), list(dict.fromkeys(_MEASURE.findall(sql)))
        # A wide table may have a word of the question in hundreds of headings.
        self._named = sorted(asked.words, key=lambda name: -len(asked.words[name]))[:_MAX_NAMED]
        likely = {*self._used, *self._named} - asked.flags.keys()
        self._amounts = [name for name in table.numeric_columns if name in likely]
        # By column: the values that the question may want, as SQL.
        self._values = {key: list(map(literal, one)) for key, one in asked.likely_values.items()}
        # The condition for each of those columns, and for each flag.
        self._stated = {key: f"{key} = {values[0]}" for key, values in asked.flags.items()}
        for key, values in self._values.items():
            sought = f"IN ({', '.join(values)})" if len(values) > 1 else f"= {values[0]}"
            self._stated[key] = f"{key} {sought}"

    def edits(self) -> Edits:
        yield from self._other_columns()
        yield from self._two_groups()
        if "/" in self._sql and re.search(r"\b100\b", self._sql):
            yield from self._shares()
        if self._query.selected:
            yield from self._other_conditions()
            yield from self._other_measures()
            yield from self._rankings_of_groups()

    def _other_columns(self) -> Edits:
        table = self._table
        kinds = {c.name: c.name in table.numeric_columns or c.type for c in table.facts.columns}
        for new in (name for name in self._named if name not in self._used):
            for old in self._used:
                if kinds.get(old, kinds[new]) == kinds[new]:
                    yield -1.3 if old in kinds else 0.1, renamed(self._sql, old, new)

    def _other_conditions(self) -> Edits:
        query = self._query
        for one in added_conditions(self._sql, self._asked):
            rest = tuple(other for other in query.conditions if other != one)
            yield -1.3, query._replace(conditions=rest).sql
            if any(one == f"{c.name} = 0" and c.blanks for c in self._table.facts.columns):
                blank = one.replace("= 0", "IS NULL")
                yield 0.6, query._replace(conditions=(*rest, blank)).sql
        for key, condition in self._stated.items():
            if key not in columns_in(" ".join(query.conditions)):
                yield -0.8, query._replace(conditions=(*query.conditions, condition)).sql
        for day in self._table.date_columns if self._asked.period else ():
            rest = tuple(one for one in query.conditions if day not in columns_in(one))
            period = (f"{part}({day}) = {number}" for part, number in self._asked.period.items())
            yield 0.4, query._replace(conditions=(*rest, *period)).sql

    def _other_measures(self) -> Edits:
        query, sql, average = self._query, self._sql, self._asked.average
        for measure in self._measures:
            if measure.startswith(("SUM", "COUNT")):
                yield -1.9, sql.replace(measure, "COUNT(*)")
            if measure.startswith("COUNT"):
                yield from ((-2.4, sql.replace(measure, f"SUM({one})")) for one in self._amounts)
            elif average:
                yield 1.1, sql.replace(measure, average + measure[3:])
        if query.selected in self._amounts and not query.ending:
            yield 0.3, query._replace(selected=f"{average or 'SUM'}({query.selected})").sql

    def _two_groups(self) -> Edits:
        """Where there are two values of a column: a measure for each, or its difference."""
        pairs = self._asked.flags | self._values
        for key, number in _EQUALS_NUMBER.findall(self._sql):
            pairs[key] = list(dict.fromkeys([*pairs.get(key, []), number]))
        for key, pair in ((key, pair) for key, pair in pairs.items() if len(pair) == 2):
            rest = tuple(one for one in self._query.conditions if key not in one)
            function = self._asked.average or "SUM"
            sums = (f"{function}({name})" for name in self._amounts if name != key)
            for measure in dict.fromkeys([*self._measures, *sums]):
                if " - " in self._sql:
                    sides = " - ".join(f"{measure} FILTER ({key} = {value})" for value in pair)
                    yield 0.9, Clauses(sides, self._table.name, rest).sql
                elif key in self._values:
                    both = (self._stated[key], *rest)
                    yield -1.3, Clauses(f"{key}, {measure}", self._table.name, both, key).sql

    def _shares(self) -> Edits:
        """The share that meets one condition, among the rows that meet the others."""
        inner = " AND ".join(_INNER_CONDITION.findall(self._sql)).split(" AND ")
        conditions = list(dict.fromkeys(filter(None, [*inner, *self._query.conditions])))
        used = columns_in(" ".join(conditions))
        for part in [*conditions, *(one for key, one in self._stated.items() if key not in used)]:
            rest = tuple(one for one in conditions if one != part)
            for measure in ["COUNT(*)", *(f"SUM({name})" for name in self._amounts)]:
                share = f"100.0 * {measure} FILTER ({part}) / {measure}"
                points = 0.4 if measure == "COUNT(*)" else -0.6
                yield points, Clauses(share, self._table.name, rest).sql

    def _rankings_of_groups(self) -> Edits:
        """To ask which shop sold the most may be to rank rows, shops' totals or their counts."""
        query = self._query
        label, ranks = query.selected.split(",")[0], _RANKS_ROWS.fullmatch(query.ending)
        if query.group or not ranks or columns_in(label) != [label]:
            return
        measures = {"COUNT(*)": -2.1}
        if ranks[1] != label and ranks[1] in self._table.numeric_columns:
            measures[f"{self._asked.average or 'SUM'}({ranks[1]})"] = -0.4
        for measure, points in measures.items():
            grouped = query._replace(selected=f"{label}, {measure}", group=label)
            yield points, grouped._replace(ending=f" ORDER BY {measure}{ranks[2]}").sql
