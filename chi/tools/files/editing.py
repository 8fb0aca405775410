"""Working out what a `write` or an `edit` would do, so that an approval can show it first."""

from __future__ import annotations

import os
import re
import stat
from pathlib import Path
from typing import NamedTuple

from chi.core.errors import ToolError, describe
from chi.core.text import plural
from chi.tools.files.notebooks import Notebook, is_notebook
from chi.tools.files.reading import MAX_EDITED_BYTES, line_range, past_the_end
from chi.tools.files.seen import LineRange
from chi.workspace.diffs import file_diff
from chi.workspace.disk import locate, not_found, regular_file
from chi.workspace.document import Document, split_lines

_LISTED_MATCHES = 10
_QUOTED_LINES, _QUOTED_LINE_CHARS = 4, 160
_LINE_NUMBER = re.compile(r"(?m)^\d+\t")


class PlannedEdit(NamedTuple):
    path: Path
    # The path as the model wrote it.
    name: str
    # This is None for a file that doesn't exist yet.
    before: bytes | None
    after: bytes
    report: str
    # The first line that may differ.
    first_line: int = 1
    # True for a `write`, which keeps nothing of the old file.
    replaces_all: bool = False
    # The lines that the call chose by their numbers, without quoting them in full.
    by_number: LineRange | None = None
    # The old text of those lines, to show in the result.
    replaced: str = ""

    @property
    def diff(self) -> str:
        return file_diff(self.name, self.before, self.after)


def plan_write(cwd: Path, path: str, content: str) -> PlannedEdit:
    if path.endswith("/"):
        raise ToolError(f"{path} names a folder; give a file's path")
    file = locate(cwd, path)
    before = writable_content(file, path)
    document = Document.parse(before) if before else None
    if document and _copies_line_numbers(content, document.text):
        raise ToolError("nothing was changed: leave out the line numbers that read shows")
    after = document.replaced(0, len(document.text), content) if document else content.encode()
    report = f"Written {len(after)} bytes to {path}"
    return PlannedEdit(file, path, before, after, report, replaces_all=True)


def plan_edit(
    cwd: Path,
    path: str,
    new_text: str,
    old_text: str | None = None,
    start_line: int | None = None,
    end_line: int | None = None,
    replace_all: bool = False,
) -> PlannedEdit:
    """Plan an edit. If both `old_text` and lines are given, the lines choose among its matches."""
    file = locate(cwd, path)
    before = writable_content(file, path)
    if before is None:
        raise not_found(file, path)
    if (document := Document.parse(before)) is None:
        raise ToolError(f"{path} is a binary file, and can't be edited as text")
    if not old_text and start_line is None:
        raise ToolError("give old_text, or start_line and end_line, to say what to replace")
    unchanged = PlannedEdit(file, path, before, before, "")
    old, new = (old_text or "").replace("\r\n", "\n"), new_text.replace("\r\n", "\n")
    if is_notebook(file.name) and (notebook := Notebook.parse(document.text)):
        if not old:
            raise ToolError(f"{path} is a notebook; give old_text from one cell, not lines")
        if any(old in source for source in notebook.sources) or old not in document.text:
            return _in_cells(unchanged, document, notebook, old, new, replace_all)
    lines = None if start_line is None else (start_line, end_line)
    if old and replace_all:
        return _every_match(unchanged, document, old, new, lines)
    return _one_passage(unchanged, document, old, new, lines)


def _one_passage(
    plan: PlannedEdit, document: Document, old: str, new: str, lines: tuple[int, int | None] | None
) -> PlannedEdit:
    text = document.text
    if old:
        start, stop = _unique_span(text, old, plan.name, lines)
    else:
        assert lines
        start, stop = _line_span(text, plan.name, *lines)
        if _copies_line_numbers(new, text):
            raise ToolError("nothing was changed: leave out the line numbers that read shows")
        if new and not new.endswith("\n") and text[start:stop].endswith("\n"):
            new += "\n"
    after = document.replaced(start, stop, new)
    first, last = _lines_of(text, start, stop)
    where = f"line {first}" if first == last else f"lines {first}-{last}"
    report = f"Edited {plan.name}: replaced {where} with {plural(len(split_lines(new)), 'line')}"
    if after == plan.before:
        report += " of the same text, so nothing changed"
    is_by_number = not old or len(_matches(text, old, 0, len(text))) > 1
    return plan._replace(
        after=after,
        report=report,
        first_line=first,
        by_number=(first, last) if is_by_number else None,
        replaced="" if old else _quoted(text[start:stop], first),
    )


