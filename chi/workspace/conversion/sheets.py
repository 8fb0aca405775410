"""A spreadsheet's cells as a person sees them, and the tables that they make up."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from datetime import datetime, time, timedelta
from functools import cached_property
from itertools import takewhile
from typing import Any

_MERGED = re.compile(rb"<(?:\w+:)?mergeCell [^>]*?ref=\"([A-Z]+\d+:[A-Z]+\d+)\"")
_FORMULA = re.compile(rb"<(?:\w+:)?f[ >]")
# Colours, conditions and quoted text in a number format.
_DECORATION = re.compile(r'"[^"]*"|\\.|\[[^\]hms]*\]')
_STARTS_AS_NUMBER = re.compile(r"[-=]?\d|=")
# In a format, `[$` only starts a currency or a locale, as in `[$€-407]`.
_CURRENCY = re.compile(r"(?<!\[)[$€£¥₹₩₽₺₪]|(?<=\[\$)[A-Z]{3}")
_NO_VALUE = re.compile(r"(?i)|[-–—?]|n/?a|tbd")
_NEAR = 20


class Workbook:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._values = self._opened(stored_values=True)

    def tables(self, name: str, xml: bytes) -> Iterator[list[list[str]]]:
        """Yield a sheet's tables. Its `xml` gives what openpyxl's read-only mode leaves out."""
        rows = _shown_rows(self._values[name])
        # Show the formula where it has no stored result, as in a file that no spreadsheet has
        # opened.
        if _FORMULA.search(xml):
            for row, formulas in zip(rows, _shown_rows(self._formulas[name]), strict=True):
                row[:] = [cell or formula for cell, formula in zip(row, formulas, strict=True)]
        for merged in _MERGED.findall(xml):
            _fill_merged(rows, merged.decode())
        return _tables(rows)

    @cached_property
    def _formulas(self) -> Any:
        return self._opened(stored_values=False)

    def _opened(self, stored_values: bool) -> Any:
        from openpyxl import load_workbook

        return load_workbook(io.BytesIO(self._data), read_only=True, data_only=stored_values)


def _shown_rows(sheet: Any) -> list[list[str]]:
    # Some programs write dimensions that are too small.
    sheet.reset_dimensions()
    cells = [[(cell.value, cell.number_format) for cell in row] for row in sheet.iter_rows()]
    forms = {form for row in cells for value, form in row if isinstance(value, int | float)}
    currencies = {form: found[0] for form in forms if (found := _CURRENCY.search(form or ""))}
    # Only a sheet with several needs them shown, so that nobody adds dollars to yen.
    if len(set(currencies.values())) < 2:
        currencies = {}

    def shown(value: Any, form: str | None) -> str:
        currency = currencies.get(form, "") if isinstance(value, int | float) else ""
        return _shown(value, form) + (currency and f" {currency}")

    return [[shown(*cell) for cell in row] for row in cells]


def _shown(value: Any, number_format: str | None) -> str:
    """Format a value as the sheet does, but unrounded, so that sums match the spreadsheet's."""
    if value is None:
        return ""
    if isinstance(value, timedelta):
        minutes, seconds = divmod(abs(round(value.total_seconds())), 60)
        text = f"{'-' if value.days < 0 else ''}{minutes // 60}:{minutes % 60:02}"
        return f"{text}:{seconds:02}" if seconds else text
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, time):
        return value.isoformat("seconds" if value.second else "minutes")
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(getattr(value, "text", value))
    pattern = _DECORATION.sub("", number_format or "").partition(";")[0]
    if "%" in pattern:
        return f"{value * 100:.13g}%"
    if re.fullmatch("00+", pattern) and value == int(value):
        return f"{int(value):0{len(pattern)}}"
    return str(value) if isinstance(value, int) else f"{value:.15g}"


def _fill_merged(rows: list[list[str]], merged: str) -> None:
    """Repeat a merged label in each of its cells. An amount or a title is not repeated."""
    from openpyxl.utils import range_boundaries

    left, top, right, bottom = (bound or 1 for bound in range_boundaries(merged))
    if top > len(rows) or left > len(rows[top - 1]):
        return
    first_row, text = rows[top - 1], rows[top - 1][left - 1]
    is_first = not any(first_row[: left - 1])
    is_alone = is_first and not any(first_row[left:])
    is_year_or_date = re.fullmatch(r"(19|20)\d\d(-\d\d-\d\d)?", text)
    if is_alone or (
        _STARTS_AS_NUMBER.match(text) and not (is_year_or_date or (is_first and left == right))
    ):
        return
    for row in rows[top - 1 : bottom]:
        row += [""] * (right - len(row))
        row[left - 1 : right] = [text] * (right - left + 1)


def _tables(rows: list[list[str]]) -> Iterator[list[list[str]]]:
    """Split rows into tables.

    A new one starts where rows with numbers are followed by a blank row and then two or more
    headings.
    """
    table: list[list[str]] = []
    has_numbers = after_gap = False
    for row in rows:
        while row and not row[-1].strip():
            row.pop()
    for at, row in enumerate(rows):
        if not row:
            after_gap = True
            continue
        filled = list(filter(None, row))
        is_text = not any(map(_STARTS_AS_NUMBER.match, filled))
        may_be_headings = after_gap and has_numbers and is_text and len(filled) > 1
        if may_be_headings and not _goes_on(table, list(takewhile(bool, rows[at : at + _NEAR]))):
            # A caption just above the headings belongs to the new table.
            caption = [table.pop()] if sum(map(bool, table[-1])) == 1 and len(table) > 1 else []
            yield table
            table, has_numbers = caption, False
        table.append(row)
        has_numbers = has_numbers or not is_text
        after_gap = after_gap and is_text and len(filled) == 1
    if table:
        yield table


def _goes_on(table: list[list[str]], block: list[list[str]]) -> bool:
    """Whether rows below a gap are more of a table's data, the first of which lacks its numbers."""
    above, below = _number_columns(table[-_NEAR:]), _number_columns(block)
    worded = {at for at, cell in enumerate(block[0]) if not _NO_VALUE.fullmatch(cell)}
    return worded.isdisjoint(above | below) and bool(above & below)


def _number_columns(rows: list[list[str]]) -> set[int]:
    return {at for row in rows for at, cell in enumerate(row) if _STARTS_AS_NUMBER.match(cell)}
