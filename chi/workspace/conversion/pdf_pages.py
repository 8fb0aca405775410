"""The text of a PDF page. A table keeps its columns, which plain extraction runs together."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from chi.workspace.conversion.tables import markdown_table

_CELL = re.compile(r"\S+(?: \S+)*")
_AMOUNT = re.compile(r"\W{0,3}\d[\d.,' ]*\W{0,3}")
# A scan has a few lines of real text at most: a footer, a stamp or a page number.
_SCAN_CHARS = 300
_SCAN_PIXELS = 200 * 200

Cells = list[re.Match[str]]


def page_text(page: Any) -> str:
    plain: str = page.extract_text()
    if not re.search(r"\d\W?\s*$", plain, re.MULTILINE):
        return plain
    laid_out = page.extract_text(extraction_mode="layout", layout_mode_space_vertically=False)
    # Layout mode drops rotated text and forms. Don't lose those just to gain a table.
    if len("".join(laid_out.split())) < len("".join(plain.split())):
        return plain
    lines = [cells for line in laid_out.split("\n") if (cells := list(_CELL.finditer(line)))]
    blocks = list(_blocks(lines))
    # Without a table, plain extraction is better: it reads columns of prose one after the other.
    return "\n\n".join(blocks) if any(block.startswith("| ") for block in blocks) else plain


def _blocks(lines: list[Cells]) -> Iterator[str]:
    def in_table(at: int) -> bool:
        """Whether a line is in a table. One cell between two rows is a wrapped cell's rest."""
        around = lines[max(0, at - 1) : at + 2 : 2]
        is_wrapped = len(around) == 2 and all(
            _has_amount(line) and len(line) > 1 for line in around
        )
        return len(lines[at]) > 1 or is_wrapped

    for has_columns, numbers in groupby(range(len(lines)), in_table):
        run = [lines[at] for at in numbers]
        if has_columns and len(run) > 1 and sum(map(_has_amount, run)) * 2 >= len(run):
            yield markdown_table(_aligned(run))
        else:
            yield "\n".join(" ".join(cell[0] for cell in line) for line in run)


def _has_amount(line: Cells) -> bool:
    return any(_AMOUNT.fullmatch(cell[0]) for cell in line)


def _aligned(lines: list[Cells]) -> list[list[str]]:
    """Put each cell in the nearest column of the line that has the most cells."""
    columns = max(lines, key=len)
    rows = []
    for line in lines:
        row, earliest = [""] * len(columns), 0
        for at, cell in enumerate(line):
            free = range(earliest, len(columns) - (len(line) - at) + 1)
            column = min(free, key=lambda number: _distance(cell, columns[number]))
            row[column], earliest = cell[0], column + 1
        rows.append(row)
    return rows


def _distance(cell: re.Match[str], column: re.Match[str]) -> int:
    """Compare both edges, as text is aligned on the left and amounts often on the right."""
    return min(abs(cell.start() - column.start()), abs(cell.end() - column.end()))


def is_mostly_picture(page: Any, text: str) -> bool:
    """Whether a page has little text, and a picture large enough to hold more."""
    return len(text) <= _SCAN_CHARS and bool(page.images.keys()) and not _has_only_icons(page)


def _has_only_icons(page: Any) -> bool:
    """Whether all of a page's pictures are small. One whose size is unknown counts as large."""
    listed = page["/Resources"].get("/XObject")
    drawn = [one.get_object() for one in listed.get_object().values()] if listed else []
    sizes = [one["/Width"] * one["/Height"] if "/Width" in one else _SCAN_PIXELS for one in drawn]
    return bool(sizes) and max(sizes) < _SCAN_PIXELS
