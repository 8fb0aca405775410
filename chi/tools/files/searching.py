"""Running `finder.py` within a time limit, and wording what it found."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import Any

from chi.core.errors import ToolError
from chi.core.text import one_line, printable
from chi.engine.tool import ToolResult
from chi.tools.files import finder
from chi.tools.files.finder import MAX_FINDINGS, Coverage, FileMatch, FileQuery
from chi.tools.files.seen import Sighting, content_digest
from chi.workspace import foreground
from chi.workspace.disk import locate
from chi.workspace.process import CommandSpec

_MAX_SHOWN = 200
_NOTES_CHARS = 350
_MAX_LINKS = 5
_MAX_SIGHTINGS, _MAX_SIGHTED_BYTES = 10, 1 << 20


async def find(query: FileQuery, seconds: float = 20) -> tuple[list[FileMatch], list[str]]:
    """Run a search. Return its findings, and the reasons why there may be others."""
    words = [sys.executable, "-P", "-m", finder.__name__, json.dumps(query)]
    output, errors = bytearray(), bytearray()
    ended = await foreground.run(
        CommandSpec(words, Path(query.cwd), os.environ), seconds, output.extend, errors.extend
    )
    if ended.code:
        reason = os.fsdecode(bytes(errors)).strip().rpartition("\n")[2]
        raise ToolError(one_line(reason, 300) or f"the search ended with status {ended.code}")
    rows = [json.loads(line) for line in output.split(b"\n")[:-1]]
    found = [FileMatch(*row) for row in rows if isinstance(row, list)]
    if ended.code is None:
        return found, [f"stopped after {seconds} s; use a simpler pattern or a smaller folder"]
    coverage, gaps = Coverage(**rows[-1]), []
    if not coverage.all_listed:
        gaps.append("too many files to list them all; name a smaller folder")
    elif len(found) == MAX_FINDINGS:
        gaps.append(f"stopped at {MAX_FINDINGS}")
    if coverage.links:
        named = ", ".join(coverage.links[:_MAX_LINKS])
        more = ", …" if len(coverage.links) > _MAX_LINKS else ""
        gaps.append(f"links not followed; name one to search it: {one_line(named, 150)}{more}")
    return found, gaps


def listed(found: Sequence[FileMatch], gaps: Sequence[str], room: int, cwd: Path) -> ToolResult:
    lines = [printable(_row(finding)) for finding in found]
    ends = accumulate(len(line) + 1 for line in lines[:_MAX_SHOWN])
    count = sum(end <= room - _NOTES_CHARS for end in ends)
    if count < len(lines):
        gaps = [*gaps, f"{count} of {len(lines)} shown; narrow the search"]
    text = "\n".join([*(lines[:count] or ["No matches."]), *(f"[{gap}]" for gap in gaps)])
    return ToolResult(text, cut=bool(gaps), seen=_sightings(found[:count], cwd))


def _row(finding: FileMatch) -> str:
    """Format a finding as grep would print it."""
    if not finding.line:
        return finding.path
    separator = "-" if finding.is_context else ":"
    return separator.join((finding.path, str(finding.line), finding.text))


def _sightings(shown: Sequence[FileMatch], cwd: Path) -> dict[str, Any]:
    """Record which lines the search showed, so that an edit may name them by number."""
    by_file: dict[str, list[FileMatch]] = {}
    for finding in shown:
        if finding.line:
            by_file.setdefault(finding.path, []).append(finding)
    sightings: dict[str, Any] = {}
    for name in list(by_file)[:_MAX_SIGHTINGS]:
        path = locate(cwd, name)
        with suppress(OSError):
            if path.stat().st_size <= _MAX_SIGHTED_BYTES and (data := path.read_bytes()):
                lines = [(finding.line, finding.line) for finding in by_file[name]]
                sightings |= Sighting(content_digest(data), lines).of(path)
    return sightings
