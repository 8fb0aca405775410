"""A query's result: how several are compared, and how one is shown."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from chi.plugin.helpers import inline_code, one_line, plural

from ..tables.catalog import Table
from ..tables.queries import Queries, QueryResult
from ..tables.repairs import RepairedQuery
from .quotes import verbatim

NO_ROW = "None: no row"
_ROWS_SHOWN = 100


class Computed(NamedTuple):
    sql: str
    result: QueryResult
    has_unknown_value: bool
    doubts: Sequence[str]

    def agrees_with(self, other: Computed) -> bool:
        """Whether the rows are the same, but for their order and for columns that one lacks."""
        narrow, wide = sorted((self.result, other.result), key=lambda result: len(result.columns))
        unmatched = [set(map(str, row)) for row in wide.rows]
        for row in narrow.rows:
            if not (twin := next((one for one in unmatched if set(map(str, row)) <= one), None)):
                return False
            unmatched.remove(twin)
        return not unmatched

    @property
    def written(self) -> str:
        """The result, and below it the query and all that its reader should know."""
        result = self.result
        notes = [
            f"Query: {inline_code(' '.join(map(str.strip, self.sql.splitlines())))}",
            _coverage(result),
            *(verbatim(f"In {n[3:]}" if n.startswith("in ") else n) for n in result.notes),
            *self.doubts,
        ]
        if result.is_cut:
            notes.append(f"Only the first {_ROWS_SHOWN} rows of the result are shown")
        # A count of 0 would hide that the table may have another word for the value.
        is_unknown = self.has_unknown_value and result.rows_matched == 0
        answer = f"{NO_ROW} matches." if is_unknown else _rows(result)
        return "\n".join([answer, "", *(f"- {note}" for note in notes)])


def repaired_and_run(sql: str, tables: Sequence[Table], queries: Queries) -> Computed:
    """Blocking."""
    query = RepairedQuery(sql, tables, queries)
    result = queries.run(query.sql, _ROWS_SHOWN)
    return Computed(query.sql, result, query.has_unknown_value, list(map(verbatim, query.notes)))


def _coverage(result: QueryResult) -> str:
    total = sum(table.facts.rows for table in result.tables)
    origin = verbatim(" and ".join(table.origin for table in result.tables))
    rows = f"{total:,} rows" if total > 1 else plural(total, "row")
    if result.rows_matched is None:
        return f"Read {rows} of {origin}"
    share = "all" if result.rows_matched == total else f"{result.rows_matched:,} of"
    return f"Covers {share} {rows} of {origin}"


def _rows(result: QueryResult) -> str:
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
    table = "\n".join(f"| {line} |" for line in lines)
    # "The population of the West" is often answered with that of each of its rows.
    numbers = [row[0] for row in rows if len(row) == 1 and type(row[0]) in (int, float)]
    if len(numbers) == len(rows) == result.rows_matched:
        return f"{len(rows)} values, which add up to {_cell(sum(numbers))}:\n{table}"
    return table


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{round(value, 4) if abs(value) >= 1 else value:.15g}"
    return "" if value is None else verbatim(one_line(str(value), 300))
