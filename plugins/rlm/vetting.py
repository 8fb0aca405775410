"""Rejects a submitted answer that is a placeholder or has a false citation."""

from __future__ import annotations

import re
from collections.abc import Mapping
from itertools import islice

from chi.plugin.helpers import in_thread, one_line

from .context.packs import ContextVersion, PackedFile
from .sandbox.cell import Cell

_PLACEHOLDER = (
    r"(?i)\W*(?:(?:the|your|my) )?(?:(?:whole|final|full) )?answer(?: (?:goes )?here)?\W*"
    r"|\s*(?:\.\.\.|…)\s*"
)
_CITATION = r"""(?<![\w./-])([\w./-]+):(\d{1,9})\b(?::? +(?:"([^\n]+?)"(?!\w)|“([^”\n]+)”))?"""
_MAX_CHECKED = 200
# A quotation may begin this many lines from where it is said to, and run on for this many.
_SLACK, _QUOTED_LINES = 2, 10


async def vetted(cell: Cell, instructions: str, context: ContextVersion) -> Cell:
    """Return the cell, or a failed copy that says why its answer is refused."""
    if not cell.answer:
        return cell
    problem = await in_thread(lambda: _objection(cell.answer, instructions, context.entries))
    if not problem:
        return cell
    stderr = f"{cell.stderr}\nThe answer is refused: {problem}."
    return cell._replace(answer="", ready=False, raised=cell.raised or cell.ready, stderr=stderr)


def _objection(answer: str, instructions: str, entries: Mapping[str, PackedFile]) -> str:
    examples = re.findall(r'"([^"\n]*)"', instructions.lower())
    said = answer.strip().lower()
    if re.fullmatch(_PLACEHOLDER, answer) or (said in examples and said.count(" ") > 1):
        return "it is a placeholder, or copied from an example"
    for path, line, plain, curly in re.findall(_CITATION, answer)[:_MAX_CHECKED]:
        quote = one_line(plain or curly)
        if path not in entries:
            if quote and re.search(r"[^\W\d]\.\w+$", path):
                return f"it cites {path}, which is not in the context"
        elif (near := _lines_near(entries[path], int(line))) is None:
            return f"{path} has no line {line}"
        elif not all(piece.strip() in near for piece in re.split(r"\.\.\.|…", quote)):
            return f'{path}:{line} does not say "{quote}"'
    return ""


def _lines_near(entry: PackedFile, line: int) -> str | None:
    first = max(1, line - _SLACK)
    near = list(islice(entry.lines(), first - 1, line + _QUOTED_LINES))
    return one_line(" ".join(near)) if first <= line < first + len(near) else None
