"""Which sheets and files make up one table, as one for each month do, and which may."""

from __future__ import annotations

import calendar
import re
from collections.abc import Iterable
from pathlib import Path

from .sources import TableSource

_MONTHS = "|".join([*calendar.month_name[1:], *calendar.month_abbr[1:]])
_PLACE_IN_SERIES = re.compile(rf"(?i)\d{{4,}}|(?<![a-z])(?:\d\d+|q[1-4]|{_MONTHS})(?![a-z])")
# Such a file has the same rows as another.
_COPY = re.compile(r"(?i)[ _.-](?:v\d+|copy|kopie|old|backup|draft|final)$")


def grouped(sources: Iterable[TableSource]) -> list[list[TableSource]]:
    """Those with the same headings are one table. So are those of a series that gained a column.

    A summary may also have some of the headings of its details, but is not named like them.
    """
    groups: dict[object, list[TableSource]] = {}
    series: dict[str, dict[object, None]] = {}
    for source in sources:
        headings = _headings(source)
        copy = source.path if _COPY.search(Path(source.path).stem) else ""
        key: object = (copy, headings or (source.path, source.line))
        name = _PLACE_IN_SERIES.sub("#", source.label)
        earlier = series.setdefault(copy + name, {}) if "#" in name else {}
        if key not in groups:
            key = next((one for one in earlier if _is_next(source, groups[one])), key)
        groups.setdefault(key, []).append(source)
        earlier[key] = None
    return list(groups.values())


def _is_next(source: TableSource, group: list[TableSource]) -> bool:
    fewer, more = sorted((_headings(source), _headings(group[0])), key=len)
    # The tables of one sheet, or below one heading, all have the same label.
    is_new = all(source.label != one.label for one in group)
    return is_new and fewer <= more and len(fewer) * 2 > len(more)


def are_kin(group: list[TableSource], other: list[TableSource]) -> bool:
    """Whether they share most headings or a sheet, so that a reader may take them for one table."""
    own, others = _headings(group[0]), _headings(other[0])
    sheets = {one.sheet for one in group if one.sheet}
    is_beside = any(one.sheet in sheets for one in other)
    return is_beside or len(own & others) * 2 > max(2, min(len(own), len(others)))


def _headings(source: TableSource) -> frozenset[str]:
    return frozenset(filter(None, map(str.lower, source.header.headings)))


def name_of(sources: list[TableSource]) -> str:
    """The file's name; or what several have in common, as `sales-01` and `sales-02` do."""
    names = {Path(source.path).stem for source in sources}
    if len(names) > 1:
        names = {name.rstrip("0123456789-_ ") for name in names}
    return names.pop() if len(names) == 1 else "records"
