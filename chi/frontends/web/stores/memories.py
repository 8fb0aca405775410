"""The memories that a folder's sessions see, to read and to edit."""

from __future__ import annotations

from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any

from chi.config.load import load_config
from chi.core.errors import ChiError
from chi.memory import catalog, changes
from chi.memory.library import Library

Json = dict[str, Any]


class ChangedError(ChiError):
    """The memory is not the one that the edit began from."""


def listed(cwd: Path, mutes: Sequence[str] = ()) -> Json:
    library = Library(cwd, mutes)
    rows = [
        catalog.facts(library, memory) | {"muted": library.is_muted(memory)}
        for memory in library.memories
    ]
    return {"memories": rows, "problems": library.problems}


def read(cwd: Path, scope: str, name: str) -> Json:
    library = Library(cwd)
    memory = library.require(name, scope)
    text = memory.text()
    return catalog.facts(library, memory) | {"text": text, "version": _version(text)}


def save(cwd: Path, scope: str, name: str, text: str, description: str, version: str) -> Json:
    """`version` is what `read` gave; empty for a new memory."""
    library = Library(cwd)
    memory = library.find(name, scope)
    if memory and version != _version(memory.text()):
        what = "has changed since you opened it" if version else "exists already"
        raise ChangedError(f"'{name}' {what}; copy your text, and open it from the list")
    changes.save(library.scope(scope), name, text, description, load_config())
    return read(cwd, scope, name)


def remove(cwd: Path, scope: str, name: str) -> str:
    return changes.remove(Library(cwd).scope(scope), name)


def _version(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()[:16]
