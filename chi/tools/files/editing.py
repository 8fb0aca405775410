"""`write` and `edit`: first a plan, which an approval can show, and then the change."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from zlib import crc32

from chi.config.secrets import MASK, mask
from chi.core import paths
from chi.core.errors import StorageError, ToolError, describe
from chi.core.files import locked
from chi.core.text import plural
from chi.core.threads import in_thread
from chi.engine.tool import ToolResult
from chi.memory.changes import file_written
from chi.tools.files.reading import line_range, past_the_end
from chi.workspace.changes import TurnChanges
from chi.workspace.diffs import file_diff
from chi.workspace.disk import locate, not_found, regular_file
from chi.workspace.document import Document, split_lines

if TYPE_CHECKING:
    from chi.runtime import Runtime

MAX_FILE_BYTES = 32 << 20
_LISTED_MATCHES = 10
# All files share this many lock files, so that none has to be cleaned up.
_LOCKS = 64


class Plan(NamedTuple):
    path: Path
    # None for a file that doesn't exist yet.
    before: bytes | None
    after: bytes
    diff: str
    report: str


def plan_write(cwd: Path, path: str, content: str) -> Plan:
    if path.endswith("/"):
        raise ToolError(f"{path} names a folder; give a file's path")
    file = locate(cwd, path)
    before = _writable_content(file, path)
    document = Document.parse(before) if before else None
    after = document.replaced(0, len(document.text), content) if document else content.encode()
    report = f"Written {len(after)} bytes to {path}"
    return Plan(file, before, after, file_diff(path, before, after), report)


def plan_edit(
    cwd: Path,
    path: str,
    new_text: str,
    old_text: str | None = None,
    start_line: int | None = None,
    end_line: int | None = None,
    replace_all: bool = False,
) -> Plan:
    """Given both `old_text` and lines, the lines choose among several matches."""
    file = locate(cwd, path)
    before = _writable_content(file, path)
    if before is None:
        raise not_found(file, path)
    if (document := Document.parse(before)) is None:
        raise ToolError(f"{path} is a binary file, and can't be edited as text")
    text, new_text = document.text, new_text.replace("\r\n", "\n")
    if old_text and replace_all:
        span = (
            (0, len(text)) if start_line is None else _line_span(text, path, start_line, end_line)
        )
        after, count = _replace_all(document, old_text.replace("\r\n", "\n"), new_text, span, path)
        report = f"Edited {path}: replaced {plural(count, 'occurrence')}"
        return Plan(file, before, after, file_diff(path, before, after), report)
    if old_text:
        start, stop = _unique_span(text, old_text.replace("\r\n", "\n"), path, start_line, end_line)
    elif start_line is not None:
        start, stop = _line_span(text, path, start_line, end_line)
        if new_text and not new_text.endswith("\n") and text[start:stop].endswith("\n"):
            new_text += "\n"
    else:
        raise ToolError("give old_text, or start_line and end_line, to say what to replace")
    after = document.replaced(start, stop, new_text)
    first, last = _line_at(text, start), _line_at(text, max(stop - 1, start))
    where = f"line {first}" if first == last else f"lines {first}-{last}"
    report = f"Edited {path}: replaced {where} with {plural(len(split_lines(new_text)), 'line')}"
    if after == before:
        report += " of the same text, so nothing changed"
    return Plan(file, before, after, file_diff(path, before, after), report)


async def carry_out(runtime: Runtime, make_plan: Callable[[], Plan]) -> ToolResult:
    """Sessions that share a file, as delegates do, take turns, so that neither's edit is lost."""
    plan = await in_thread(make_plan)
    # Nothing is awaited from here on, so no cancel can come between the change and its result.
    with locked(paths.state_dir() / "locks" / f"edit-{crc32(os.fsencode(plan.path)) % _LOCKS}"):
        if _writable_content(plan.path, str(plan.path)) != plan.before:
            plan = make_plan()
        _apply(runtime, plan)
    return ToolResult(plan.report + file_written(plan.path, runtime.config), diff=plan.diff or None)


def _apply(runtime: Runtime, plan: Plan) -> None:
    before = (plan.before or b"").decode(errors="replace")
    if (
        plan.after.count(MASK.encode()) > before.count(MASK)
        and mask(before, runtime.config) != before
    ):
        raise ToolError(
            f"{MASK} stands for a key in this file, which this would overwrite. "
            "Use edit on the text around it"
        )
    if plan.after != plan.before:
        try:
            TurnChanges.of_last_turn(runtime.session).write(plan.path, plan.before, plan.after)
        except StorageError as error:
            raise ToolError(f"{error}; nothing was changed") from error


def _writable_content(file: Path, name: str) -> bytes | None:
    if (status := regular_file(file, name)) is None:
        return None
    # Replacing a file needs no right to write to it, so that is checked here.
    if not os.access(file, os.W_OK):
        raise ToolError(f"{name} is read-only (permission denied)")
    if status.st_size > MAX_FILE_BYTES:
        raise ToolError(f"{name} is over {MAX_FILE_BYTES >> 20} MiB; change it with a command")
    try:
        return file.read_bytes()
    except OSError as error:
        raise ToolError(f"could not read {name}: {describe(error)}") from error


def _line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def _line_span(text: str, name: str, start: int | None, end: int | None) -> tuple[int, int]:
    start, end = line_range(start, end)
    lines = split_lines(text)
    if start > max(len(lines), 1):
        raise past_the_end(name, start, len(lines))
    offset = sum(map(len, lines[: start - 1]))
    return offset, offset + sum(map(len, lines[start - 1 : end or start]))


def _unique_span(
    text: str, old: str, name: str, start_line: int | None, end_line: int | None
) -> tuple[int, int]:
    matches = _matches(text, old, 0, len(text))
    if not matches:
        raise _missed(text, old, name)
    if len(matches) > 1 and start_line is not None:
        matches = _matches(text, old, *_line_span(text, name, start_line, end_line)) or matches
    if len(matches) > 1:
        lines = ", ".join(str(_line_at(text, offset)) for offset in matches[:_LISTED_MATCHES])
        lines += ", …" * (len(matches) > _LISTED_MATCHES)
        raise ToolError(
            f"old text occurs more than once in {name} (lines {lines}); "
            "set replace_all, or add the lines around it to make it unique"
        )
    return matches[0], matches[0] + len(old)


def _replace_all(
    document: Document, old: str, new: str, span: tuple[int, int], name: str
) -> tuple[bytes, int]:
    text = document.text
    if not (count := text.count(old, *span)):
        raise _missed(text[slice(*span)], old, name)
    start, stop = text.find(old, *span), text.rfind(old, *span) + len(old)
    return document.replaced(start, stop, text[start:stop].replace(old, new)), count


def _missed(text: str, old: str, name: str) -> ToolError:
    from chi.tools.files.near_miss import explain_miss

    bare = re.sub(r"(?m)^\d+\t", "", old)
    is_numbered = bare != old and bare in text
    why = "Leave out the line numbers that read shows." if is_numbered else explain_miss(text, old)
    return ToolError(f"old text not found in {name}\n{why}")


def _matches(text: str, old: str, start: int, stop: int) -> list[int]:
    """The first few offsets, from `start` up to `stop`, at which `old` begins."""
    offsets: list[int] = []
    while len(offsets) <= _LISTED_MATCHES and 0 <= (found := text.find(old, start)) < stop:
        offsets.append(found)
        start = found + 1
    return offsets
