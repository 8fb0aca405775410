"""The table that has a row for each line of a context, for questions about logs and code."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import islice
from pathlib import Path

from chi.plugin.helpers import one_line

from ..context.packs import PackedFile
from ..threads import Check
from .connection import Connection
from .convention import literal
from .loading import PARQUET, Column, TableFacts

LINES_TABLE = "lines"
# The names that logs have for each level.
_LEVEL_NAMES = (
    *("TRACE", "DEBUG|DBG", "INFO|INF", "NOTICE", "WARN|WARNING|WRN", "ERROR|ERR|SEVERE"),
    *("CRITICAL|CRIT", "ALERT", "EMERG", "FATAL|FTL"),
)
_LEVELS = "|".join(_LEVEL_NAMES)
# In capitals, or marked as in `[error]`, `[core:error]` and `level=error`. It is the last word.
_LEVEL = rf'(?i:\[(?:\w+:)?(?:{_LEVELS}) *\]|level="?(?:{_LEVELS})\b)|\b(?:{_LEVELS})\b'
_TIME = r"^\W*\d[\d\sTZ:.,/+-]*\]?\s"
_DATE = r"\d{4}[-/]\d\d[-/]\d\d|\d\d[-/][A-Z][a-z]{2}[-/]\d{4}"
_DATE_FORMS = "%Y-%m-%d", "%Y/%m/%d", "%d/%b/%Y", "%d-%b-%Y"
# With a group for the hour and one for the P or A of PM or AM. An address has colons too.
_HOUR = r"(?:^|[^\w:.]|[T_]|/\d{4}:|\d{4}[.\d]{7})([01]?\d|2[0-3]):[0-5]\d[\d:.,]*(?: ?([AP])M\b)?"
_HOUR_SQL = f"TRY_CAST(regexp_extract(text, '{_HOUR}', 1) AS BIGINT)"
# A line of a web server's access log, with a group for each of these columns.
_REQUEST = r'^(\S+) \S+ \S+ \[[^]]+\] "(?:(\S+) (\S+))?.*?" (\d{3}) (\d+|-)'
_REQUEST_COLUMNS = {
    "ip": "TEXT",
    "method": "TEXT",
    "path": "TEXT",
    "status": "BIGINT",
    "bytes": "BIGINT",
}
# The columns that a log has besides, as SQL. `message` is the same for lines that differ only in
# their time and their numbers, so that they can be grouped.
_LOG_COLUMNS = {
    "level": f"nullif(upper(regexp_extract(regexp_extract(text, '{_LEVEL}'),"
    r" '(\w+)\W*$', 1)), '')",
    "date": f"try_strptime(regexp_extract(text, '{_DATE}'), {list(_DATE_FORMS)})::DATE",
    "hour": f"CASE regexp_extract(text, '{_HOUR}', 2) WHEN 'A' THEN {_HOUR_SQL} % 12"
    f" WHEN 'P' THEN {_HOUR_SQL} % 12 + 12 ELSE {_HOUR_SQL} END",
    "message": rf"regexp_replace(regexp_replace(text, '{_TIME}', ''), '\d+', 'N', 'g')",
} | {
    name: f"TRY_CAST(nullif(regexp_extract(text, '{_REQUEST}', {group}), '') AS {kind})"
    for group, (name, kind) in enumerate(_REQUEST_COLUMNS.items(), 1)
}


def store_lines(
    db: Connection, entries: Mapping[str, PackedFile], target: Path, check: Check
) -> TableFacts:
    blocks, count, longest = target.with_suffix(".jsonl"), 0, 1 << 20
    with blocks.open("w") as file:
        for path, entry in entries.items():
            before = 0
            for block in entry.line_blocks():
                check()
                record = json.dumps({"file": path, "before": before, "text": block})
                longest = max(longest, file.write(record + "\n"))
                before += block.count("\n") + 1
            count += before
    db.execute(
        "COPY (SELECT file, before + unnest(range(1, len(parts) + 1)) AS line,"
        " unnest(parts) AS text FROM (SELECT *, string_split(text, chr(10)) AS parts"
        f" FROM read_json({literal(str(blocks))},"
        f" format = 'newline_delimited', maximum_object_size = {longest * 2},"
        " columns = {file: 'TEXT', before: 'BIGINT', text: 'TEXT'})))"
        f" TO {literal(str(target))} ({PARQUET})"
    )
    return TableFacts(_columns(entries, partial(_levels_in, db, target)), count)


def _levels_in(db: Connection, stored: Path) -> list[str]:
    """The commonest first."""
    levels = f"SELECT {_LOG_COLUMNS['level']} AS level FROM read_parquet({literal(str(stored))})"
    query = f"SELECT level FROM ({levels}) GROUP BY level ORDER BY count(*) DESC, level"
    return [level for (level,) in db.execute(query).fetchall() if level]


def level_spellings(present: list[str]) -> dict[str, list[str]]:
    """By each name of a level, in lower case, the log's own names for it."""
    own = {names: [one for one in present if one in names.split("|")] for names in _LEVEL_NAMES}
    return {name: own[names] for names in own if own[names] for name in names.lower().split("|")}


