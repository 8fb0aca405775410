"""Unified diffs of files, for people."""

from __future__ import annotations

import re
from collections import Counter
from difflib import unified_diff
from itertools import pairwise

from chi.core.diff_counts import CUT_NOTE, cut_note
from chi.workspace.document import Document, split_lines

_CONTEXT = 3
# difflib can take quadratic time, so a larger change is shown as one block, unless most of its
# lines stay as they are.
_COMPARED_LINES, _COMPARED_IF_ALIKE = 3000, 20_000
_MAX_PLACES = 100
_SHOWN_LINES = 2000
_LINE_CHARS = 1000


def file_diff(name: str, before: bytes | None, after: bytes | None) -> str:
    """Return a unified diff, or "" if nothing differs. None stands for a missing file."""
    documents = Document.parse(before or b""), Document.parse(after or b"")
    old, new = ("/dev/null" if content is None else name for content in (before, after))
    header = f"--- {old}\n+++ {new}\n"
    if documents[0] is None or documents[1] is None:
        return f"{header}(binary content: {len(before or b'')} bytes become {len(after or b'')})\n"
    lines = _hunks(split_lines(documents[0].text), split_lines(documents[1].text))
    if not lines:
        return "" if before == after else f"{header}(no text changes)\n"
    shown = [_ended(line) for line in lines[:_SHOWN_LINES]]
    if len(lines) > _SHOWN_LINES:
        shown.append(cut_note(lines[_SHOWN_LINES:]))
    return header + "".join(shown)


def is_whole(diff: str) -> bool:
    """Whether a result of `file_diff` shows all that changes."""
    return not re.search(rf"(?m){CUT_NOTE}|\[\d+ more characters\]$|^\(binary content: ", diff)


def _hunks(old: list[str], new: list[str]) -> list[str]:
    skipped = max(_shared_start(old, new) - _CONTEXT, 0)
    old, new = old[skipped:], new[skipped:]
    unchanged_end = max(_shared_start(old[::-1], new[::-1]) - 2 * _CONTEXT, 0)
    old, new = old[: len(old) - unchanged_end], new[: len(new) - unchanged_end]
    if min(len(old), len(new)) > _COMPARED_LINES and not _are_alike(old, new):
        header = f"@@ -{skipped + 1},{len(old)} +{skipped + 1},{len(new)} @@\n"
        return [header, *("-" + line for line in old), *("+" + line for line in new)]

    def renumbered(header: str) -> str:
        return re.sub(r"(?<=[-+])\d+", lambda number: str(int(number[0]) + skipped), header)

    lines = list(unified_diff(old, new, n=_CONTEXT))[2:]
    return [renumbered(line) if line.startswith("@@") else line for line in lines]


def _are_alike(old: list[str], new: list[str]) -> bool:
    """Whether two texts differ in few places, counted by their new pairs of adjacent lines."""
    if max(len(old), len(new)) > _COMPARED_IF_ALIKE:
        return False
    return (Counter(pairwise(new)) - Counter(pairwise(old))).total() <= _MAX_PLACES


def _shared_start(old: list[str], new: list[str]) -> int:
    differing = (at for at, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1])
    return next(differing, min(len(old), len(new)))


def _ended(line: str) -> str:
    if len(line) > _LINE_CHARS:
        return f"{line[:_LINE_CHARS]} [{len(line) - _LINE_CHARS} more characters]\n"
    return line if line.endswith("\n") else line + "\n\\ No newline at end of file\n"
