"""The queries that a weak model wrote or may have meant, and the chance that each is right."""

from __future__ import annotations

import json
import math
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..tables.catalog import Table
from ..tables.connection import QueryError, passing_over_faults
from ..tables.queries import Queries
from ..tables.repairs import RepairedQuery
from .clauses import tidied
from .computed import Computed, repaired_and_run
from .mentions import Mentions
from .query_signs import SignReader, Signs
from .sketches import Choices, possible_conditions

# The log odds that each sign is worth. `benchmarks.rlm_points` fits them.
POINTS_FILE = Path(__file__).with_name("points.json")
POINTS: Signs = json.loads(POINTS_FILE.read_text())
NONE_RIGHT: Signs = {"none is right": 3}
_MAX_RUN, _OMISSION_POINTS = 16, -4
Results = list[tuple[Computed, float]]


class Candidate(NamedTuple):
    computed: Computed
    signs: Signs


def points(signs: Signs) -> float:
    """Rounded, or the order of the addition, which differs from run to run, would break ties."""
    return round(sum(POINTS.get(name, 0) * value for name, value in signs.items()), 6)


class Candidates:
    """Blocking."""

    def __init__(self, table: Table, asked: Mentions) -> None:
        self._table, self._asked, self._written = table, asked, list[str]()
        self._results: dict[str, Computed | None] = {}

    def add(self, reply: str, queries: Queries) -> None:
        """Raises `QueryError` if the query is faulty. Its parts still count."""
        sql = tidied(reply, [column.name for column in self._table.facts.columns])
        self._written.append(sql)
        known = self._results.setdefault(sql, None)
        computed = known or repaired_and_run(sql, [self._table], queries)
        self._results[sql] = self._results[computed.sql] = computed
        self._written[-1] = computed.sql
        if fault := SignReader(self._table, self._asked).omission(computed.sql):
            raise QueryError(fault)

    def ranked(self, queries: Queries) -> tuple[list[Candidate], SignReader]:
        """Run the model's queries and the likeliest others. Best first."""
        table, asked, conditions = self._table, self._asked, self._conditions(queries)
        signs = SignReader(table, asked, self._written, set(filter(conditions.get, conditions)))
        sketched = Choices(table, asked, self._written, conditions).best(
            lambda sql: (
                points(signs.in_text(sql)) + (_OMISSION_POINTS if signs.omission(sql) else 0)
            )
        )
        allowed = [
            one for one in dict.fromkeys(self._written + sketched) if not signs.omission(one)
        ]
        written, found = (
            [one for sql in self._written if sql in allowed and (one := self._results[sql])],
            [],
        )
        for sql in allowed[:_MAX_RUN]:
            if sql not in self._results:
                with passing_over_faults():
                    self._results[sql] = repaired_and_run(sql, [table], queries)
            if one := self._results.setdefault(sql, None):
                found.append(Candidate(one, signs.in_text(sql) | signs.in_result(one, written)))
        return sorted(found, key=lambda one: -points(one.signs)), signs

    def _conditions(self, queries: Queries) -> dict[str, bool]:
        """Those that the question states or a row meets, each with whether it leaves no row out."""
        found, rows = {}, f"SELECT 1 FROM {self._table.name} WHERE "
        table = replace(self._table, needed_column="")
        is_stated = SignReader(table, self._asked).is_stated
        for one in dict.fromkeys(possible_conditions(table, self._asked, " ".join(self._written))):
            with passing_over_faults():
                repaired = RepairedQuery(rows + one, [table], queries).sql.removeprefix(rows)
                is_idle = not queries.run(f"{rows}NOT ({repaired}) LIMIT 1", 1).rows
                if is_stated(repaired) or queries.run(f"{rows}{repaired} LIMIT 1", 1).rows:
                    found[repaired] = is_idle and not one.endswith(("NOT NULL", "> 0"))
        return found


def chances(ranked: list[Candidate], doubts: Signs) -> Results:
    """Each different result, by its best query, with the chance that it is right. Best first."""
    odds = [(one.computed, math.exp(points(one.signs))) for one in ranked]
    total = math.exp(points(NONE_RIGHT | doubts)) + sum(own for _, own in odds)
    found: Results = []
    for one, _ in sorted(odds, key=lambda pair: -pair[1]):
        if not any(one.agrees_with(other) for other, _ in found):
            found.append((one, sum(own for other, own in odds if one.agrees_with(other)) / total))
    return sorted(found, key=lambda pair: -pair[1])
