"""The tables that a file holds, as rows of text: CSV, JSON records and Markdown tables.

A spreadsheet or another document has been turned into Markdown before it gets here.
"""

from __future__ import annotations

import csv
import json
import os
import re
import unicodedata
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, pairwise
from typing import Any

from chi.plugin.helpers import is_document

from ..context.packs import PackedFile
from .columns import is_number
from .headers import Header, find_header, stacked_starts

# A line's number, and its cells. A line that can't be read has its text in their place.
Row = tuple[int, list[str] | str]
SPREADSHEETS = ".xlsx", ".xlsm"
_DELIMITERS = "\t;|,"
# It stands for the delimiter of a file with one column.
_NO_DELIMITER = "\x1f"
_LINES_SEEN = 60
# A quoted cell of more lines than this is taken for a quote that was never closed.
_MAX_CELL_LINES = 500
_MAX_JSON_BYTES = 64 << 20
# A larger file is taken to hold no table below another, which saves reading it twice.
_MAX_STACKED_BYTES = 1 << 18
_RULE = re.compile(r"\|(?: *:?-+:? *\|)+\s*$")


@dataclass(frozen=True)
class TableSource:
    path: str
    entry: PackedFile
    header: Header
    # Every row, those above the data too.
    rows: Callable[[], Iterator[Row]]
    # The sheet or heading that it stands under, and its line, if the file may hold several.
    title: str = ""
    line: int = 0
    # Set for a CSV file.
    delimiter: str = ""
    is_json: bool = False
    # The label of its sheet or CSV file, in which tables may stand below one another.
    sheet: str = ""

    @property
    def label(self) -> str:
        return f"{self.path} ({self.title})" if self.title else self.path

    @property
    def place(self) -> str:
        return f"{self.label} at line {self.line}" if self.line and self.delimiter else self.label

    def whole_header(self) -> Header:
        """A JSON record far down the file may have a key that those at the top lack."""
        return Header(_keys(_records(self.entry)), 0) if self.is_json else self.header

    def data_rows(self, header: Header) -> Iterator[Row]:
        if self.is_json:
            return _json_rows(self.entry, header.headings)
        return islice(self.rows(), header.rows_above, None)


def tables_in(path: str, entry: PackedFile, look_inside: bool) -> list[TableSource]:
    """With `look_inside`, a file whose name doesn't say that it is a table may still be one."""
    ending = os.path.splitext(path)[1].lower()
    if is_document(path) or ending in (".md", ".markdown"):
        found = _markdown_tables(path, entry)
        return [part for one in found for part in (_parts(one) if is_document(path) else [one])]
    is_csv = ending in (".csv", ".tsv")
    may_be_data = look_inside and ending in ("", ".txt", ".log", ".dat", ".tab")
    if may_be_data or ending in (".json", ".jsonl", ".ndjson"):
        records = list(islice(_records(entry), _LINES_SEEN))
        if sum(isinstance(record, dict) for _, record in records) > max(1, len(records) / 2):
            header = Header(_keys(records), 0)
            rows = partial(_json_rows, entry, header.headings)
            return [TableSource(path, entry, header, rows, is_json=True)]
    if not (is_csv or may_be_data):
        return []
    top = list(islice(entry.lines(), _LINES_SEEN))
    delimiter, regular_share = _delimiter(top)
    rows = partial(_csv_rows, entry.lines, delimiter)
    header = _header_of(rows())
    # A log with a comma in each line has no row of short names at its top.
    is_named = all(re.fullmatch(r"[^\d\[][^:]{0,40}|\d{4}", name) for name in header.headings)
    is_prose = len(top) < 3 or (delimiter in ",;" and f"{delimiter} " in top[0])
    if header.headings and (is_csv or (regular_share > 0.8 and is_named and not is_prose)):
        return _parts(TableSource(path, entry, header, rows, delimiter=delimiter, sheet=path))
    return []


def _parts(whole: TableSource) -> list[TableSource]:
    """Split a sheet where a title and new headings start another table."""
    if whole.entry.size > _MAX_STACKED_BYTES:
        return [whole]
    rows = [(line, cells) for line, cells in whole.rows() if isinstance(cells, list)]
    if not (starts := stacked_starts([cells for _, cells in rows], whole.header)):
        return [whole]
    parts = []
    for start, end in pairwise([0, *starts, len(rows)]):
        own = rows[start:end]
        header = _header_of(own)
        titles = (
            cells[0] for _, cells in own[: header.rows_above] if cells[0] and not any(cells[1:])
        )
        title = " ".join(filter(None, [whole.title, *list(titles)[-1:]]))
        parts.append(replace(whole, header=header, rows=own.__iter__, title=title, line=own[0][0]))
    return parts


def _header_of(rows: Iterable[Row]) -> Header:
    return find_header([cells for _, cells in islice(rows, _LINES_SEEN) if isinstance(cells, list)])


