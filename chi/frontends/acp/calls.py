"""A tool call as an editor shows it: a title, places to follow, and its output or its diff."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path

from chi.client.view.items import Call
from chi.client.view.outputs import output_lines
from chi.core.markdown import fenced
from chi.frontends.jsonrpc import Json

_STATUSES = {"running": "in_progress", "ok": "completed"}
# This matches the markers of lines, or the end of a line, that a diff has left out.
_CUT = r"(?m)^\[\d+ more lines\]$| \[\d+ more characters\]$"
_SHOWN_CHARS = 20_000


def describe_call(call: Call, cwd: Path) -> Json:
    files = [os.path.normpath(cwd / os.path.expanduser(path)) for path in call.paths]
    hunk = re.search(r"(?m)^@@ \S+ \+(\d+)", call.diff or "")
    arguments = call.arguments if isinstance(call.arguments, Mapping) else {}
    line = int(hunk[1]) if hunk else arguments.get("start_line")
    place = {"line": line} if type(line) is int and line > 0 else {}
    return {
        "toolCallId": call.id,
        "title": call.label if call.kind == "execute" else f"{call.name} {call.label}".strip(),
        "kind": call.kind,
        "status": "failed" if call.failed else _STATUSES.get(call.status, "failed"),
        "locations": [{"path": file, **place} for file in files],
        "rawInput": call.arguments,
        "content": diffs(call, call.diff or "", cwd) or output_content(call),
    }


def output_content(call: Call) -> list[Json]:
    lines = output_lines(call) + ([f"exit: {call.exit_code}"] if call.exit_code else [])
    return verbatim("\n".join(lines)[-_SHOWN_CHARS:]) if lines else []


def verbatim(text: str) -> list[Json]:
    return [{"type": "content", "content": {"type": "text", "text": fenced(text)}}]


def diffs(call: Call, unified: str, cwd: Path) -> list[Json]:
    """Return each hunk's old and new text. If the diff was cut, use the call's arguments."""
    hunks = re.split(r"(?m)^@@ .* @@\n", unified)[1:]
    if not (hunks and call.paths):
        return []
    pairs = [(_side(hunk, "-"), _side(hunk, "+")) for hunk in hunks]
    if re.search(_CUT, unified):
        match call.arguments:
            case {"old_text": str(old), "new_text": str(new)}:
                pairs = [(old, new)]
            case {"content": str(new)} if unified.startswith("--- /dev/null\n"):
                pairs = [("", new)]
            case _:
                return verbatim(unified)
    path = os.path.normpath(cwd / os.path.expanduser(call.paths[0]))
    created = unified.startswith("--- /dev/null\n")
    return [
        {"type": "diff", "path": path, "oldText": None if created else old, "newText": new}
        for old, new in pairs
    ]


def _side(hunk: str, mark: str) -> str:
    lines = re.findall(r"(?m)^([-+ ])(.*)(\n\\ No newline.*)?", hunk)
    return "".join(
        text + ("\n" if not last else "") for sign, text, last in lines if sign in (mark, " ")
    )
