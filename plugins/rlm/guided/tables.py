"""A row of a table means little without its header, so a leaf is shown each cell under its name.

The context keeps the text as it was saved, and so does a citation.
"""

from __future__ import annotations

import csv
import re
from bisect import bisect
from functools import cached_property
from typing import NamedTuple

from ..context.packs import Entry

_SEPARATORS = "\t;|,"
_RULE = re.compile(rb"\n\| ?:?---")
# How far down a CSV file its header may be, and how large a file is searched for Markdown tables.
_HEAD_BYTES, _HEAD_LINES, _MOST_BYTES = 16 << 10, 8, 64 << 20


class _Header(NamedTuple):
    line: int
    separator: str
    names: list[str]


class Tables:
    """Those of one file."""

    def __init__(self, path: str, entry: Entry) -> None:
        self._entry = entry
        self._is_csv = path.lower().endswith((".csv", ".tsv"))

    def may_be_in(self, text: str) -> bool:
        return self._is_csv or text.startswith("|") or "\n|" in text

    def labelled(self, line: int, row: str) -> str:
        """The row as `name: cell` pairs; empty if it isn't one that fits a header."""
        if not (header := self._header(line, row)) or line <= header.line:
            return ""
        cells = _cells(row, header.separator) if self._is_csv else _piped(row)
        if len(cells) > len(header.names) or not row.strip("|-: "):
            return ""
        pairs = zip(header.names, cells, strict=False)
        return "; ".join(f"{name}: {cell}" for name, cell in pairs if cell)

    def is_header(self, line: int, row: str) -> bool:
        return bool((header := self._header(line, row)) and line <= header.line)

    def _header(self, line: int, row: str) -> _Header | None:
        if self._is_csv:
            return self._of_csv
        if row.startswith("|") and (at := bisect(self._of_markdown, line, key=lambda h: h.line)):
            return self._of_markdown[at - 1]
        return None

    @cached_property
    def _of_csv(self) -> _Header | None:
        """The first full line that is as wide as the one below it, which passes over a title."""
        head = self._entry.read(0, _HEAD_BYTES).decode(errors="ignore").split("\n")[:_HEAD_LINES]
        for mark in _SEPARATORS:
            rows = [_cells(line, mark) for line in head]
            for at, names in enumerate(rows[:-1]):
                if len(names) == len(rows[at + 1]) > 1 and all(names[1:]):
                    has_data = any(name[:1].isdigit() for name in names)
                    return None if has_data else _Header(at + 1, mark, names)
        return None

    @cached_property
    def _of_markdown(self) -> list[_Header]:
        data, headers, line, seen = self._entry.read(0, _MOST_BYTES), [], 1, 0
        for end in (rule.start() for rule in _RULE.finditer(data)):
            line, seen = line + data.count(b"\n", seen, end), end
            names = data[data.rfind(b"\n", 0, end) + 1 : end].decode(errors="ignore")
            headers.append(_Header(line, "|", _piped(names)))
        return headers


def _cells(row: str, separator: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([row], delimiter=separator), [])]
    except csv.Error:
        return []


def _piped(row: str) -> list[str]:
    return [cell.strip() for cell in re.split(r"(?<!\\)\|", row.strip().removesuffix("|"))[1:]]
