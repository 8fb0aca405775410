"""How a column writes its dates, and the SQL that reads them.

A time is taken as it is written, whatever its zone. Both Python and DuckDB run the patterns.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from datetime import date, datetime, timedelta

from .convention import Convention, literal

_DATE_HEADING = re.compile(
    r"(?i)(?<!to[ _-])(?:(?<![a-z])|(?-i:(?=[A-Z])))(?:date|datetime|timestamp|fecha)(?![a-z])"
    r"|datum|дата|日期|日付|[a-z]ed[ _](?:at|on)$"
    r"|^(?:day|tag|jour|data|month|when|created|updated|start|end|born|birthday|deadline)$"
)
_BIRTH_HEADING = r"(?i)\bborn|birth|\bdob\b|geb(?:urt|oren)|naissance|nacimiento"
_FUTURE_HEADING = r"(?i)matur|expir|due|until"
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d[\d:.]*(?:Z|[+-][\d:]+)?)?")
_DAY_FIRST = ("%d/%m/%y", "%d/%m/%Y", "%d-%m-%Y")
_MONTH_FIRST = ("%m/%d/%y", "%m/%d/%Y", "%m-%d-%Y")
_CLEAR_DATES = (
    *("%Y-%m-%d", "%d.%m.%y", "%d.%m.%Y", "%Y/%m/%d", "%Y.%m.%d", "%d %b %Y", "%d %B %Y"),
    *("%d-%b-%y", "%d-%b-%Y", "%d/%b/%y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y"),
    *("%a, %d %b %Y", "%A, %B %d, %Y", "%A, %d %B %Y", "%Y年%m月%d日"),
)
_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_DATED = r"\d[-./ ]\w+[-./ ]\d|\b[A-Z]\w+ \d\d?,? \d{4}|\d年\d+月\d"
# A time after a date, with a group for the clock and one for AM or PM. The rest is a fraction of a
# second and a zone.
_TIME = r"(?:,? | at |T)(\d\d?:\d\d(?::\d\d)?)[.,]?\d*((?: [AaPp][Mm]\b)?) ?[A-Z]*[ +:\d-]*$"
# Excel counts days from the end of 1899. Five digits cover the years 1927 to 2091.
_SERIAL = r"[1-6]\d{4}(?:[.,]\d+)?"
# A year of two digits that would be further ahead than this is of the last century.
_YEARS_AHEAD = 30


def shows_day_first(cells: Iterable[str]) -> bool:
    """Whether a date such as 25/01/2024 is among them."""
    return any(re.match(r"(1[3-9]|[23]\d)[-/]\d\d?[-/]\d\d(\d\d)?\b", cell) for cell in cells)


def serial_dates(heading: str, cells: list[str], is_day_first: bool) -> Convention | None:
    """Excel saves a date that has lost its format as a number: 45292 for 2024-01-01.

    Such numbers are dates if they stand under a date's heading, or among other dates.
    """
    serials = [cell for cell in cells if re.fullmatch(_SERIAL, cell)]
    if not serials:
        return None
    others = [cell for cell in cells if not re.fullmatch(_SERIAL, cell)]
    written = written_dates(heading, others, is_day_first) if others else None
    if not written and (len(others) * 10 > len(cells) or not _DATE_HEADING.search(heading)):
        return None
    has_times = not all(map(str.isdigit, serials)) or (written and written.type == "TIMESTAMP")
    kind = "TIMESTAMP" if has_times else "DATE"
    seconds = "round(TRY_CAST(replace(@, ',', '.') AS DOUBLE) * 86400)"
    sql = (
        f"CASE WHEN regexp_full_match(@, '{_SERIAL}')"
        f" THEN TIMESTAMP '1899-12-30' + to_seconds({seconds})"
        f" ELSE {written.sql if written else 'NULL'} END::{kind}"
    )
    day = date(1899, 12, 30) + timedelta(int(serials[0][:5]))
    doubts = [f"{serials[0]} was read as Excel's number for {day}", written and written.doubt]
    return Convention(kind, sql, "; ".join(filter(None, doubts)))


def written_dates(heading: str, cells: list[str], is_day_first: bool) -> Convention | None:
    dated = [cell for cell in cells if re.search(_DATED, cell)]
    if len(dated) * 2 < len(cells):
        return None
    kind = "TIMESTAMP" if any(":" in cell for cell in dated) else "DATE"
    others = [re.sub(_TIME, r" \1\2", cell) for cell in dated if not _ISO_DATE.fullmatch(cell)]
    # The cast alone would read 01/02/03 as a day of the year 1.
    iso = f"CASE WHEN @ LIKE '____-__-%' THEN TRY_CAST(@ AS {kind}) END"
    if not others:
        return Convention(kind, iso)
    by_days, by_months, doubts = [*_DAY_FIRST], [*_MONTH_FIRST], []
    # Elsewhere, 20-10-53 is more likely a code. Its year is the end that varies less.
    if re.match(r"\d\d-\d\d-\d\d\b", others[0]) and _DATE_HEADING.search(heading):
        is_year_first = len({one[:2] for one in others}) < len({one[6:8] for one in others})
        by_days.insert(0, "%y-%m-%d" if is_year_first else "%d-%m-%y")
        by_months.insert(0, "%y-%m-%d" if is_year_first else "%m-%d-%y")
        end = "first" if is_year_first else "last"
        doubts.append(f"the year of {others[0]} was taken to come {end}")
    day_formats, by_day = _formats_that_read(others, by_days)
    month_formats, by_month = _formats_that_read(others, by_months)
    if (len(dated) - len(others) + max(by_day, by_month)) * 2 < len(cells):
        return None
    is_day_first = is_day_first if by_day == by_month else by_day > by_month
    formats = (day_formats if is_day_first else month_formats) or list(_CLEAR_DATES)
    if by_day == by_month and day_formats != month_formats:
        first = "day" if is_day_first else "month"
        doubts.append(f"{others[0]} can be read in two ways; the {first} was taken to come first")
    plain = rf"regexp_replace(@, '{_TIME}', ' \1\2')" if kind == "TIMESTAMP" else "@"
    parsed = f"try_strptime({plain}, [{', '.join(map(literal, formats))}])"
    if all("%y" in form for form in formats) and not re.search(_FUTURE_HEADING, heading):
        latest = date.today().year + (0 if re.search(_BIRTH_HEADING, heading) else _YEARS_AHEAD)
        parsed = f"({parsed} - to_years(100 * (year({parsed}) > {latest})::INT))"
    return Convention(kind, f"coalesce({parsed}::{kind}, {iso})", "; ".join(doubts))


def _formats_that_read(cells: list[str], order: Sequence[str]) -> tuple[list[str], int]:
    """The formats that the cells use, and how many of the cells they read."""
    formats = [day + time for time in _TIMES for day in (*order, *_CLEAR_DATES)]
    used: list[str] = []
    read = 0
    for at, cell in enumerate(cells):
        if found := next((form for form in (*used, *formats) if _parses(cell, form)), None):
            read += 1
            if found not in used:
                used.append(found)
        elif at - read > 20:
            break
    # A year of two digits goes first, as DuckDB would also read it with `%Y`.
    return sorted(used, key=formats.index), read


def _parses(cell: str, form: str) -> bool:
    try:
        datetime.strptime(cell, form)
    except ValueError:
        return False
    return True
