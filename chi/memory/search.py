"""Finding memories by what they say. They are few, so each search indexes them afresh."""

from __future__ import annotations

import re
import sqlite3
from contextlib import closing
from dataclasses import dataclass

from chi.core.errors import StorageError, UsageError
from chi.core.text import one_line, well_formed
from chi.memory.front_matter import split_front_matter
from chi.memory.library import Library
from chi.memory.scopes import Memory

_MAX_WORDS = 64
_EXCERPT_CHARS = 160


@dataclass(frozen=True)
class Hit:
    memory: Memory
    excerpt: str

    def __str__(self) -> str:
        return f"{self.memory.name} ({self.memory.scope}): {self.excerpt}"


def search(library: Library, query: str, scope: str | None = None) -> list[Hit]:
    """Best first: memories with every word, else with the text as typed, else with any word."""
    query = one_line(well_formed(query))
    if not query:
        raise UsageError("give some words to search for")
    scope = library.scope(scope).name if scope else None
    memories, rows = [], []
    for memory in library.memories:
        if scope in (None, memory.scope) and not library.is_muted(memory):
            try:
                text = split_front_matter(memory.text())[1] if memory.skill else memory.text()
                text = library.with_overlay(memory, text)
            except StorageError as error:
                library.problems.append(f"not searched: {error}")
                continue
            memories.append(memory)
            rows.append((well_formed(memory.name), library.entry(memory).description, text))

    # Quoted, so that nothing typed acts as query syntax.
    words = [f'"{word}"*' for word in re.findall(r"\w+", query)[:_MAX_WORDS]]
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(
            "CREATE VIRTUAL TABLE memories USING fts5(name, description, text, tokenize=porter)"
        )
        database.executemany("INSERT INTO memories VALUES (?, ?, ?)", rows)
        found = (
            _ranked(database, " AND ".join(words))
            or _literal(rows, query)
            or _ranked(database, " OR ".join(words))
        )
    return [Hit(memories[row], one_line(excerpt, _EXCERPT_CHARS)) for row, excerpt in found]


def _ranked(database: sqlite3.Connection, expression: str) -> list[tuple[int, str]]:
    if not expression:
        return []
    return database.execute(
        "SELECT rowid - 1, snippet(memories, 2, '', '', '…', 16) FROM memories "
        "WHERE memories MATCH ? ORDER BY bm25(memories, 5, 3, 1)",
        (expression,),
    ).fetchall()


def _literal(rows: list[tuple[str, str, str]], query: str) -> list[tuple[int, str]]:
    """For symbols, parts of words, and scripts written without spaces."""
    pattern = re.compile(re.escape(query), re.IGNORECASE)
    return [
        (row, found.string[max(0, found.start() - 40) : found.end() + _EXCERPT_CHARS])
        for row, fields in enumerate(rows)
        if (found := pattern.search(" ".join(reversed(fields))))
    ]
