"""Counts, sums and comparisons: the model writes SQL, and the host checks and runs it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

from chi.plugin.helpers import one_line

from ..nodes import Node
from ..tables.catalog import Catalog, Table
from ..tables.columns import literal
from ..tables.connection import QueryError
from ..tables.queries import Queries, querying
from ..tables.text_lines import LINES_TABLE
from ..threads import Check, in_thread
from . import query_checks as checks
from .computed import ROWS_SHOWN, Computed
from .mentions import Mentions, mentions_in
from .query_grammar import is_plain, query_grammar
from .query_repairs import RepairedQuery
from .quotes import Finding, as_code, verbatim
from .reader import ModelReader

Result = TypeVar("Result")
_ATTEMPTS = 3


class UncertainError(QueryError):
    """A weak model's queries disagree. `text` shows each of them."""

    def __init__(self, candidates: Sequence[Computed]) -> None:
        super().__init__("the model's queries don't agree")
        shown = dict.fromkeys(one.written() for one in candidates)
        self.text = "\n\n".join(["Not sure. See which query, if any, is what you meant:", *shown])


class QueryPrompt(NamedTuple):
    # The file of instructions and examples.
    wording: str
    # What the model is told about the tables.
    lines: list[str]
    # True if the model is held to the plain queries that the question may stand for.
    is_constrained: bool = False


class QueryVote(NamedTuple):
    """What one of a weak model's queries gives."""

    # None if it looks for a value that the model guessed and no row has.
    as_written: Computed | None
    # Without the conditions that the question doesn't state, if it has any.
    trimmed: Computed | None
    # The ranking of groups by their totals, if the query ranks single rows.
    by_totals: Computed | None
    unused_columns: list[str]
    # True if no grammar held the model, and the query states neither more nor less than was asked.
    is_trusted: bool

    def supports(self, other: Computed) -> bool:
        readings = self.as_written, self.trimmed, self.by_totals
        return any(one and one.agrees_with(other) for one in readings)


class Computation:
    """Its methods raise `QueryError` if the model writes no query that can be trusted."""

    def __init__(
        self,
        question: str,
        tables: Sequence[Table],
        catalog: Catalog,
        reader: ModelReader,
        node: Node,
    ) -> None:
        self._question, self._tables, self._scratch = question, tables, catalog.scratch
        self._reader, self._node = reader, node
        is_lines = tables[0].name == LINES_TABLE and not tables[0].needed_column
        self._wording = "sql-lines" if is_lines else "sql"

    async def by_one_query(self) -> Finding:
        """For a strong model, which is shown its errors."""
        lines = [table.description() for table in self._tables]
        for _ in range(_ATTEMPTS):
            sql = await self._ask(self._wording, lines)
            try:
                return Finding((await self._with_tables(partial(self._run, sql))).written())
            except QueryError as error:
                failure = f"query `{one_line(sql, 300)}` failed: {error}"
            if f"The {failure}." in lines:
                break
            lines.append(f"The {failure}.")
        raise QueryError(f"the model's {failure}")

    async def by_agreement(self, takes_grammar: bool) -> Finding:
        """For a weak model, which writes a query from each of several views of one table."""
        asked = await self._with_tables(partial(mentions_in, self._question, self._tables[0]))
        votes: list[QueryVote] = []
        tried: list[str] = []
        note = failure = ""
        for wording, lines, is_constrained in _prompts(self._tables[0], asked, self._wording):
            grammar = None
            # A first query that works and needs more than the grammar has keeps the model free.
            if is_constrained and takes_grammar and (is_plain(tried[0]) or not votes):
                grammar = query_grammar(self._tables[0], asked, tried)
            elif note:
                lines = [*lines, f"Note: {note}."]
            sql = await self._ask(wording, lines, grammar)
            tried.append(sql)
            try:
                votes.append(await self._with_tables(partial(self._vote, sql, asked, grammar)))
            except QueryError as error:
                # The note leaves the query out, since a weak model would write it again.
                note, failure = str(error), f"query `{one_line(sql, 300)}` failed: {error}"
                continue
            if unused := votes[-1].unused_columns:
                note = f"the query must use the column {unused[0]}"
            # Queries that use every column that the question names outweigh all that don't.
            if winner := _winner([vote for vote in votes if not vote.unused_columns], margin=2):
                break
        else:
            winner = _winner(votes, margin=1) if len(votes) > 1 else None
        if winner:
            doubts = await self._with_tables(partial(self._doubts, winner, asked))
            return Finding(winner.written(doubts))
        if candidates := [one for vote in votes if (one := vote.as_written or vote.trimmed)]:
            raise UncertainError(candidates)
        raise QueryError(f"the model's {failure}")

    async def _ask(self, wording: str, lines: list[str], grammar: str | None = None) -> str:
        self._node.show("waiting")
        text = "\n".join([*lines, f"Question: {self._question}"])
        return await self._reader.query(wording, text, grammar, self._node)

    async def _with_tables(self, work: Callable[[Queries], Result]) -> Result:
        def run(check: Check) -> Result:
            with querying(self._tables, self._scratch, check) as queries:
                return work(queries)

        self._node.show("computing")
        return await in_thread(run)

    def _run(self, sql: str, queries: Queries) -> Computed:
        query = RepairedQuery(sql, self._tables, queries)
        return Computed(query.sql, queries.run(query.sql, ROWS_SHOWN), query.unknown_values)

    def _vote(self, sql: str, asked: Mentions, grammar: str | None, queries: Queries) -> QueryVote:
        sql = checks.with_grouping(checks.with_whole_months(sql, asked), asked)
        computed, trimmed = self._run(sql, queries), None
        if omission := next(checks.omissions(computed.sql, asked), None):
            raise QueryError(omission)
        shorter = checks.without_added_conditions(sql, asked)
        if shorter != sql and not any(checks.omissions(shorter, asked)):
            trimmed = self._run(shorter, queries)
        is_guess = computed.result.rows_matched == 0 and checks.has_guessed_value(sql, asked)
        if is_guess and not trimmed:
            raise QueryError("no row has the value that the query looks for")
        unused = checks.unused_columns(computed.sql, asked)
        by_totals = self._by_totals(computed.sql, queries)
        is_trusted = not (grammar or is_guess or unused or shorter != sql)
        return QueryVote(None if is_guess else computed, trimmed, by_totals, unused, is_trusted)

    def _by_totals(self, sql: str, queries: Queries) -> Computed | None:
        from duckdb import BinderException

        with suppress(BinderException):  # What it ranks by can't be summed.
            if by_totals := checks.ranked_by_totals(sql):
                return self._run(by_totals, queries)
        return None

    def _doubts(self, answer: Computed, asked: Mentions, queries: Queries) -> list[str]:
        added = map(as_code, checks.added_conditions(answer.sql, asked))
        unused = checks.unused_columns(answer.sql, asked)
        doubts = [f"{condition} is the model's reading of the question" for condition in added]
        doubts += [f"The question mentions {name}, and the query doesn't use it" for name in unused]
        other = self._by_totals(answer.sql, queries)
        if other and other.result.rows and not other.agrees_with(answer):
            first = verbatim(one_line(str(other.result.rows[0][0]), 80))
            doubts.append(f"That is one row. By totals it is {first}: {as_code(other.sql)}")
        return doubts


