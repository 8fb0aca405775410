"""Finding memories by what they say. They are few, so each search indexes them afresh."""

from __future__ import annotations

from dataclasses import dataclass

from chi.core.errors import StorageError, UsageError
from chi.core.text import one_line, well_formed
from chi.memory.front_matter import split_front_matter
from chi.memory.library import MemoryLibrary
from chi.memory.scopes import Memory
from chi.workspace.search.terms import best_line
from chi.workspace.search.texts import rank_texts

_EXCERPT_CHARS = 160


@dataclass(frozen=True)
class MemoryHit:
    memory: Memory
    excerpt: str

    def __str__(self) -> str:
        return f"{self.memory.name} ({self.memory.scope}): {self.excerpt}"


def search(library: MemoryLibrary, query: str, scope: str | None = None) -> list[MemoryHit]:
    """Search memories, best first.

    It looks for all the words, failing that for the exact text, and failing that for any word.
    """
    query = one_line(well_formed(query))
    if not query:
        raise UsageError("give some words to search for")
    scope = library.scope(scope).name if scope else None
    memories, titles, texts = [], [], []
    for memory in library.memories:
        if scope in (None, memory.scope) and not library.is_muted(memory):
            try:
                text = split_front_matter(memory.text())[1] if memory.skill else memory.text()
                text = library.with_overlay(memory, text)
            except StorageError as error:
                library.problems.append(f"not searched: {error}")
                continue
            memories.append(memory)
            titles.append(f"{memory.name} {library.entry(memory).description}")
            texts.append(text)

    # Matching the exact text finds symbols and parts of words, which the ranked search can't.
    typed = query.lower()
    found = (
        rank_texts(query, texts, titles, every_word=True)
        or [at for at, text in enumerate(texts) if typed in f"{titles[at]} {text}".lower()]
        or rank_texts(query, texts, titles)
    )
    return [MemoryHit(memories[at], _excerpt(texts[at], query)) for at in found]


def _excerpt(text: str, query: str) -> str:
    line, column = best_line(text, query)
    below = text.split("\n", line)[-1]
    start = column - _EXCERPT_CHARS // 4 if column > _EXCERPT_CHARS // 2 else 0
    return one_line(below[start : start + 2 * _EXCERPT_CHARS], _EXCERPT_CHARS)
