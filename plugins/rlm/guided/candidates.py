"""The queries that a weak model wrote or may have meant, and the chance that each is right."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ..tables.catalog import Table
from ..tables.connection import QueryError, passing_over_faults
from ..tables.convention import literal
from ..tables.queries import Queries
from .clauses import columns_in, renamed, tidied, with_condition, without_condition
from .computed import Computed, repaired_and_run
from .mentions import Mentions
from .query_signs import SignReader, Signs

# The log odds that each sign is worth. `benchmarks.rlm_points` fits them.
POINTS_FILE = Path(__file__).with_name("points.json")
POINTS: Signs = json.loads(POINTS_FILE.read_text())
NONE_RIGHT: Signs = {"none is right": 3}
_MAX_RUN, _MAX_NAMED = 16, 6
_OPPOSITES = {"DESC": "ASC", "ASC": "DESC", "MAX": "MIN", "MIN": "MAX"}
_NAMES_A_DAY = r"(?i)(?<!\d)0?1(?![\d月])|first|erste|\bday|new year"
_FIRST_OF_MONTH = r"(\w+) = '(\d{4})-0?(\d+)-01'"
_RANKED_ROWS = r"^SELECT (\w+)(?:, \w+)?( FROM (?:(?!GROUP).)*) ORDER BY (\w+)(?= (?:DE|A)SC LIMIT)"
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
        self._ran: dict[str, Computed] = {}

    def add(self, reply: str, queries: Queries) -> None:
        """Raises `QueryError` if the query is faulty. Its variants still count."""
        sql = tidied(reply, [column.name for column in self._table.facts.columns])
        # Asked about July 1990 or about 1990, a weak model looks for its first day.
        if not re.search(_NAMES_A_DAY, self._asked.question):
            if not re.search(r"(?i)\bjan|enero|gennaio|[1一]月", self._asked.question):
                sql = re.sub(r"(\w+) = '(\d{4})-01-01'", r"year(\1) = \2", sql)
            sql = re.sub(_FIRST_OF_MONTH, r"year(\1) = \2 AND month(\1) = \3", sql)
        lacks_median = self._asked.average == "MEDIAN" and "MEDIAN(" not in sql
        self._written.append(sql := sql.replace("AVG(", "MEDIAN(") if lacks_median else sql)
        self._written[-1] = self._run(sql, queries).sql
        if fault := SignReader(self._table, self._asked).omission(self._written[-1]):
            raise QueryError(fault)

    def ranked(self, queries: Queries) -> tuple[list[Candidate], SignReader]:
        """Run the model's queries and their variants. Best first."""
        signs, found = SignReader(self._table, self._asked, self._written), []
        varied = [one for sql in self._written for one in self._variants(sql, signs)]
        allowed = [sql for sql in dict.fromkeys(self._written + varied) if not signs.omission(sql)]
        written = [self._ran[sql] for sql in self._written if sql in allowed and sql in self._ran]
        in_text = {sql: signs.in_text(sql) for sql in allowed}
        for sql in sorted(allowed, key=lambda sql: -points(in_text[sql]))[:_MAX_RUN]:
            with passing_over_faults():
                one = self._run(sql, queries)
                found.append(Candidate(one, in_text[sql] | signs.in_result(one, written)))
        return sorted(found, key=lambda one: -points(one.signs)), signs

    def _run(self, sql: str, queries: Queries) -> Computed:
        computed = self._ran.get(sql) or repaired_and_run(sql, [self._table], queries)
        self._ran[sql] = self._ran[computed.sql] = computed
        return computed

    def _variants(self, sql: str, signs: SignReader) -> Iterator[str]:
        """The query with one of a weak model's usual slips undone, whether or not it has it."""
        table, asked = self._table, self._asked
        yield re.sub(r"\b(?:(?:DE|A)SC\b|(?:MAX|MIN)(?=\())", lambda end: _OPPOSITES[end[0]], sql)
        yield re.sub(_RANKED_ROWS, r"SELECT \1, SUM(\3)\2 GROUP BY \1 ORDER BY SUM(\3)", sql)
        yield sql.replace("SUM(", f"{asked.average or 'SUM'}(")
        yield from (without_condition(sql, one) for one in signs.guessed_conditions(sql))
        named = {name: [literal(values[0])] for name, values in asked.values.items()} | asked.flags
        for name in (name for name in named if name not in columns_in(sql)):
            yield with_condition(sql, f"{name} = {named[name][0]}")
        for name in (column.name for column in table.facts.columns if column.blanks):
            yield re.sub(rf"\b{name} = (?:0(?!\.)|'')", f"{name} IS NULL", sql)
        for percent in sorted(asked.numbers):
            yield re.sub(rf"(?<=[<>=] ){percent / 100:g}0?\b", f"{percent:g}", sql)
        for name in list(asked.words)[:_MAX_NAMED]:
            if name not in table.numeric_columns:
                yield sql.replace("SELECT COUNT(*)", f"SELECT COUNT(DISTINCT {name})")
            elif name not in columns_in(sql):
                yield sql.replace("COUNT(*)", f"SUM({name})")
                yield from (renamed(sql, one, name) for one in sorted(signs.guessed_amounts(sql)))


def chances(ranked: list[Candidate], doubts: Signs) -> Results:
    """Each different result, by its best query, with the chance that it is right. Best first."""
    odds = [(one.computed, math.exp(points(one.signs))) for one in ranked]
    total = math.exp(points(NONE_RIGHT | doubts)) + sum(own for _, own in odds)
    found: Results = []
    for one, _ in sorted(odds, key=lambda pair: -pair[1]):
        if not any(one.agrees_with(other) for other, _ in found):
            found.append((one, sum(own for other, own in odds if one.agrees_with(other)) / total))
    return sorted(found, key=lambda pair: -pair[1])
