"""The tables that a context offers to SQL, and the cache that each is loaded into once."""

from __future__ import annotations

import hashlib
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import islice
from pathlib import Path

from chi.plugin.helpers import make_dir, read_json_object, write_json

from ..context.packs import PackedFile
from ..threads import Check
from ..workspace import Workspace
from .connection import Connection, connected
from .convention import literal
from .dates import shows_day_first
from .grouping import are_kin, grouped, name_of
from .headers import sql_names
from .loading import NUMERIC, Column, TableFacts, TableLoader, not_excluded
from .sources import SPREADSHEETS, TableSource, tables_in
from .text_lines import LINES_TABLE, line_columns, store_lines

# With no more files than this, each one is tested for being a table, whatever its name.
_FEW_FILES = 20
_ROWS_SEEN = 200
_TEXTS_SHOWN_CHARS = 110
_DATED = ("DATE", "TIMESTAMP")


@dataclass(frozen=True)
class Table:
    """A table that has been loaded."""

    name: str
    # The files or sheets that it comes from.
    origin: str
    # The query that gives its rows, and the files that this reads.
    select: str
    files: Sequence[Path]
    facts: TableFacts
    # A column that was made for one question, so that its query has to use it.
    needed_column: str = ""
    # By name, the places of other tables that may hold more rows of the same kind.
    kin: Mapping[str, str] = field(default_factory=dict)

    @property
    def numeric_columns(self) -> list[str]:
        return [column.name for column in self.facts.columns if column.type in NUMERIC]

    @property
    def date_columns(self) -> list[str]:
        return [column.name for column in self.facts.columns if column.type in _DATED]

    def description(self, columns: Sequence[Column] = ()) -> str:
        """These columns or all, for a model, each with a few of its values."""
        lines = [f"CREATE TABLE {self.name} ("]
        for column in columns or self.facts.columns:
            comment = f" -- {_examples(column)}" if column.values else ""
            lines.append(f"  {column.name} {column.type},{comment}")
        return "\n".join([*lines, ");"])


def _examples(column: Column) -> str:
    values = column.values
    if column.type != "TEXT":
        return "e.g. " + ", ".join(value.removesuffix(".0") for value in values[:2])
    values = values[:3] if column.other_values else values
    while len(values) > 1 and sum(map(len, values)) > _TEXTS_SHOWN_CHARS:
        values = values[:-1]
    is_complete = set(values) == set(column.values) and not column.other_values
    return ("" if is_complete else "e.g. ") + ", ".join(map(literal, values))


class Catalog:
    """Blocking."""

    def __init__(self, entries: Mapping[str, PackedFile], workspace: Workspace) -> None:
        self._entries, self._cache = entries, workspace.tables
        # For DuckDB's temporary files. A sandbox can't write here.
        self.scratch = workspace.root
        look_inside = len(entries) <= _FEW_FILES
        groups = grouped(s for path in entries for s in tables_in(path, entries[path], look_inside))
        names = sql_names(map(name_of, groups), "table", taken=[LINES_TABLE])
        # Every table but that of the lines, which any context has.
        self.sources = dict(zip(names, groups, strict=True))
        # The files that are nothing but tables.
        self.table_files = {
            source.path
            for group in groups
            for source in group
            if source.delimiter or not source.line or source.path.lower().endswith(SPREADSHEETS)
        }

    def summary(self, name: str) -> str:
        """Words to find a table by, without loading it."""
        sources = self.sources[name]
        top = [
            " ".join(cells) for _, cells in islice(sources[0].rows(), 30) if isinstance(cells, list)
        ]
        return " ".join([*(source.label for source in sources), *sources[0].header.headings, *top])

    def table(self, name: str, check: Check) -> Table:
        if name == LINES_TABLE:
            return self._lines(check)
        sources = self.sources[name]
        # The dates of one column or month may show the order that those of another leave open.
        top = (cells for one in sources for _, cells in islice(one.rows(), _ROWS_SEEN))
        is_day_first = any(map(shows_day_first, top))
        parts = [self._part(name, source, is_day_first, check) for source in sources]
        table = parts[0] if len(parts) == 1 else _united(parts, sources)
        others = {key: group for key, group in self.sources.items() if key != name}
        kin = {key: group[0].place for key, group in others.items() if are_kin(sources, group)}
        return replace(table, kin=kin)

    def _part(self, name: str, source: TableSource, is_day_first: bool, check: Check) -> Table:
        key = source.entry.sha256, os.path.splitext(source.path)[1], source.line, is_day_first

        def load(db: Connection, target: Path) -> TableFacts:
            return TableLoader(db, source, target, check, is_day_first).load()

        file, facts = self._cached(repr(key), load, check)
        columns = ", ".join(f'v{at} AS "{column.name}"' for at, column in enumerate(facts.columns))
        stored = f"read_parquet({literal(str(file))}, file_row_number = true)"
        select = f"SELECT {columns} FROM {stored} WHERE {not_excluded(facts.excluded)}"
        return Table(name, source.label, select, [file], facts)

    def _lines(self, check: Check) -> Table:
        entries = self._entries
        key = repr([(path, entry.sha256) for path, entry in entries.items()])
        file, facts = self._cached(
            key, lambda db, target: store_lines(db, entries, target, check), check
        )
        select = f"SELECT {line_columns(facts)} FROM read_parquet({literal(str(file))})"
        origin = next(iter(entries)) if len(entries) == 1 else f"{len(entries):,} files"
        return Table(LINES_TABLE, origin, select, [file], facts)

    def _cached(
        self, key: str, load: Callable[[Connection, Path], TableFacts], check: Check
    ) -> tuple[Path, TableFacts]:
        name = hashlib.sha256(key.encode(errors="replace")).hexdigest()[:32]
        file, record = (self._cache / f"{name}.{ending}" for ending in ("parquet", "json"))
        kept = read_json_object(record)
        if file.exists() and kept.pop("bytes", None) == file.stat().st_size:
            # The cache drops what was used least recently.
            file.touch()
            record.touch()
            columns = [Column(**column) for column in kept.pop("columns")]
            return file, TableFacts(columns, **kept)
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            target = Path(folder, file.name)
            with connected(Path(folder), check) as db:
                facts = load(db, target)
            make_dir(self._cache)
            target.chmod(0o600)
            target.replace(file)
        write_json(record, asdict(facts) | {"bytes": file.stat().st_size})
        return file, facts


