"""Running a model's SQL: one SELECT, over the given tables alone, within a time limit."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

from chi.plugin.helpers import plural

from ..threads import Check
from .catalog import Table
from .columns import same_value
from .connection import Connection, QueryError, connected
from .convention import literal
from .text_lines import LINES_TABLE, level_spellings

SECONDS = 30.0
STRING = r"'(?:[^']|'')*'"
_NOTES_SHOWN, _KIN_NAMED, _MAX_VALUES = 12, 5, 20_000


class QueryResult(NamedTuple):
    columns: list[str]
    # As JSON can hold them.
    rows: list[list[Any]]
    # Whether the query gave more rows than were asked for.
    is_cut: bool
    tables: list[Table]
    # How many rows passed the query's WHERE. None if it is not a query of one table.
    rows_matched: int | None
    # What the reader should know of the rows and the columns that it used.
    notes: list[str]


class Queries:
    """Blocking."""

    def __init__(self, db: Connection, tables: Sequence[Table]) -> None:
        self._db, self._tables = db, tables
        self._spellings: dict[tuple[str, str], dict[str, list[str]]] = {}

    def run(self, sql: str, max_rows: int) -> QueryResult:
        statements = self._db.extract_statements(sql)
        if [statement.type.name for statement in statements] != ["SELECT"]:
            raise QueryError("only one SELECT is allowed")
        relation = self._db.sql(sql)
        # Python can't be given a time with a zone without another package.
        fields = [
            f"#{at}::TEXT" if "TIME ZONE" in str(kind) else f"#{at}"
            for at, kind in enumerate(relation.types, 1)
        ]
        rows = relation.select(", ".join(fields)).limit(max_rows + 1).fetchall()
        names = names_in(sql)
        tables = [table for table in self._tables if table.name in names]
        notes = [note for table in tables for note in self._notes(table, names)]
        if len(notes) > _NOTES_SHOWN:
            notes[_NOTES_SHOWN:] = [f"and {len(notes) - _NOTES_SHOWN} more notes like these"]
        plain = [[_plain(value) for value in row] for row in rows[:max_rows]]
        matched = self._rows_matched(sql)
        return QueryResult(relation.columns, plain, len(rows) > max_rows, tables, matched, notes)

    def column(self, sql: str) -> list[Any]:
        """The first column of a query of chi's own."""
        return [row[0] for row in self._db.execute(sql).fetchall()]

    def values(self, table: str, column: str, condition: str, most: int) -> list[Any]:
        """The different values of a column, in order, in the rows that meet a condition."""
        rows = f'FROM "{table}" WHERE {condition}'
        return self.column(f'SELECT DISTINCT "{column}"::TEXT {rows} ORDER BY 1 LIMIT {most}')

    def spellings(self, table: str, column: str) -> dict[str, list[str]]:
        """The values of a column of text, by `same_value`. Empty for one with very many."""
        if (key := (table, column)) == (LINES_TABLE, "level"):
            facts = next(one.facts for one in self._tables if one.name == table)
            return level_spellings(next(one for one in facts.columns if one.name == column).values)
        if key not in self._spellings:
            query = f'SELECT DISTINCT "{column}" FROM "{table}" WHERE "{column}" IS NOT NULL'
            values = self.column(f"{query} LIMIT {_MAX_VALUES}") if table != LINES_TABLE else []
            self._spellings[key] = {}
            for value in sorted(map(str, values)) if len(values) < _MAX_VALUES else ():
                self._spellings[key].setdefault(same_value(value), []).append(value)
        return self._spellings[key]

    def _notes(self, table: Table, names: set[str]) -> Iterator[str]:
        if unread := [place for name, place in table.kin.items() if name not in names]:
            more = ", …" if unread[_KIN_NAMED:] else ""
            tables = plural(len(unread), "other table")
            yield f"{tables} not read: {', '.join(unread[:_KIN_NAMED])}{more}"
        yield from table.facts.notes
        for column in table.facts.columns:
            if column.name in names:
                yield from column.notes
                spellings = self.spellings(table.name, column.name) if column.type == "TEXT" else {}
                if twins := next((each for each in spellings.values() if len(each) > 1), None):
                    yield f"{column.name} has both “{twins[0]}” and “{twins[1]}” as values"
                if column.blanks:
                    yield f"{column.name} has no value in {plural(column.blanks, 'row')}"

    def _rows_matched(self, sql: str) -> int | None:
        """Runs the query's own FROM and WHERE under a count."""
        query, counting = self._parsed(sql), self._parsed("SELECT count(*)")
        node = query["statements"][0]["node"] if not query["error"] else {}
        if node.get("from_table", {}).get("type") != "BASE_TABLE" or node["cte_map"]["map"]:
            return None
        counting["statements"][0]["node"] |= {
            key: node[key] for key in ("from_table", "where_clause")
        }
        from duckdb import BinderException

        (count_sql,) = self.column(f"SELECT json_deserialize_sql({literal(json.dumps(counting))})")
        try:
            return int(self.column(count_sql)[0])
        except BinderException:  # The WHERE uses a name that the SELECT gave.
            return None

    def _parsed(self, sql: str) -> Any:
        return json.loads(self.column(f"SELECT json_serialize_sql({literal(sql)})")[0])


@contextmanager
def querying(tables: Sequence[Table], scratch: Path, check: Check) -> Iterator[Queries]:
    with connected(scratch, check, SECONDS) as db:
        for table in tables:
            db.execute(f'CREATE VIEW "{table.name}" AS {table.select}')
        files = ", ".join(literal(str(file)) for table in tables for file in table.files)
        db.execute(
            f"SET allowed_paths = [{files}]; SET enable_external_access = false;"
            " SET lock_configuration = true"
        )
        yield Queries(db, tables)


def names_in(sql: str) -> set[str]:
    """The words of a query outside its strings, in lower case."""
    return set(re.findall(r"\w+", re.sub(STRING, " ", sql).lower()))


def _plain(value: Any) -> Any:
    if isinstance(value, Decimal):
        return float(value)
    if isinstance(value, float):
        # The last digits of a long sum are the noise of binary fractions.
        return round(value, 2) if abs(value) >= 1e10 else float(f"{value:.12g}")
    if isinstance(value, date | time | timedelta):
        return str(value).removesuffix(" 00:00:00")
    return value if value is None or isinstance(value, int | str) else str(value)
