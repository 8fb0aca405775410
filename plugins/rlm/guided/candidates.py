"""The queries that a weak model wrote or may have meant, and the chance that each is right."""

from __future__ import annotations

import math
from collections import Counter
from contextlib import suppress

from ..tables.catalog import Table
from ..tables.connection import QueryError
from ..tables.queries import Queries
from . import query_signs as signs
from .clauses import tidied
from .computed import Computed
from .mentions import Mentions
from .query_edits import QueryEditor
from .query_repairs import repaired_and_run

Ranked = list[tuple[Computed, float]]
_MAX_EDITS, _MAX_EDITED, _MAX_RUN, _MAX_POINTS_BEHIND = 2, 12, 10, 5
# Points for each of the model's queries that gives the same result, and that is no source of this.
_SAME_RESULT, _NO_SOURCE = 0.7, -0.8
# The points of the possibility that all the queries are wrong.
_NONE_RIGHT = -2.1


class Candidates:
    """Blocking."""

    def __init__(self, table: Table, asked: Mentions) -> None:
        self._table, self._asked = table, asked
        self._written: list[str] = []
        # For a query's text, and for the edits that lead to it.
        self._points: dict[str, float] = {}
        # How many of the model's queries it is or comes from.
        self._sources = Counter[str]()
        self._results: dict[str, Computed | None] = {}

    def add(self, reply: str, queries: Queries) -> None:
        """Raises `QueryError` if the query is faulty. Its edits still count."""
        sql = tidied(reply, [column.name for column in self._table.facts.columns])
        known = self._results.setdefault(sql, None)
        try:
            self._results[sql] = computed = known or repaired_and_run(sql, [self._table], queries)
            self._results[sql := computed.sql] = computed
        finally:
            self._add_with_edits(sql)
        if omission := signs.omission(sql, self._asked):
            raise QueryError(omission)

    def _add_with_edits(self, written: str) -> None:
        self._written.append(written)
        found = {written: 0.0}
        for _ in range(_MAX_EDITS):
            for sql, before in sorted(found.items(), key=lambda pair: -pair[1])[:_MAX_EDITED]:
                for points, edited in QueryEditor(sql, self._table, self._asked).edits():
                    found.setdefault(edited, before + points)
        for sql in (sql for sql in found if not signs.omission(sql, self._asked)):
            self._sources[sql] += 1
            if sql == written or sql not in self._points:
                self._points[sql] = found[sql] + signs.points_for_text(
                    sql, self._table, self._asked
                )

    def best(self, queries: Queries) -> Ranked:
        """Run the likeliest queries, and give those that lead with their points, best first."""
        from duckdb import Error

        others = {sql: len(self._written) - count for sql, count in self._sources.items()}
        before = {sql: own + _NO_SOURCE * others[sql] for sql, own in self._points.items()}
        written = list(filter(None, map(self._results.get, self._written)))
        ran: dict[str, tuple[Computed, float]] = {}
        for sql in sorted(before, key=lambda sql: (sql not in self._written, -before[sql])):
            if sql not in self._results and len(ran) < _MAX_RUN:
                self._results[sql] = None
                with suppress(QueryError, Error):
                    self._results[sql] = repaired_and_run(sql, [self._table], queries)
            if one := self._results.get(sql):
                points = before[sql] + signs.points_for_result(one, self._asked)
                points += _SAME_RESULT * sum(map(one.agrees_with, written))
                ran.setdefault(one.sql, (one, points))
        ranked = sorted(ran.values(), key=lambda pair: -pair[1])
        return [pair for pair in ranked if pair[1] > ranked[0][1] - _MAX_POINTS_BEHIND]


def chances(ranked: Ranked) -> Ranked:
    """Each different result, by its best query, with the chance that it is right. Best first."""
    total = math.exp(_NONE_RIGHT) + sum(math.exp(points) for _, points in ranked)
    found: Ranked = []
    for one, _ in sorted(ranked, key=lambda pair: -pair[1]):
        if not any(one.agrees_with(other) for other, _ in found):
            odds = sum(math.exp(points) for other, points in ranked if one.agrees_with(other))
            found.append((one, odds / total))
    return sorted(found, key=lambda pair: -pair[1])
