"""The input as guided mode searches it: how rare a word is there, and the passages that have it."""

from __future__ import annotations

import math
from collections.abc import Mapping

from ..context.index import View, Window
from ..context.packs import Entry
from .passages import Passage, passages_of
from .tables import Tables
from .words import Word, phrase_of

# A window is about this large, which is near enough for weighing words.
_WINDOW_BYTES = 1500


class Texts:
    """Blocking, and good for as long as its view is."""

    def __init__(self, view: View, entries: Mapping[str, Entry]) -> None:
        self.entries, self.best = entries, view.best
        self._view = view
        self._windows = sum(entry.size for entry in entries.values()) // _WINDOW_BYTES + 1
        self._counts: dict[str, int] = {}
        self._tables: dict[str, Tables] = {}
        self._passages: dict[tuple[str, int], list[Passage]] = {}

    def passages(self, window: Window) -> list[Passage]:
        if (key := (window.path, window.start)) not in self._passages:
            tables = self._tables.setdefault(key[0], Tables(key[0], self.entries[key[0]]))
            self._passages[key] = passages_of(window, tables.labelled)
        return self._passages[key]

    def count(self, *words: Word) -> int:
        """How many windows have these words in a row."""
        if (phrase := phrase_of(*words)) not in self._counts:
            self._counts[phrase] = self._view.count(phrase)
        return self._counts[phrase]

    def meet(self, one: Word, other: Word) -> bool:
        return self._view.count(f"NEAR({phrase_of(one)} {phrase_of(other)}, 5)") > 0

    def weight(self, word: Word) -> float:
        return 1 + math.log(1 + self._windows / (self.count(word) + 3))

    def is_all_but_unique(self, word: Word) -> bool:
        """Then it may be a name, though it is in lower case."""
        return self.count(word) <= 5

    def is_rare(self, *words: Word) -> bool:
        return self.count(*words) <= 8 + self._windows // 1000

    def is_distinctive(self, *words: Word) -> bool:
        """Not rare, perhaps, as a book's hero isn't; but no word of every page."""
        return self.count(*words) <= (30 + self._windows // 300) * len(words) ** 3

    def is_name(self, word: Word) -> bool:
        """Any word has a capital at the start of a sentence, so there it must also be rare."""
        return word.is_name or (word.text.istitle() and self.is_rare(word))