def _delimiter(lines: list[str]) -> tuple[str, float]:
    """The one that gives the most rows the same width, and the share of rows that have it."""
    lines = [line for line in lines if line.strip()]
    best, share = _NO_DELIMITER, 0.0
    # The commas in one column of numbers are decimal marks.
    if not lines or ("," not in lines[0] and all(is_number(line.strip()) for line in lines[1:])):
        return best, share
    for delimiter in _DELIMITERS:
        widths = Counter(len(cells) for _, cells in _csv_rows(lambda: iter(lines), delimiter))
        regular = max((count for width, count in widths.items() if width > 1), default=0)
        if regular / widths.total() > max(share, 0.3):
            best, share = delimiter, regular / widths.total()
    return best, share


def _csv_rows(lines: Callable[[], Iterator[str]], delimiter: str) -> Iterator[Row]:
    """A quote that is never closed spoils its own line, and not the lines below it."""
    unread, ahead = lines(), deque[str]()
    number = 1

    def record_lines(taken: list[str]) -> Iterator[str]:
        while len(taken) < _MAX_CELL_LINES:
            yield taken[-1] + "\n"
            if (line := ahead.popleft() if ahead else next(unread, None)) is None:
                return
            taken.append(line)

    while (line := ahead.popleft() if ahead else next(unread, None)) is not None:
        taken, cells = [line], line.split(delimiter)
        if '"' in line:
            reader = csv.reader(
                record_lines(taken), delimiter=delimiter, skipinitialspace=True, strict=True
            )
            try:
                cells = next(reader)
            except csv.Error:
                ahead.extendleft(reversed(taken[1:]))
                del taken[1:]
                cells = _loose_cells(line, delimiter)
        yield number, [cell.strip() if cell.isascii() else _normal(cell) for cell in cells]
        number += len(taken)


def _normal(cell: str) -> str:
    """One spelling for each accent and for a space, and plain digits for wide ones."""
    plain = unicodedata.normalize("NFKC", cell).strip()
    is_wide_number = re.search("[０-９]", cell) and is_number(plain)
    if is_wide_number:
        return plain
    return unicodedata.normalize("NFC", cell).replace("\u00a0", " ").strip()


def _loose_cells(line: str, delimiter: str) -> list[str]:
    if line.count('"') % 2 or len(line) > csv.field_size_limit():
        return line.split(delimiter)
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))


def _records(entry: PackedFile) -> Iterator[tuple[int, dict[str, str] | str]]:
    """The objects of a JSON array, or of a file with one on each line."""
    if items := _json_array(entry):
        for item in items:
            yield 0, dict(_flattened(item)) if isinstance(item, dict) else json.dumps(item)
        return
    for number, line in enumerate(entry.lines(), 1):
        if line.strip():
            record = _parsed(line)
            yield number, dict(_flattened(record)) if isinstance(record, dict) else line


def _json_array(entry: PackedFile) -> list[Any]:
    """The array that a file is, or that it wraps with a few facts, as an API's reply does."""
    top = entry.read(0, 4096)
    is_lines = re.search(rb"\}\s*\n\{", top)
    if entry.size > _MAX_JSON_BYTES or is_lines or not re.match(rb"(?s)\s*(\{.*)?\[\s*\{", top):
        return []
    value = _parsed(entry.read(0, entry.size).decode())
    while isinstance(value, dict) and value:
        *rest, value = sorted(value.values(), key=lambda part: len(json.dumps(part)))
        others = json.dumps(rest)
        if len(others) * 10 > entry.size or "[{" in others[1:]:
            return []
    return value if isinstance(value, list) else []


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _flattened(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        elif value is not None:
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            yield prefix + key, text.strip() if text.isascii() else _normal(text)


def _keys(records: Iterable[tuple[int, dict[str, str] | str]]) -> list[str]:
    """The commonest 200. More than that are data, such as ids, and not columns."""
    keys = Counter(key for _, record in records if isinstance(record, dict) for key in record)
    kept = dict(keys.most_common(200))
    return [key for key in keys if key in kept]


def _json_rows(entry: PackedFile, keys: list[str]) -> Iterator[Row]:
    for number, record in _records(entry):
        yield number, record if isinstance(record, str) else [record.get(key, "") for key in keys]


def _markdown_tables(path: str, entry: PackedFile) -> Iterator[TableSource]:
    title, previous = "", ""
    for number, line in enumerate(entry.lines(), 1):
        if line.startswith("#"):
            title = line.lstrip("# ")
        elif previous.startswith("|") and _RULE.match(line):
            rows = partial(_markdown_rows, entry, number - 1)
            if (header := _header_of(rows())).headings:
                sheet = f"{path} ({title})" if path.lower().endswith(SPREADSHEETS) else ""
                yield TableSource(path, entry, header, rows, title, number - 1, sheet=sheet)
        previous = line


def _markdown_rows(entry: PackedFile, first_line: int) -> Iterator[Row]:
    for number, line in islice(enumerate(entry.lines(), 1), first_line - 1, None):
        if not line.startswith("|"):
            return
        if number != first_line + 1:
            cells = re.split(r"(?<!\\)\|", line.rstrip().removesuffix("|"))[1:]
            yield number, [cell.strip().strip("*`").replace("\\|", "|") for cell in cells]
