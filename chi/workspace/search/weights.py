"""How much of a query a text holds, with rare words counting for more."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from chi.workspace.search.terms import Phrase, stems

_TELLING_LETTERS = 6


class QueryWeights:
    """Measures whether a passage matches well, where a BM25 score only says which is best."""

    def __init__(self, passages_with: Mapping[Phrase, int], passages: int) -> None:
        self._phrases = [" ".join(phrase) for phrase in passages_with]
        self._needles = [_needle(found) for found in stems(self._phrases)]
        self._weights = [
            _weight(phrase, count, passages) for phrase, count in passages_with.items()
        ]

    def shares(self, texts: Sequence[str]) -> list[float]:
        """Score each text from 0, for none of the query's words, to 1, for all of them."""
        total = sum(self._weights) or 1
        return [
            sum(weight for weight, held in zip(self._weights, row, strict=True) if held) / total
            for row in self._held(texts)
        ]

    def missing_from(self, text: str) -> list[str]:
        (row,) = self._held([text])
        return [phrase for phrase, held in zip(self._phrases, row, strict=True) if not held]

    def _held(self, texts: Sequence[str]) -> list[list[bool]]:
        joined = (f" {' '.join(found)} " for found in stems(texts))
        return [[needle in text for needle in self._needles] for text in joined]


def _needle(found: list[str]) -> str:
    """Return the substring to look for.

    A long word matches by prefix, as only English is stemmed.
    """
    if len(found) == 1 and len(found[0]) >= _TELLING_LETTERS and found[0].isalpha():
        return found[0][:_TELLING_LETTERS]
    return f" {' '.join(found)} "


def _weight(phrase: Phrase, passages_with: int, passages: int) -> float:
    rarity = math.log(1 + passages / (passages_with + 1))
    # In a script without spaces, a pair of characters found nowhere is usually not a word.
    return rarity * 0.6 if len(phrase) > 1 and not passages_with else rarity
