"""Counts, sums and comparisons: the model writes SQL, and the host checks and runs it.

Both ways raise `QueryError` if the model writes no query that can be trusted.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from chi.plugin.helpers import inline_code, one_line

from ..tables.catalog import Table
from ..tables.columns import literal
from ..tables.connection import QueryError
from ..tables.text_lines import LINES_TABLE
from .candidates import Candidates, Ranked, chances
from .clauses import columns_in
from .job import Job
from .mentions import Mentions, mentions_in
from .query_repairs import repaired_and_run
from .query_signs import added_conditions, unasked_measures
from .quotes import Finding, verbatim

_ATTEMPTS, _MAX_WEIGHED, _MAX_SHOWN = 3, 6, 3
# The chance of being right at which a result ends the asking, is the answer, or is worth a mention.
_SURE, _LIKELY, _POSSIBLE = 0.9, 0.6, 0.15
# The points for each unit of `ModelReader.question_odds`.
_ODDS_POINTS = 0.35


async def by_one_query(job: Job, tables: Sequence[Table]) -> Finding:
    """For a strong model, which is shown its errors."""
    lines = [table.description() for table in tables]
    for _ in range(_ATTEMPTS):
        sql = await job.reader.query(_wording(tables[0]), lines, job.question)
        try:
            computed = await job.query(tables, partial(repaired_and_run, sql, tables))
            return Finding(computed.written)
        except QueryError as error:
            failure = f"query `{one_line(sql, 300)}` failed: {error}"
        if f"The {failure}." in lines:
            break
        lines.append(f"The {failure}.")
    raise QueryError(f"the model's {failure}")


async def by_likeliest_query(job: Job, table: Table) -> Finding:
    """For a weak model, which writes a query from each of several views of the table."""
    asked = await job.query([table], partial(mentions_in, job.question, table))
    candidates, notes, failure = Candidates(table, asked), list[str](), ""
    for number, (wording, lines) in enumerate(_prompts(table, asked)):
        sql = await job.reader.query(wording, [*lines, *notes], job.question)
        try:
            await job.query([table], partial(candidates.add, sql))
        except QueryError as error:
            # The note leaves the query out, since a weak model would write it again.
            notes, failure = [f"Note: {error}."], f"query `{one_line(sql, 300)}` failed: {error}"
        ranked = await job.query([table], candidates.best) if number else []
        results = chances(ranked)
        if results and results[0][1] >= _SURE:
            return _answer(results, asked)
    if not results:
        raise QueryError(f"the model's {failure}")
    if len(results) > 1:
        results = chances(await _weighed(job, ranked[:_MAX_WEIGHED]))
    if results[0][1] >= _LIKELY:
        return _answer(results, asked)
    job.draft.append("Not sure. See which query, if any, is what you meant:")
    job.draft.extend(computed.written for computed, _ in results[:_MAX_SHOWN])
    raise QueryError("none of the model's queries is likely enough to be right")


async def _weighed(job: Job, ranked: Ranked) -> Ranked:
    """With fewer points for the queries from which the model expects the question less."""
    odds = []
    for one, _ in ranked:
        if (found := await job.reader.question_odds(one.sql, job.question, job.model.name)) is None:
            return ranked
        odds.append(_ODDS_POINTS * found)
    return [(one, points + odds[at] - max(odds)) for at, (one, points) in enumerate(ranked)]


def _answer(results: Ranked, asked: Mentions) -> Finding:
    (best, _), *others = results
    guesses = [*added_conditions(best.sql, asked), *unasked_measures(best.sql, asked)]
    doubts = [f"{inline_code(one)} is the model's reading of the question" for one in guesses]
    unused = (name for name in asked.columns if name not in columns_in(best.sql))
    doubts += [f"The question mentions {name}, and the query doesn't use it" for name in unused]
    for other in (one for one, chance in others if chance >= _POSSIBLE and one.result.rows):
        first = verbatim(one_line(", ".join(map(str, other.result.rows[0])), 80))
        doubts.append(f"A less likely reading gives {first}: {inline_code(other.sql)}")
    return Finding(best._replace(doubts=[*best.doubts, *doubts]).written)


def _wording(table: Table) -> str:
    return "sql-lines" if table.name == LINES_TABLE and not table.needed_column else "sql"


def _prompts(table: Table, asked: Mentions) -> list[tuple[str, list[str]]]:
    """The wording and the table's description of each. They differ, so that the mistakes do too.

    The second has the columns reversed and no examples, and the last only the likely columns.
    """
    # In "deaths of each type", a type `Death` is no condition.
    known = {key: one for key, one in asked.likely_values.items() if key not in asked.columns}
    known = asked.values | known
    found = [f"{literal(value)} is in {key}" for key in known for value in known[key]]
    hint, columns = [f"Values: {', '.join(found)}"] if found else [], table.facts.columns
    label = [column.name for column in columns if column.type == "TEXT"][:1]
    likely = {*asked.words, *asked.likely_values, *table.date_columns[:1], *label}
    is_whole = table.name == LINES_TABLE or table.needed_column or not asked.words
    few = [column for column in columns if column.name in likely]
    if is_whole or few == columns:  # In the same order, the prompt would repeat the first.
        few = [*columns[1:], columns[0]]
    wording = _wording(table)
    bare = "sql-bare" if wording == "sql" else wording
    return [
        (kind, [replace(table, facts=replace(table.facts, columns=shown)).description(), *hint])
        for kind, shown in [(wording, columns), (bare, columns[::-1]), (wording, few)]
    ]
