"""Counts, sums and comparisons: the model writes SQL, and the host checks and runs it.

Both ways raise `QueryError` if the model writes no query that can be trusted.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from chi.plugin.helpers import inline_code, one_line

from ..tables.catalog import Table
from ..tables.columns import literal
from ..tables.connection import QueryError
from ..tables.queries import Queries
from ..tables.text_lines import LINES_TABLE
from . import query_checks as checks
from .computed import ROWS_SHOWN, Computed
from .job import Job
from .mentions import Mentions, mentions_in
from .query_grammar import is_plain, query_grammar
from .query_repairs import RepairedQuery
from .quotes import Finding, verbatim

_ATTEMPTS = 3


class QueryPrompt(NamedTuple):
    # The file of instructions and examples.
    wording: str
    # What the model is told about the table.
    lines: list[str]
    # True if the model is held to the plain queries that the question may stand for.
    is_constrained: bool = False


class QueryVote(NamedTuple):
    """What one of a weak model's queries gives."""

    computed: Computed
    # The query without the conditions that the question doesn't state, and its ranking by totals.
    variants: list[Computed]
    unused_columns: list[str]
    # True if no grammar held the model, and the query states neither more nor less than was asked.
    is_trusted: bool

    def supports(self, other: Computed) -> bool:
        return any(one.agrees_with(other) for one in (self.computed, *self.variants))


async def by_one_query(job: Job, tables: Sequence[Table]) -> Finding:
    """For a strong model, which is shown its errors."""
    lines = [table.description() for table in tables]
    for _ in range(_ATTEMPTS):
        sql = await job.reader.query(_wording(tables[0]), lines, job.question)
        try:
            return Finding((await job.query(tables, partial(_run, sql, tables))).written)
        except QueryError as error:
            failure = f"query `{one_line(sql, 300)}` failed: {error}"
        if f"The {failure}." in lines:
            break
        lines.append(f"The {failure}.")
    raise QueryError(f"the model's {failure}")


async def by_agreement(job: Job, table: Table) -> Finding:
    """For a weak model, which writes a query from each of several views of the table."""
    asked = await job.query([table], partial(mentions_in, job.question, table))
    votes: list[QueryVote] = []
    tried: list[str] = []
    note = failure = ""
    for wording, lines, is_constrained in _prompts(table, asked):
        grammar = None
        # A first query that works and needs more than the grammar has keeps the model free.
        if is_constrained and job.model.takes_grammar and (is_plain(tried[0]) or not votes):
            grammar = await job.query([table], partial(query_grammar, table, asked, tried))
        elif note:
            lines = [*lines, f"Note: {note}."]
        tried.append(sql := await job.reader.query(wording, lines, job.question, grammar))
        try:
            votes.append(await job.query([table], partial(_vote, sql, table, asked, grammar)))
        except QueryError as error:
            # The note leaves the query out, since a weak model would write it again.
            note, failure = str(error), f"query `{one_line(sql, 300)}` failed: {error}"
            continue
        if unused := votes[-1].unused_columns:
            note = f"the query must use the column {unused[0]}"
        # Queries that use every column that the question names outweigh all that don't.
        if winner := _winner([vote for vote in votes if not vote.unused_columns], margin=2):
            return Finding(winner.written)
    if len(votes) > 1 and (winner := _winner(votes, margin=1)):
        return Finding(winner.written)
    if votes:
        job.draft.append("Not sure. See which query, if any, is what you meant:")
        job.draft.extend(dict.fromkeys(vote.computed.written for vote in votes))
    raise QueryError("the model's queries don't agree" if votes else f"the model's {failure}")


def _wording(table: Table) -> str:
    return "sql-lines" if table.name == LINES_TABLE and not table.needed_column else "sql"


def _run(sql: str, tables: Sequence[Table], queries: Queries) -> Computed:
    query = RepairedQuery(sql, tables, queries)
    return Computed(
        query.sql, queries.run(query.sql, ROWS_SHOWN), query.unknown_values, query.doubts
    )


def _vote(
    sql: str, table: Table, asked: Mentions, grammar: str | None, queries: Queries
) -> QueryVote:
    from duckdb import BinderException

    computed, by_totals = _run(sql, [table], queries), None
    if omission := next(checks.omissions(computed.sql, asked), None):
        raise QueryError(omission)
    # A grammar can force conditions together that exclude each other.
    if computed.result.rows_matched == 0 and (grammar or checks.has_guessed_value(sql, asked)):
        raise QueryError("no row has the value that the query looks for")
    # Where the grammar lacks the model's condition, it ends with one that every row meets.
    if grammar and " WHERE " in sql and computed.result.rows_matched == table.facts.rows:
        raise QueryError("the query's condition leaves no row out")
    with suppress(BinderException):  # What it ranks by can't be summed.
        if summed := checks.ranked_by_totals(computed.sql):
            by_totals = _run(summed, [table], queries)
    unused = checks.unused_columns(computed.sql, asked)
    added = map(inline_code, checks.added_conditions(computed.sql, asked))
    doubts = [*computed.doubts, *(f"{one} is the model's reading of the question" for one in added)]
    doubts += [f"The question mentions {name}, and the query doesn't use it" for name in unused]
    if by_totals and by_totals.result.rows and not by_totals.agrees_with(computed):
        first = verbatim(one_line(str(by_totals.result.rows[0][0]), 80))
        doubts.append(f"That is one row. By totals it is {first}: {inline_code(by_totals.sql)}")
    variants = [by_totals] if by_totals else []
    shorter = checks.without_added_conditions(sql, asked)
    keeps_flags = set(asked.flags).isdisjoint(checks.unused_columns(shorter, asked))
    if shorter != sql and keeps_flags and not any(checks.omissions(shorter, asked)):
        variants.append(_run(shorter, [table], queries))
    is_trusted = not (grammar or unused or shorter != sql)
    return QueryVote(computed._replace(doubts=doubts), variants, unused, is_trusted)


def _prompts(table: Table, asked: Mentions) -> list[QueryPrompt]:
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
    if _wording(table) == "sql-lines":
        return [QueryPrompt("sql-lines", view) for view in views]
    return [
        QueryPrompt("sql", views[0]),
        QueryPrompt("sql-bare", views[3], is_constrained=True),
        QueryPrompt("sql", views[1], is_constrained=True),
        QueryPrompt("sql-bare", views[2]),
        QueryPrompt("sql", views[3], is_constrained=True),
    ]


def _winner(votes: Sequence[QueryVote], margin: int) -> Computed | None:
    """The query that most votes support, if they outnumber the others by `margin`.

    A grammar may push all its queries the same wrong way, so they can't overrule the trusted ones.
    """

    def lead(candidate: Computed) -> int:
        return sum(1 if vote.supports(candidate) else -1 for vote in votes)

    trusted = [vote for vote in votes if vote.is_trusted] or votes
    backed = (one.computed for one in votes if any(t.supports(one.computed) for t in trusted))
    best = max(backed, key=lead, default=None)
    return best if best and lead(best) >= margin else None
