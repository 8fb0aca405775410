"""Counts, sums and comparisons: the model writes SQL, and the host checks and runs it.

Both ways raise `QueryError` if the model writes no query that can be trusted.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial

from chi.plugin.helpers import inline_code, one_line

from ..tables.catalog import Table
from ..tables.connection import QueryError
from ..tables.convention import literal
from ..tables.text_lines import LINES_TABLE
from .candidates import Candidate, Candidates, Results, chances, points
from .clauses import columns_in, renamed
from .computed import repaired_and_run
from .job import Job
from .mentions import Mentions, mentions_in
from .query_signs import SignReader
from .quotes import Finding, verbatim

_ATTEMPTS, _MAX_WEIGHED, _MAX_POINTS_BEHIND, _MAX_SHOWN = 3, 6, 5.5, 3
# The chance of being right at which a result ends the asking, is the answer, or is worth a mention.
_SURE, _LIKELY, _POSSIBLE = 0.9, 0.55, 0.15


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
    views = _views(table, asked)
    for pair in (views[:2], views[2:4], views[4:]):
        for wording, lines in pair:
            sql = await job.reader.query(wording, [*lines, *notes], job.question)
            try:
                await job.query([table], partial(candidates.add, sql))
            except QueryError as error:
                # The note leaves the query out, since a weak model would write it again.
                notes = [f"Note: {error}."]
                failure = f"query `{one_line(sql, 300)}` failed: {error}"
        ranked, signs = await job.query([table], candidates.ranked)
        results = chances(ranked, {})
        if is_sure := bool(results and results[0][1] >= _SURE):
            break
    if not results:
        raise QueryError(f"the model's {failure}")
    best = results[0][0].sql
    known, words = asked.words.keys() | asked.likely_values.keys(), signs.other_words(best)
    used = columns_in(re.sub(r"(?:year|month)\(\w+\)", "", best))
    guessed = [name for name in used if name not in known]
    # The best query, if the table had a column by the question's own name for it.
    wished = renamed(best, guessed[0], "_".join(words[-2:])) if guessed and words else None
    if wished or not is_sure:
        results = await _weighed(job, _likely_part(table, asked), ranked, wished) or results
    if results[0][1] >= _LIKELY:
        return _answer(results, asked, signs)
    job.draft.append("Not sure. See which query, if any, is what you meant:")
    job.draft.extend(computed.written for computed, _ in results[:_MAX_SHOWN])
    columns = one_line(", ".join(column.name for column in table.facts.columns), 300)
    raise QueryError(f"no query is likely enough to be right; the table's columns are {columns}")


async def _weighed(job: Job, table: str, ranked: list[Candidate], wished: str | None) -> Results:
    """The chances, given how well each query lets the model expect the question, if it can tell."""
    least = points(ranked[0].signs) - _MAX_POINTS_BEHIND
    close = [one for one in ranked[:_MAX_WEIGHED] if points(one.signs) > least]
    odds = []
    for sql in filter(None, [*(one.computed.sql for one in close), wished]):
        found = await job.reader.question_odds(table, sql, job.question, job.model.name)
        if found is None:
            return []
        odds.append(found / 3)
    top = max(odds[: len(close)])
    for at, one in enumerate(close):
        one.signs["odds of the question"] = odds[at] - top
    lacking = {"a column is guessed": 1, "odds of a lacking column": max(0, odds[-1] - top)}
    return chances(close, {"weighed": 1} | (lacking if wished else {}))


def _answer(results: Results, asked: Mentions, signs: SignReader) -> Finding:
    (best, _), *others = results
    guesses = [*signs.guessed_conditions(best.sql), *sorted(signs.guessed_amounts(best.sql))]
    doubts = [f"{inline_code(one)} is the model's reading of the question" for one in guesses]
    unused = (name for name in asked.columns if name not in columns_in(best.sql))
    doubts += [f"The question mentions {name}, and the query doesn't use it" for name in unused]
    possible = [one for one, chance in others if chance >= _POSSIBLE]
    if signs.in_text(best.sql)["ranks rows of a category"]:  # Its totals may rank otherwise.
        possible = possible or [one for one, _ in others if "ORDER BY SUM(" in one.sql][:1]
    for other in (one for one in possible if one.result.rows):
        first = verbatim(one_line(", ".join(map(str, other.result.rows[0])), 80))
        doubts.append(f"A less likely reading gives {first}: {inline_code(other.sql)}")
    return Finding(best._replace(doubts=[*best.doubts, *doubts]).written)


def _wording(table: Table) -> str:
    return "sql-lines" if table.name == LINES_TABLE and not table.needed_column else "sql"


def _views(table: Table, asked: Mentions) -> list[tuple[str, list[str]]]:
    """The wording and the table's description of each. They differ, so that the mistakes do too.

    They have all columns, those reversed, only the likely ones, and the question before the table.
    """
    # In "deaths of each type", a type `Death` is no condition.
    known = {key: one for key, one in asked.likely_values.items() if key not in asked.columns}
    known = asked.values | known
    found = [f"{literal(value)} is in {key}" for key in known for value in known[key]]
    hint = [f"Values: {', '.join(found)}"] if found else []
    wording, part = _wording(table), _likely_part(table, asked)
    bare = "sql-bare" if wording == "sql" else wording
    whole, backwards = table.description(), table.description(table.facts.columns[::-1])
    return [
        (wording, [whole, *hint]),
        (bare, [backwards, *hint]),
        (wording, [part, *hint]),
        (bare, [f"Question: {asked.question}", whole, *hint]),
        ("sql-loose", [whole, *hint]) if wording == "sql" else (wording, [backwards, *hint]),
        (bare, [part, *hint]),
    ]


def _likely_part(table: Table, asked: Mentions) -> str:
    """A description of the columns that the question is likely to need."""
    columns = table.facts.columns
    label = [column.name for column in columns if column.type == "TEXT"][:1]
    likely = {*asked.words, *asked.likely_values, *table.date_columns[:1], *label}
    is_whole = table.name == LINES_TABLE or table.needed_column or not asked.words
    few = [column for column in columns if column.name in likely]
    if is_whole or few == columns:  # In the same order, the prompt would repeat the first.
        few = [*columns[1:], columns[0]]
    return table.description(few)
