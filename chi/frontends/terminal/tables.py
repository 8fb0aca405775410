"""Markdown tables, laid out to fit the window."""

from __future__ import annotations

import re
from itertools import zip_longest

from chi.frontends.terminal import styles
from chi.frontends.terminal.inline import inline
from chi.frontends.terminal.lines import Line, width_of, wrap

_GAP = 2
_NARROWEST_COLUMN = 8


def is_divider(text: str) -> bool:
    return "|" in text and all(re.fullmatch(":?-+:?", cell) for cell in _split(text))


def table(source: list[str], width: int) -> list[Line]:
    """Render a table. `source` has the header, the divider and the body's rows."""
    header, divider, *body = map(_split, source)
    rows = [[inline(cell, styles.BOLD) for cell in header]]
    rows += [[inline(cell) for cell in row] for row in body]
    widths = [max(1, *map(width_of, column)) for column in zip_longest(*rows, fillvalue=[])]
    room = width - _GAP * (len(widths) - 1)
    if sum(min(size, _NARROWEST_COLUMN) for size in widths) > room:
        return _records(rows, width)
    while sum(widths) > room:
        widths[widths.index(max(widths))] -= 1
    divider += [""] * len(widths)
    rule: Line = [(styles.DIM, (" " * _GAP).join("─" * size for size in widths))]
    drawn = [_row(row, widths, divider) for row in rows]
    return [*drawn[0], rule, *(line for row in drawn[1:] for line in row)]


def _split(text: str) -> list[str]:
    inner = re.sub(r"^\||(?<!\\)\|$", "", text.strip())
    # Models write `<br>` in cells, since a cell has no other way to break a line.
    inner = re.sub(r"(?<!`)<br ?/?>", " ", inner)
    return [cell.strip().replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", inner)]


def _row(row: list[Line], widths: list[int], alignments: list[str]) -> list[Line]:
    wrapped = [wrap(cell, size) for cell, size in zip(row, widths, strict=False)]
    lines: list[Line] = []
    for pieces in zip_longest(*wrapped, fillvalue=[]):
        line: Line = []
        owed = 0
        for piece, size, alignment in zip(pieces, widths, alignments, strict=False):
            spare = size - width_of(piece)
            before = 0 if alignment[-1:] != ":" else spare // 2 if alignment[0] == ":" else spare
            if width_of(piece):
                line += [(styles.PLAIN, " " * (owed + before)), *piece]
                owed = spare - before + _GAP
            else:
                owed += size + _GAP
        lines.append(line)
    return lines


def _records(rows: list[list[Line]], width: int) -> list[Line]:
    """Render each row as `heading: value` lines, for a table too wide for columns."""
    header, *body = rows
    lines: list[Line] = []
    for row in body or [[]]:
        for heading, cell in zip_longest(header, row, fillvalue=Line()):
            lines += wrap([*heading, (styles.PLAIN, ": "), *cell], width, rest=[("", "  ")])
        lines.append([])
    return lines[:-1]
