"""How a column writes its values, and the SQL that reads them.

A convention is chosen from a sample of the cells. A cell that doesn't follow it becomes NULL, and
is named in the answer. The patterns here are run by both Python and DuckDB.
"""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .convention import Convention, literal
from .dates import serial_dates, written_dates
from .units import CURRENCY, SPACE, SUFFIX, units_of

# What people write for "no value", in lower case.
BLANKS = (
    *("", "-", "–", "—", "na", "n/a", "#n/a", "nan", "none", "null", "$-", "$ -"),
    *(":", ".", "..", "...", "…"),
)
# Those of them that programs write, and that are no words.
_MISSING_TEXTS = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null")
_PLACE_HEADING = r"(?i)region|continent|country|market|territory"
_PLAIN_NUMBER = re.compile(r"-?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?")
# A postcode or an account number would lose digits as a number.
_CODE = re.compile(r"0\d+|\d{16,}")
# As a number, 3.10 would be 3.1.
_VERSION = re.compile(rf"\d+\.\d\d+|{_CODE.pattern}")
# The dash of `9,-` stands for no cents, and that of `1e-3` belongs to the exponent.
_NEGATIVE = r"^\D*[(−–-]|[^eE.,–-][(−–-]"
_HOURS = r"(\d+):([0-5]\d)(?::([0-5]\d))?"


def same_value(text: str) -> str:
    """What spellings of one value have in common: `North`, `north` and `North.` do."""
    folded = unicodedata.normalize("NFKC", text).casefold().replace("’", "'")
    return " ".join(re.sub(r"_|(?<=[a-z]{2})\.(?=[a-z]{2})", " ", folded).split()).rstrip(".\0")


def _number_pattern(decimal_mark: str, suffixes: Iterable[str] = "%") -> str:
    """Its one group has the digits."""
    thousands = f"(?:{SPACE}|['’{',' if decimal_mark == '.' else '.'}])"
    lakhs = r"[1-9]\d?(?:,\d\d)+,\d{3}|" if decimal_mark == "." else ""
    whole = rf"(?:[1-9]\d{{0,2}}(?:{thousands}\d{{3}})+|{lakhs}\d+)"
    digits = rf"(?:{whole}(?:[{decimal_mark}]\d*)?|[{decimal_mark}]\d+)(?:[eE][+-]?\d+)?"
    sign = f"(?:[(+−–-]{SPACE}?)?"
    before = f"'?{sign}(?:(?:{CURRENCY}){SPACE}*{sign})?"
    suffix = "|".join(map(re.escape, suffixes))
    after = rf"(?:{SPACE}*(?:{suffix})\.?)?(?:{SPACE}*(?:{CURRENCY}))?"
    return rf"^{before}({digits})[–-]{{0,2}}\)?{after}[)-]?$"


_BY_EITHER_MARK = [_number_pattern(mark) for mark in ".,"]


def is_number(cell: str) -> bool:
    return any(re.match(pattern, cell) for pattern in _BY_EITHER_MARK)


def decimal_marks(cells: Sequence[str], suffixes: Iterable[str] = "%") -> Counter[str]:
    """How many cells can be read only with a decimal point, and how many only with a comma."""
    point, comma = (re.compile(_number_pattern(mark, suffixes)) for mark in ".,")
    readings = ((bool(point.match(cell)), bool(comma.match(cell))) for cell in cells)
    return Counter(
        "." if by_point else "," for by_point, by_comma in readings if by_point ^ by_comma
    )


class Habits(NamedTuple):
    """What to assume where a column's own cells leave a doubt."""

    # The decimal mark that the table's other cells prove, if they do.
    proven_mark: str
    likely_mark: str
    is_day_first: bool


def convention_of(heading: str, cells: Sequence[str], habits: Habits) -> Convention:
    filled = list(dict.fromkeys(cell for cell in cells if cell.lower() not in BLANKS))
    code = _VERSION if re.search(r"(?i:(?<![a-z])version)|Version", heading) else _CODE
    if filled and not any(map(code.fullmatch, filled)) and not _is_category(cells, filled):
        found = (
            serial_dates(heading, filled, habits.is_day_first)
            or _numbers(filled, habits.proven_mark, habits.likely_mark)
            or written_dates(heading, filled, habits.is_day_first)
            or _durations(filled)
            or _formulas(filled)
        )
        if found:
            return found
    return _text(heading, cells, filled)


def _text(heading: str, cells: Sequence[str], filled: list[str]) -> Convention:
    """A missing value is no category. But `NA` may be North America or Namibia."""
    among_codes = bool(filled) and all(re.fullmatch(r"[A-Z]{2,5}", cell) for cell in filled)
    is_name = among_codes or bool(re.search(_PLACE_HEADING, heading))
    missing = ", ".join(literal(cell) for cell in _MISSING_TEXTS if not (is_name and cell == "NA"))
    doubt = "NA was taken for a name, not for a missing value" if is_name and "NA" in cells else ""
    return Convention("TEXT", f"CASE WHEN @ IN ({missing}) THEN NULL ELSE @ END", doubt)