def _typed_like(part: Table, types: Mapping[str, str]) -> Table:
    """A part that is empty, or says only `TBD`, must not turn a column of numbers into text."""
    columns, select = list(part.facts.columns), part.select
    for at, column in enumerate(columns):
        has_digits = any(map(str.isdigit, "".join(column.values)))
        if column.type == "TEXT" and column.name in types and not has_digits:
            kind, name = types[column.name], column.name
            notes = [f"“{value}” in {name} was left out as unreadable" for value in column.values]
            columns[at] = replace(column, type=kind, values=[], notes=notes)
            select = f'SELECT * REPLACE (TRY_CAST("{name}" AS {kind}) AS "{name}") FROM ({select})'
    return replace(part, select=select, facts=replace(part.facts, columns=columns))


def _united(parts: list[Table], sources: list[TableSource]) -> Table:
    """One table, with a column that says where each row comes from."""
    types = {c.name: c.type for one in parts for c in one.facts.columns if c.type != "TEXT"}
    parts = [_typed_like(part, types) for part in parts]
    named = {column.name: column for part in parts for column in part.facts.columns}
    (source,) = sql_names(["source"], "column", named)
    rows = sum(part.facts.rows for part in parts)
    origins = list(dict.fromkeys(part.origin for part in parts))
    # Within one file, a part is known by its title, which a question can then name.
    is_one_file = len({one.path for one in sources}) == 1
    labels = [one.title if is_one_file and one.title else one.label for one in sources]
    distinct = list(dict.fromkeys(labels))
    columns = [Column(source, "TEXT", distinct[:8], max(0, len(distinct) - 8))]
    for column in named.values():
        twins = [(p, c) for p in parts for c in p.facts.columns if c.name == column.name]
        notes = [f"{part.origin}: {note}" for part, twin in twins for note in twin.notes]
        values = list(dict.fromkeys(value for _, twin in twins for value in twin.values))
        others = max(len(values) - 8, *(twin.other_values for _, twin in twins))
        blanks = rows - sum(part.facts.rows - twin.blanks for part, twin in twins)
        columns.append(Column(column.name, column.type, values[:8], others, notes, blanks))
    select = " UNION ALL BY NAME ".join(
        f"SELECT {literal(label)} AS {source}, * FROM ({part.select})"
        for label, part in zip(labels, parts, strict=True)
    )
    notes = [f"{part.origin}: {note}" for part in parts for note in part.facts.notes]
    facts = TableFacts(columns, rows, notes)
    origin = ", ".join(origins) if len(origins) < 5 else f"{len(origins)} files or sheets"
    return Table(parts[0].name, origin, select, [f for part in parts for f in part.files], facts)
