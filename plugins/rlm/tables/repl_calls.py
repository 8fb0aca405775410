"""The host's side of the REPL's `tables()` and `sql()`. Both block."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ..context.packs import PackedFile
from ..threads import Check
from ..workspace import Workspace
from .catalog import Catalog, Table
from .connection import QueryError
from .queries import Queries, names_in, querying
from .repairs import RepairedQuery
from .text_lines import LINES_TABLE

_TABLES_DESCRIBED = 20
_MAX_ROWS = 10_000


def tables(entries: Mapping[str, PackedFile], workspace: Workspace, check: Check) -> str:
    catalog = Catalog(entries, workspace)
    names = list(catalog.sources)
    loaded = (catalog.table(name, check) for name in [*names[:_TABLES_DESCRIBED], LINES_TABLE])
    parts = [f"-- {one.origin}, {one.facts.rows:,} rows\n{one.description()}" for one in loaded]
    if others := names[_TABLES_DESCRIBED:]:
        parts.append(f"-- Use DESCRIBE for the others: {', '.join(others)}")
    return "\n".join(parts)


def sql(
    entries: Mapping[str, PackedFile], workspace: Workspace, query: str, check: Check
) -> dict[str, Any]:
    catalog = Catalog(entries, workspace)
    used = [
        catalog.table(name, check) for name in names_in(query) & {*catalog.sources, LINES_TABLE}
    ]
    with querying(used, catalog.scratch, check) as queries:
        result = queries.run(query, _MAX_ROWS)
        advice = _advice(query, used, queries) if used else []
    cut = [f"only the first {_MAX_ROWS:,} rows are given"] if result.is_cut else []
    rows = [dict(zip(result.columns, row, strict=True)) for row in result.rows]
    return {"rows": rows, "notes": [*advice, *result.notes, *cut]}


def _advice(query: str, tables: Sequence[Table], queries: Queries) -> list[str]:
    """Code may mean just what it wrote, as in a loop over values, so repairs are only offered."""
    try:
        repaired = RepairedQuery(query, tables, queries)
    except QueryError as error:
        return [str(error)]
    return repaired.notes if repaired.sql == query else [f"you may mean: {repaired.sql}"]
