"""Formatting lists of memories for a person to read."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from chi.core.text import one_line
from chi.memory.library import MemoryLibrary
from chi.memory.scopes import Memory


def facts(library: MemoryLibrary, memory: Memory) -> dict[str, Any]:
    index = library.indexes[memory.scope]
    owner = index.owners.get(memory.name)
    return {
        "name": memory.name,
        "scope": memory.scope,
        "kind": "skill folder" if memory.skill else "model note" if memory.is_note else "memory",
        "from": "chi" if memory.shipped else owner.name if owner else None,
        "bytes": memory.size,
        "description": library.entry(memory).description,
        "overlays": list(index.contents.overlays.get(memory.name, ())),
        "path": str(memory.path),
    }


def row(library: MemoryLibrary, memory: Memory, *columns: str) -> list[str]:
    """Return a memory's cells: name, scope, size, `columns`, and its description with any marks."""
    about = facts(library, memory)
    marks = [
        "skill folder" if memory.skill else "",
        f"from {about['from']}" if about["from"] else "",
        f"overlays: {', '.join(about['overlays'])}" if about["overlays"] else "",
    ]
    words = [one_line(about["description"], 200), *(f"[{mark}]" for mark in marks if mark)]
    return [memory.name, memory.scope, f"{memory.size} B", *columns, " ".join(words).strip()]


def aligned(rows: Iterable[Sequence[str]]) -> str:
    """Lay out rows as columns, with two spaces between them."""
    rows = list(rows)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, cells, widths)).rstrip() for cells in rows)
