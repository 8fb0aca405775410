"""Running `finder.py` within a time limit, and wording what it found."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

from chi.core.errors import ToolError
from chi.core.text import one_line, printable
from chi.engine.tool import ToolResult
from chi.tools.files import finder
from chi.tools.files.finder import MOST_FINDINGS, Finding, Query
from chi.workspace import foreground
from chi.workspace.process import Command

_MOST_SHOWN = 200
_NOTES_CHARS = 200


async def find(query: Query, seconds: float = 20) -> tuple[list[Finding], str]:
    """The findings, and why there may be others."""
    words = [sys.executable, "-P", "-m", finder.__name__, json.dumps(query)]
    output, errors = bytearray(), bytearray()
    ended = await foreground.run(
        Command(words, Path(query.cwd), os.environ), seconds, output.extend, errors.extend
    )
    if ended.code:
        reason = os.fsdecode(bytes(errors)).strip().rpartition("\n")[2]
        raise ToolError(one_line(reason, 300) or f"the search ended with status {ended.code}")
    rows = [json.loads(line) for line in output.split(b"\n")[:-1]]
    found = [Finding(*row) for row in rows if isinstance(row, list)]
    if ended.code is None:
        return found, f"stopped after {seconds} s; use a simpler pattern or a smaller folder"
    if not rows[-1]:
        return found, "too many files to list them all; name a smaller folder"
    return found, f"stopped at {MOST_FINDINGS}" * (len(found) == MOST_FINDINGS)


def listed(found: Sequence[Finding], gap: str, room: int) -> ToolResult:
    lines = [printable(f"{at.path}:{at.line}:{at.text}" if at.line else at.path) for at in found]
    ends = accumulate(len(line) + 1 for line in lines[:_MOST_SHOWN])
    shown = lines[: sum(end <= room - _NOTES_CHARS for end in ends)]
    cut = f"{len(shown)} of {len(lines)} shown; narrow the search" * (len(shown) < len(lines))
    notes = [f"[{note}]" for note in (gap, cut) if note]
    return ToolResult("\n".join(shown + notes) or "No matches.", cut=bool(notes))
