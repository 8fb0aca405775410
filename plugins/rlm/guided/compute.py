"""Counts, sums and comparisons: the model writes SQL, and the host checks and runs it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from chi.plugin.helpers import one_line, plural

from ..nodes import Node
from ..tables.catalog import Catalog, Table
from ..tables.connection import QueryError
from ..tables.queries import QueryResult, querying
from ..threads import Check, in_thread
from .query_checks import QueryChecks
from .quotes import Finding, as_code, verbatim
from .reader import Reader

NO_ROW = "None: no row"
_ATTEMPTS = 3
_ROWS_SHOWN = 100


async def compute(
    question: str,
    tables: Sequence[Table],
    catalog: Catalog,
    reader: Reader,
    is_weak: bool,
    node: Node,
) -> Finding:
    """Raises the last `QueryError` if the model writes no query that can be trusted."""
    schemas = "\n".join(table.description for table in tables)
    hints: list[str] = []

    def run(check: Check) -> Finding:
        with querying(tables, catalog.scratch, check) as queries:
            checks = QueryChecks(queries, tables, question, sql)
            checks.mend_values()
            result = queries.run(checks.sql, _ROWS_SHOWN)
            if is_weak and (doubt := next(checks.doubts(), None)):
                raise QueryError(doubt)
            # The word may be there by chance, so this is said once and not insisted on.
            if is_weak and (column := checks.unused_column()):
                if not hints:
                    raise QueryError(f"the query must group by {column}, or select or filter by it")
                result.notes.append(f"The question mentions {column}, and the query doesn't use it")
            return Finding(_written(checks.sql, result))

    while True:
        node.show("waiting")
        sql = await reader.query("\n".join([schemas, *hints, f"Question: {question}"]), node)
        node.show("computing")
        try:
            return await in_thread(run)
        except QueryError as error:
            # A weak model that sees its own query writes it again.
            hint = f"Note: {error}." if is_weak else f"The query {sql} failed: {error}."
            if hint in hints or len(hints) == _ATTEMPTS - 1:
                raise QueryError(
                    f"the model's query `{one_line(sql, 300)}` failed: {error}"
                ) from None
            hints.append(hint)


def _written(sql: str, result: QueryResult) -> str:
    total = sum(table.facts.rows for table in result.tables)
    origin = verbatim(" and ".join(table.origin for table in result.tables))
    covered = f"{plural(total, 'row')} of {origin}"
    if result.rows_matched is None:
        covered = f"Read {covered}"
    else:
        share = "all" if result.rows_matched == total else f"{result.rows_matched:,} of"
        covered = f"Covers {share} {covered}"
    notes = [covered, *map(verbatim, result.notes)]
    if result.is_cut:
        notes.append(f"Only the first {_ROWS_SHOWN} rows of the result are shown")
    facts = [f"- Query: {as_code(' '.join(map(str.strip, sql.splitlines())))}"]
    facts += [
        f"- {note[0].upper()}{note[1:]}" if note.startswith("in ") else f"- {note}"
        for note in notes
    ]
    return "\n".join([_result(result), "", *facts])


def _result(result: QueryResult) -> str:
    rows = result.rows
    if all(value is None for row in rows for value in row):
        return f"{NO_ROW} has a value." if result.rows_matched else f"{NO_ROW} matches."
    if len(rows) == len(result.columns) == 1:
        return _cell(rows[0][0])
    names = [name.replace("count_star()", "count") for name in result.columns]
    lines = [
        " | ".join(_cell(value).replace("|", "\\|") for value in row) for row in (names, *rows)
    ]
    lines.insert(1, " | ".join(["---"] * len(names)))
    return "\n".join(f"| {line} |" for line in lines)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{round(value, 4) if abs(value) >= 1 else value:.15g}"
    return "" if value is None else verbatim(one_line(str(value), 300))