def _every_match(
    plan: PlannedEdit, document: Document, old: str, new: str, lines: tuple[int, int | None] | None
) -> PlannedEdit:
    text = document.text
    span = _line_span(text, plan.name, *lines) if lines else (0, len(text))
    if not (count := text.count(old, *span)):
        raise _missed(text[slice(*span)], old, plan.name)
    start, stop = text.find(old, *span), text.rfind(old, *span) + len(old)
    return plan._replace(
        after=document.replaced(start, stop, text[start:stop].replace(old, new)),
        report=f"Edited {plan.name}: replaced {plural(count, 'occurrence')}",
        first_line=_line_at(text, start),
        by_number=_lines_of(text, start, stop) if lines else None,
    )


def _in_cells(
    plan: PlannedEdit, document: Document, notebook: Notebook, old: str, new: str, replace_all: bool
) -> PlannedEdit:
    """Edit a notebook. `old` is matched against the cells as `read` shows them, not the JSON."""
    counts = [source.count(old) for source in notebook.sources]
    cells = ", ".join(str(number) for number, count in enumerate(counts, 1) if count)
    if not cells:
        raise _missed("\n".join(notebook.sources), old, plan.name)
    if sum(counts) > 1 and not replace_all:
        raise ToolError(
            f"old text occurs more than once in {plan.name} (cell {cells}); "
            "set replace_all, or add the lines around it to make it unique"
        )
    text = notebook.with_sources([source.replace(old, new) for source in notebook.sources])
    report = f"Edited {plan.name}: replaced {plural(sum(counts), 'occurrence')} in cell {cells}"
    return plan._replace(after=document.replaced(0, len(document.text), text), report=report)


def writable_content(file: Path, name: str) -> bytes | None:
    """Read a file that is about to be changed. Return None if it doesn't exist yet."""
    if (status := regular_file(file, name)) is None:
        return None
    # Check the mode too: renaming over a file needs no right to write to it, and root always has
    # that.
    if not (os.access(file, os.W_OK) and stat.S_IMODE(status.st_mode) & 0o222):
        raise ToolError(f"{name} is read-only (permission denied)")
    if status.st_size > MAX_EDITED_BYTES:
        raise ToolError(f"{name} is over {MAX_EDITED_BYTES >> 20} MiB; change it with a command")
    try:
        return file.read_bytes()
    except OSError as error:
        raise ToolError(f"could not read {name}: {describe(error)}") from error


def _copies_line_numbers(new: str, old: str) -> bool:
    """Whether `new` is lines of `old` with the numbers that `read` put before them."""
    lines = split_lines(new)
    if not lines or not all(map(_LINE_NUMBER.match, lines)) or _LINE_NUMBER.search(old):
        return False
    known = set(filter(None, old.split("\n")))
    return any(line.partition("\t")[2].removesuffix("\n") in known for line in lines)


def _quoted(old: str, first_line: int) -> str:
    lines = [
        f"{number}\t{line.rstrip()[:_QUOTED_LINE_CHARS]}"
        for number, line in enumerate(split_lines(old), first_line)
    ]
    if len(lines) > _QUOTED_LINES:
        lines[_QUOTED_LINES - 2 : -1] = ["…"]
    return "\n".join(["It was:", *lines]) if lines else ""


def _lines_of(text: str, start: int, stop: int) -> LineRange:
    return _line_at(text, start), _line_at(text, max(stop - 1, start))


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
    text: str, old: str, name: str, lines: tuple[int, int | None] | None
) -> tuple[int, int]:
    matches = _matches(text, old, 0, len(text))
    if not matches:
        raise _missed(text, old, name)
    if len(matches) > 1 and lines:
        matches = _matches(text, old, *_line_span(text, name, *lines)) or matches
    if len(matches) > 1:
        listed = ", ".join(str(_line_at(text, offset)) for offset in matches[:_LISTED_MATCHES])
        if len(matches) > _LISTED_MATCHES:
            listed += ", …"
        raise ToolError(
            f"old text occurs more than once in {name} (lines {listed}); "
            "set replace_all, or add the lines around it to make it unique"
        )
    return matches[0], matches[0] + len(old)


def _missed(text: str, old: str, name: str) -> ToolError:
    from chi.tools.files.near_miss import explain_miss

    bare = _LINE_NUMBER.sub("", old)
    is_numbered = bare != old and bare in text
    why = "Leave out the line numbers that read shows." if is_numbered else explain_miss(text, old)
    return ToolError(f"old text not found in {name}\n{why}")


def _matches(text: str, old: str, start: int, stop: int) -> list[int]:
    """Return the first few offsets, from `start` up to `stop`, at which `old` begins."""
    offsets: list[int] = []
    while len(offsets) <= _LISTED_MATCHES and 0 <= (found := text.find(old, start)) < stop:
        offsets.append(found)
        start = found + 1
    return offsets
