"""Finding the row that names a table's columns, below any title."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise, takewhile, zip_longest
from statistics import median_high
from typing import NamedTuple

from .columns import BLANKS, is_number

_ROWS_SEEN = 60
# Between the words of `UnitPrice` and `HTTPStatus`, but not within `kWh`, `pH` or `IDs`.
_CAMEL_HUMP = re.compile(r"(?<=[A-Za-z][a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
YEAR = re.compile(r"(?:19|20)\d\d")
_DATE = re.compile(r"\d+[-./]\d+[-./]\d+")
# The words that DuckDB doesn't accept as a bare name, and that people use as headings.
_RESERVED = """
    all and any array as asc at both by case cast check column constraint create default desc
    describe distinct do else end except false fetch for foreign from full group having in inner
    into is join leading left like limit natural not null offset on only or order outer pivot
    position primary references right select show some table then to true union unique using when
    where window with
"""


class Header(NamedTuple):
    # Empty for a column that has no heading.
    headings: list[str]
    # How many rows stand above the data.
    rows_above: int


def find_header(rows: Sequence[Sequence[str]]) -> Header:
    rows = rows[:_ROWS_SEEN]
    filled = [sum(map(bool, row)) for row in rows]
    usual = median_high([count for count in filled[_preamble_end(rows) :] if count > 1] or [1])
    for at, row in enumerate(rows):
        below = rows[at + 1] if at + 1 < len(rows) else row
        # The corner above a column of labels is often empty. A title has a blank row below it.
        width = filled[at] if not filled[at] or row[0] else filled[at] + 1
        if width >= usual and any(below):
            break
    else:
        return Header([], 0)
    above = next((number for number in reversed(range(at)) if filled[number]), None)
    if _is_data(row, below):
        if above is not None and filled[above] >= min(2, usual):
            return Header(list(rows[above]), above + 1)
        return Header([""] * max(map(len, rows)), at)
    # A heading that is merged over several columns has a second row of headings below it.
    if any(left and left == right for left, right in pairwise(row)) and not any(
        map(is_number, below)
    ):
        return Header(_joined(row, below), at + 2)
    if above == at - 1 and filled[above] > 1 and len(set(filter(None, row))) < filled[at]:
        return Header(_joined(rows[above], row), at + 1)
    return Header(list(row), at + 1)


def _preamble_end(rows: Sequence[Sequence[str]]) -> int:
    """A short statement may have more rows of account details than of payments, but narrower."""
    filled = [sum(map(bool, row)) for row in rows]
    for at in range(2, len(rows) - 1):
        starts_table = not filled[at - 1] and filled[at] > max(3, *filled[:at])
        are_pairs = median_high(filled[:at]) <= 2
        if starts_table and are_pairs and not _is_data(rows[at], rows[at + 1]):
            return at
    return 0


def stacked_starts(rows: Sequence[Sequence[str]], first: Header) -> list[int]:
    """The rows that are the titles of further tables: a lone cell, with headings below it."""
    filled = [at for at in range(first.rows_above, len(rows)) if any(rows[at])]
    starts, data = [], list[Sequence[str]]()
    for at, next_at, after_at in zip(filled, filled[1:], filled[2:], strict=False):
        headings = rows[next_at]
        if any(rows[at][1:]):
            data.append(rows[at])
        elif list(filter(None, headings)) == list(filter(None, first.headings)) or (
            data and not any(rows[at - 1]) and _are_new_headings(headings, data, rows[after_at])
        ):
            starts.append(at)
    return starts


def _are_new_headings(
    row: Sequence[str], above: Sequence[Sequence[str]], below: Sequence[str]
) -> bool:
    """Whether a row has words or years where the data has numbers, and none of its values."""
    cells = list(takewhile(bool, row))
    if len(cells) < 2 or any(row[len(cells) :]) or not any(map(is_number, below)):
        return False
    if any(cell.lower() in BLANKS for cell in cells) or _is_data(cells, below):
        return False
    is_repeated = any(a == b for other in above for a, b in zip(cells, other, strict=False))
    return any(map(is_number, above[-1])) and not is_repeated


def _is_data(row: Sequence[str], below: Sequence[str]) -> bool:
    """Years, dates and a run such as 1, 2, 3 may be headings. Other numbers are not."""
    if any(
        _DATE.match(cell) and _DATE.match(under) for cell, under in zip(row, below, strict=False)
    ):
        return True
    numbers = [cell for cell in row if is_number(cell)]
    if all(map(YEAR.fullmatch, numbers)):
        pairs = zip(row, below, strict=False)
        return len(numbers) == 1 and any(all(map(YEAR.fullmatch, pair)) for pair in pairs)
    is_run = len(numbers) > 2 and numbers == [str(n + 1) for n in range(len(numbers))]
    return not is_run or is_number(row[0])


def _joined(upper: Sequence[str], lower: Sequence[str]) -> list[str]:
    padded = [*upper, *[""] * (len(lower) - len(upper))]
    spread: list[str] = []
    for cell in padded:
        spread.append(cell or "".join(spread[-1:]))
    return [
        " ".join(dict.fromkeys(pair)).strip() for pair in zip_longest(spread, lower, fillvalue="")
    ]


def sql_names(headings: Iterable[str], kind: str, taken: Iterable[str] = ()) -> list[str]:
    """Distinct names that need no quotes in SQL, which small models forget."""
    names, used = [], set(taken)
    for number, heading in enumerate(headings, 1):
        spaced = _CAMEL_HUMP.sub(" ", heading).replace("%", " percent ")
        words = re.findall(r"[^\W_]+", spaced.lower())
        name = "_".join(words)[:60] or f"{kind}_{number}"
        if YEAR.fullmatch(name):
            name = f"year_{name}"
        elif name[0].isdigit():
            name = f"{kind}_{name}"
        elif name in _RESERVED.split():
            name = f"{name}_{kind}"
        unique, copy = name, 1
        while unique in used:
            unique = f"{name}_{(copy := copy + 1)}"
        names.append(unique)
        used.add(unique)
    return names
