"""The memories that a folder's sessions see, to read and to edit."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from chi.config.hosts import resolve_stored
from chi.config.load import load_config
from chi.config.match import ModelTraits
from chi.core.errors import ChiError, UsageError
from chi.memory import catalog, changes
from chi.memory.library import MemoryLibrary
from chi.memory.notes import ModelNote, judge_notes
from chi.memory.scopes import INDEX, checked_name

Json = dict[str, Any]


class ChangedError(ChiError):
    """The memory changed after the edit began."""


def listed(cwd: Path, mutes: Sequence[str] = (), model: str | None = None) -> Json:
    """List the memories. With a `model`, each model note says whether it applies, and why."""
    library = MemoryLibrary(cwd, mutes)
    notes = {note.memory: {"state": note.state, "why": note.why} for note in _notes(library, model)}
    rows = [
        catalog.facts(library, memory)
        | {"muted": library.is_muted(memory), "note": notes.get(memory)}
        for memory in library.memories
    ]
    return {"memories": rows, "problems": library.problems}


def _notes(library: MemoryLibrary, model: str | None) -> list[ModelNote]:
    if model is not None:
        with suppress(ChiError):  # A missing host is reported when a turn needs it.
            config = load_config()
            return judge_notes(library, ModelTraits.of(resolve_stored(config, model).id, config))
    return []


def read(cwd: Path, scope: str, name: str) -> Json:
    library = MemoryLibrary(cwd)
    memory = library.require(name, scope)
    text = memory.text()
    return catalog.facts(library, memory) | {"text": text, "version": _version(text)}


def save(cwd: Path, scope: str, name: str, text: str, description: str, version: str) -> Json:
    """Save a memory. `version` is the one that `read` returned, or empty for a new memory."""
    if checked_name(name).lower() == INDEX:
        raise UsageError(f"'{name}' is the list of all memories; choose another name")
    library = MemoryLibrary(cwd)
    memory = library.find(name, scope)
    if memory and version != _version(memory.text()):
        what = "has changed since you opened it" if version else "exists already"
        raise ChangedError(f"'{name}' {what}; copy your text, and open it from the list")
    changes.save(library.scope(scope), name, text, description, load_config())
    if memory and not description.strip() and read(cwd, scope, name)["description"]:
        changes.describe(library.scope(scope), name, "", load_config())
    return read(cwd, scope, name)


def remove(cwd: Path, scope: str, name: str) -> str:
    return changes.remove(MemoryLibrary(cwd).scope(scope), name)


def _version(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()[:16]