def _prompts(table: Table, asked: Mentions, wording: str) -> list[QueryPrompt]:
    """The table with sample values, and with hardly any; then both with the columns reversed.

    A condition that the model copies from a sample is in only half of its queries. One that it
    infers from the question, as `age >= 18` for "adults", is in them all. The prompts also differ
    in their examples and their constraint, so that the model's mistakes differ too.
    """
    # In "deaths of each type", a type `Death` is no condition.
    likely = [pair for pair in asked.likely_values.items() if pair[0] not in asked.columns]
    known = [*asked.values.items(), *likely]
    found = [f"{literal(value)} is in {name}" for name, values in known for value in values]
    hint = [f"Values: {', '.join(found)}"] if found else []
    samples, few = {}, {}
    for column in table.facts.columns:
        name, spelled = column.name, asked.values.get(column.name, [])
        similar = asked.likely_values.get(name, [])
        samples[name] = list(dict.fromkeys([*similar, *column.values]))
        # The model can't guess whether a flag is `Yes` or `true`.
        is_flag = len(column.values) == 2 and table.name != LINES_TABLE
        few[name] = [*spelled, *similar] or (column.values if is_flag else [])
    turned = replace(table, facts=replace(table.facts, columns=table.facts.columns[::-1]))
    views = [[one.description(shown), *hint] for one in (table, turned) for shown in (samples, few)]
    if wording == "sql-lines":
        return [QueryPrompt(wording, view) for view in views]
    return [
        QueryPrompt(wording, views[0]),
        QueryPrompt("sql-bare", views[3], is_constrained=True),
        QueryPrompt(wording, views[1], is_constrained=True),
        QueryPrompt("sql-bare", views[2]),
        QueryPrompt(wording, views[3], is_constrained=True),
    ]


def _winner(votes: Sequence[QueryVote], margin: int) -> Computed | None:
    """The query that most votes support, if they outnumber the others by `margin`.

    It is one that the model wrote: a trimmed query may have lost a condition that it needs. A
    grammar may push all of its queries the same wrong way, so they can't overrule the trusted ones.
    """

    def lead(candidate: Computed) -> int:
        return sum(1 if vote.supports(candidate) else -1 for vote in votes)

    trusted = [vote for vote in votes if vote.is_trusted] or votes
    written = (vote.as_written for vote in votes if vote.as_written)
    backed = (one for one in written if any(vote.supports(one) for vote in trusted))
    best = max(backed, key=lead, default=None)
    return best if best and lead(best) >= margin else None
