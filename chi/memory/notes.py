"""Model notes: which of them reach a model, and why the others don't."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from chi.config.match import ModelMatch, ModelTraits
from chi.core.errors import StorageError
from chi.core.text import one_line
from chi.memory.library import MemoryLibrary
from chi.memory.note_format import note_problem
from chi.memory.scopes import NOTE_PREFIX, Memory

NOTE_WARN_CHARS = 1500
NOTES_WARN_CHARS = 3000
_COST = "sent with every request, where long guidance takes context and is followed less well"


@dataclass(frozen=True)
class ModelNote:
    memory: Memory
    state: Literal["loaded", "no match", "muted", "empty", "invalid", "not needed"]
    why: str
    # The text that goes in the prompt, with its overlay.
    text: str = ""

    @property
    def title(self) -> str:
        return self.memory.name.removeprefix(NOTE_PREFIX)


def judge_notes(
    library: MemoryLibrary, model: ModelTraits, *, no_shipped: str = ""
) -> list[ModelNote]:
    """Decide for each note whether it applies: system notes first, then the project's, by name.

    If `no_shipped` is given, the notes that come with chi are left out, with that as the reason.
    """
    return [
        _judge(memory, library, model, no_shipped)
        for index in reversed(library.indexes.values())
        for memory in sorted(index.contents.memories.values(), key=lambda each: each.path.name)
        if memory.is_note
    ]


def note_warnings(notes: Sequence[ModelNote]) -> Iterator[str]:
    for note in notes:
        if note.state == "invalid":
            yield f"model note {note.memory.path} skipped: {note.why}"
        elif len(note.text) > NOTE_WARN_CHARS:
            yield (
                f"model note {note.memory.name} ({note.memory.scope} scope) is {len(note.text)} "
                f"characters, over {NOTE_WARN_CHARS}. It is {_COST}; shorten it"
            )
    total = sum(len(note.text) for note in notes)
    if total > NOTES_WARN_CHARS:
        sizes = ", ".join(
            f"{note.memory.name} ({note.memory.scope} scope, {len(note.text)})"
            for note in notes
            if note.text
        )
        yield (
            f"model notes are {total} characters together, over {NOTES_WARN_CHARS}: {sizes}. "
            f"They are {_COST}; shorten or mute some"
        )


def _judge(
    memory: Memory, library: MemoryLibrary, model: ModelTraits, no_shipped: str
) -> ModelNote:
    if memory.name in library.muted:
        return ModelNote(memory, "muted", "muted for this session")
    try:
        text = memory.text()
    except StorageError as error:
        return ModelNote(memory, "invalid", str(error).removeprefix(str(memory.path)).lstrip(", "))
    if problem := note_problem(memory.name, text):
        return ModelNote(memory, "invalid", problem)
    match = ModelMatch.from_first_line(text)
    assert match
    entry = match.matching_entry(model)
    if entry is None and (meant := _as_meant(match)).matching_entry(model):
        how = "entries are bare model ids, without quotes or hosts, and `|` parts them"
        return ModelNote(memory, "invalid", f"{how}; write 'models: {one_line(str(meant), 200)}'")
    if entry is None:
        return ModelNote(
            memory, "no match", f"'models: {one_line(str(match), 80)}' has no match for {model.id}"
        )
    body = text.partition("\n")[2].strip()
    if not body:
        return ModelNote(memory, "empty", "nothing follows its first line")
    if memory.shipped and no_shipped:
        return ModelNote(memory, "not needed", no_shipped)
    overlay = library.overlay(memory)
    why = f"matched '{entry}'" + (f", with overlay {overlay.path.name}" if overlay else "")
    return ModelNote(memory, "loaded", why, library.with_overlay(memory, body))


def _as_meant(match: ModelMatch) -> ModelMatch:
    """Reread a `models:` line as its author may have meant it: as YAML, or with host prefixes."""
    line = re.sub(r"^\[(.*)\]$", r"\1", str(match).partition(" #")[0].strip())
    words = (word.strip("'\"") for word in re.findall(r"(?:\{[^{}]*\}|[^|,;\s])+", line))
    # Strip the host from `box:qwen*`, but not the name from a tagged id such as `qwen3:8b`.
    return ModelMatch(tuple(re.sub(r"^[\w.-]+:(?!latest|[eq]?\d|\*$)", "", word) for word in words))
