"""What follows the numbers of a column: a unit such as `kg`, or a magnitude such as `M`."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

SPACE = "[ \u00a0\u202f\u2009]"
CURRENCY = (
    r"[A-Z]{0,2}[$€£¥₹₩₽₺₪]|USD|EUR|GBP|CHF|JPY|CNY|RMB|CAD|AUD|INR|SEK|NOK|DKK|PLN|CZK|BRL"
    r"|kr\.?|zł|Kč|Fr\.|Rs\.?|元|円"
)
# Both Python and DuckDB run this pattern. Its group has the suffix.
SUFFIX = rf"\d{SPACE}?(%|°?[^\s\d_.,:;/()$€£¥元円+-]{{1,8}})\.?(?:{SPACE}*(?:{CURRENCY}))?\)?$"
_MAGNITUDES = {
    **dict.fromkeys(("k", "thousand", "tsd"), 1e3),
    **dict.fromkeys(("m", "mm", "mn", "mio", "million"), 1e6),
    **dict.fromkeys(("b", "bn", "mrd", "billion"), 1e9),
    "万": 1e4,
    "亿": 1e8,
    "億": 1e8,
    "t": 1e12,
    "trillion": 1e12,
}
# Outside amounts of money, these are metres, or part of a code such as 403b.
_ONLY_FOR_MONEY = {"m", "mm", "MM", "b", "t"}
# One of these on every number may as well be kelvins or bytes.
_AMBIGUOUS = {"K", "M", "B", "T"}
_CONVERTIBLE: tuple[dict[str, float], ...] = (
    {"mg": 1e-3, "g": 1, "kg": 1e3, "t": 1e6},
    {"mm": 1e-3, "cm": 1e-2, "m": 1, "km": 1e3},
    {"ml": 1e-3, "cl": 1e-2, "l": 1},
    {"ms": 1e-3, "s": 1, "min": 60, "h": 3600},
    {"b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12},
    {"b": 1, "kib": 2**10, "mib": 2**20, "gib": 2**30, "tib": 2**40},
)


class Units(NamedTuple):
    # Each suffix that a number may have, and what it multiplies the number by.
    factors: dict[str, float]
    # What the reader of an answer should know.
    note: str = ""


def units_of(cells: Sequence[str]) -> Units:
    suffixes = (found[1] for cell in cells if (found := re.search(SUFFIX, cell)))
    counts = Counter(one for one in suffixes if not re.fullmatch(f"%|{CURRENCY}", one))
    if not counts:
        return Units({"%": 1})
    (usual, count), *_ = counts.most_common()
    written = {suffix.lower() for suffix in counts}
    if set(counts) == {"S", "H"} or written <= {"dr", "cr"}:
        return _debits_and_credits(list(counts), cells)
    if written <= _MAGNITUDES.keys() and _are_magnitudes(set(counts), cells):
        factors = {suffix: _MAGNITUDES[suffix.lower()] for suffix in counts}
        meanings = (f"{suffix} as times {factor:,.0f}" for suffix, factor in factors.items())
        return Units(factors, f"chi read {', '.join(meanings)}")
    if len(counts) > 1 and all(re.fullmatch("[A-Z]{3}", suffix) for suffix in counts):
        mixed = f"{' and '.join(counts)} are mixed, and were not converted"
        return Units(dict.fromkeys(counts, 1), mixed)
    sizes = next((kind for kind in _CONVERTIBLE if written <= kind.keys()), None)
    if sizes and len(written) > 1:
        factors = {suffix: sizes[suffix.lower()] / sizes[usual.lower()] for suffix in counts}
        return Units(factors, f"all was converted to {usual}")
    # A suffix on a few cells only changes what they mean, so those are left unread.
    return (
        Units({usual: 1}, f"the unit is {usual}") if count > len(cells) * 0.6 else Units({"%": 1})
    )


def _debits_and_credits(marks: list[str], cells: Sequence[str]) -> Units:
    """A statement may mark both sides, as Soll and Haben, or only the rarer one."""
    negative = [mark for mark in marks if mark.lower() in ("s", "dr")] if marks[1:] else marks
    if len(marks) == 1 and sum(cell[-1].isdigit() for cell in cells) * 2 < len(cells):
        return Units({marks[0]: 1}, f"the unit is {marks[0]}")
    factors = {mark: -1.0 if mark in negative else 1.0 for mark in marks}
    return Units(factors, f"an amount with {' or '.join(negative)} was read as negative")


def _are_magnitudes(suffixes: set[str], cells: Sequence[str]) -> bool:
    if any(re.search(CURRENCY, cell) for cell in cells):
        return True
    if suffixes & _ONLY_FOR_MONEY:
        return False
    beside_plain = suffixes <= {"K", "M"} and any(cell[-1].isdigit() for cell in cells)
    return len(suffixes) > 1 or not suffixes <= _AMBIGUOUS or beside_plain