def _is_category(cells: Sequence[str], distinct: list[str]) -> bool:
    """Whether a word fills many rows beside a number or two, as `marathon` may beside `5k`."""
    words = {cell for cell in distinct if cell[0].isalpha() and not is_number(cell)}
    return len(distinct) - len(words) <= 2 and sum(cell in words for cell in cells) > 5


def _numbers(cells: list[str], table_mark: str, likely_mark: str) -> Convention | None:
    factors, note = units_of(cells)
    patterns = {mark: _number_pattern(mark, factors) for mark in ".,"}
    either = re.compile("|".join(patterns.values()))
    numbers = [cell for cell in cells if either.match(cell)]
    if len(numbers) * 2 < len(cells):
        return None
    proven = [mark for mark, _ in decimal_marks(numbers, factors).most_common()]
    marks = proven or [table_mark or likely_mark]
    doubts = [note] if note else []
    unclear = (
        cell
        for cell in numbers
        if re.search(r"\d[.,]\d", cell) and not decimal_marks([cell], factors)
    )
    if (len(proven) == 2 or not (proven or table_mark)) and (example := next(unclear, None)):
        name = "point" if marks[0] == "." else "comma"
        doubts.append(f"{example} can be read in two ways; a {name} was taken as the decimal mark")
    if all(re.search(r"[^.,-]-$", cell) for cell in numbers):
        doubts.append(f"{numbers[0]} was read as a negative number")
    currencies = {found[0] for cell in numbers if (found := re.search(CURRENCY, cell))}
    if len(currencies) > 1:
        doubts.append(f"{' and '.join(sorted(currencies))} are mixed, and were not converted")
    fractions = [cell for cell in numbers if re.fullmatch(r"0[.,]0*[1-9]\d*", cell)]
    if fractions and any("%" in cell for cell in numbers):
        doubts.append(f"{fractions[0]} stands among percentages, and was read as {fractions[0]}%")
    suits_a_cast = marks == ["."] or not any("." in cell for cell in numbers)
    if suits_a_cast and all(map(_PLAIN_NUMBER.fullmatch, numbers)):
        return _plain_numbers(numbers, "; ".join(doubts))
    readings = ", ".join(_digits_sql(patterns[mark], mark) for mark in marks)
    sign = f"CASE WHEN regexp_matches(@, '{_NEGATIVE}') THEN -1 ELSE 1 END"
    sql = f"coalesce({readings}) * {sign}"
    if scaled := [f"WHEN {literal(one)} THEN {by:.17e}" for one, by in factors.items() if by != 1]:
        suffix = f"regexp_extract(@, {literal(SUFFIX)}, 1)"
        sql = f"round({sql} * CASE {suffix} {' '.join(scaled)} ELSE 1 END, 9)"
    return Convention("DOUBLE", sql, "; ".join(doubts))


def _plain_numbers(numbers: list[str], doubt: str) -> Convention:
    """A cast is many times faster than a pattern."""
    if all(cell.removeprefix("-").isdigit() for cell in numbers):
        # The cast would round a fraction, where it has to fail.
        return Convention("BIGINT", "CASE WHEN NOT contains(@, '.') THEN TRY_CAST(@ AS BIGINT) END")
    value = "TRY_CAST(@ AS DOUBLE)"
    return Convention("DOUBLE", f"CASE WHEN isfinite({value}) THEN {value} END", doubt)


def _digits_sql(pattern: str, mark: str) -> str:
    written = f"regexp_extract(@, {literal(pattern)}, 1)"
    digits = f"regexp_replace({written}, '[^0-9eE{mark}+-]', '', 'g')"
    return f"TRY_CAST(replace({digits}, ',', '.') AS DOUBLE)"


def _durations(cells: list[str]) -> Convention | None:
    """`37:30` as 37.5 hours. A column of times of day, such as `09:30`, stays text."""
    hours = [found[1] for cell in cells if (found := re.fullmatch(_HOURS, cell))]
    if len(hours) * 2 < len(cells) or all(len(each) == 2 and each < "24" for each in hours):
        return None
    part = f"TRY_CAST(regexp_extract(@, '^{_HOURS}$', {{}}) AS DOUBLE)".replace("{}", "%d")
    sql = f"{part % 1} + {part % 2} / 60 + coalesce({part % 3}, 0) / 3600"
    return Convention("DOUBLE", sql, "times such as 7:30 were read as hours, 7.5")


def _formulas(cells: list[str]) -> Convention | None:
    """A program may write a spreadsheet's formulas without their results."""
    if sum(cell.startswith("=") for cell in cells) * 2 <= len(cells):
        return None
    advice = "the formulas have no saved results; open the file in a spreadsheet and save it"
    return Convention("DOUBLE", "NULL::DOUBLE", advice)
