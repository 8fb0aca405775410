"""What makes a memory a model note."""

from __future__ import annotations

from chi.config.match import ModelMatch
from chi.core.errors import StorageError
from chi.core.text import one_line
from chi.memory.scopes import Memory

_MAX_LINE_CHARS = 16384


def note_problem(name: str, text: str) -> str | None:
    """Say why this text isn't a valid model note, and how to fix it. Return None if it is valid."""
    if "." in name:
        return "dotted name: a dot marks an overlay of an existing note; use '-' instead"
    line = text.partition("\n")[0]
    if len(line) > _MAX_LINE_CHARS:
        return f"bad first line: over {_MAX_LINE_CHARS} characters; list only model globs in it"
    if ModelMatch.from_first_line(line) is None:
        fix = "start it with a line like 'models: qwen*|small'"
        return f"bad first line {one_line(line, 40)!r}; {fix}"
    return None


def is_valid_note(memory: Memory) -> bool:
    try:
        return memory.is_note and note_problem(memory.name, memory.text()) is None
    except StorageError:
        return False