def is_log(path: str, entry: PackedFile) -> bool:
    """By its name, or because most of its lines start with a time or have a level."""
    if re.search(r"\.log([.-]\d+)?$", path):
        return True
    if not path.endswith(".txt") and "." in path.rpartition("/")[2]:
        return False
    top = entry.read(0, 4096).decode(errors="ignore").splitlines()
    return sum(bool(re.search(rf"^.{{0,40}}\d\d:\d\d|{_LEVEL}", line)) for line in top) * 2 > len(
        top
    )


def _columns(entries: Mapping[str, PackedFile], levels_in: Callable[[], list[str]]) -> list[Column]:
    largest = max(entries, key=lambda path: entries[path].size)
    whole = [line for line in islice(entries[largest].lines(), 200) if line.strip()]
    top = [one_line(line, 100) for line in whole]
    columns = [
        Column("file", "TEXT", list(entries)[:3], max(0, len(entries) - 3)),
        Column("line", "BIGINT", ["1", "2"]),
        Column("text", "TEXT", top[:2], other_values=1),
    ]
    if top and is_log(largest, entries[largest]):
        message = re.sub(r"\d+", "N", re.sub(_TIME, "", top[0]))
        if dates := _in_many(_DATE, top):
            columns.append(Column("date", "DATE", [_iso(dates[0][0])]))
        if _in_many(_HOUR, top):
            columns.append(Column("hour", "BIGINT", ["0", "23"]))
        if requests := _in_many(_REQUEST, whole):
            for group, (name, kind) in enumerate(_REQUEST_COLUMNS.items(), 1):
                values = dict.fromkeys(one_line(at[group], 100) for at in requests if at[group])
                columns.append(Column(name, kind, list(values)[:3], other_values=1))
        # A log of requests has no levels, and is spared the search.
        if not requests and (levels := levels_in()):
            columns.append(Column("level", "TEXT", levels))
        columns.append(Column("message", "TEXT", [message], other_values=1))
    return columns


def _in_many(pattern: str, lines: list[str]) -> list[re.Match[str]]:
    """The matches, if the first line or a tenth of them have one. A trace's lines have no time."""
    found = [match for line in lines if (match := re.search(pattern, line))]
    return found if re.search(pattern, lines[0]) or len(found) * 10 >= len(lines) else []


def _iso(date: str) -> str:
    for form in _DATE_FORMS:
        with suppress(ValueError):
            return str(datetime.strptime(date, form).date())
    return date


def line_columns(facts: TableFacts) -> str:
    names = (column.name for column in facts.columns)
    return ", ".join(f"{_LOG_COLUMNS.get(name, name)} AS {name}" for name in names)
