"""A sentence as the words that can be searched for."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from ..context.terms import stems, terms
from . import english

Stems = tuple[str, ...]
_WORD = r"\w+(?:(?:[-./:@]|(?<=\d),(?=\d{3}\b))\w+)*"
_QUOTATION = r"""(?<!\w)(?:"[^"\n]+"|“[^”\n]+”|`[^`\n]+`|'[^'\n]+'(?!\w))"""
_QUOTES = "\"“”`'"


class Word(NamedTuple):
    """As it was written. `retry_delay` and a quotation are one word of several stems."""

    text: str
    stems: Stems
    # Its place in the sentence, function words included.
    place: int
    # Quoted, capitalized, or spelled like an identifier.
    is_name: bool

    @property
    def is_number(self) -> bool:
        return bool(re.fullmatch(r"[\d.,]+", self.text))


def phrase_of(*words: Word) -> str:
    return f'"{" ".join(term for word in words for term in terms(word.text))}"'


def words_of(sentence: str, *, quotations: bool = False) -> list[Word]:
    """Its words, less those that only hold it together."""
    written = re.findall(f"{_QUOTATION}|{_WORD}" if quotations else _WORD, sentence)
    # A script without spaces makes a whole clause look like one word.
    written = [part for word in written for part in _pairs(word)]
    return [
        Word(word.strip(_QUOTES), tuple(stemmed), place, _is_name(word, place))
        for place, (word, stemmed) in enumerate(zip(written, stems(written), strict=True))
        if stemmed and (word.lower() not in english.FUNCTION_WORDS or _is_label(word, place))
    ]


def _pairs(word: str) -> list[str]:
    parts = terms(word)
    if word.isascii() or word[0] in _QUOTES or len(parts) < 3 or "-" in word:
        return [word]
    return [a + b if len(a) == len(b) == 1 else a for a, b in pairwise([*parts, ""])]


def _is_label(word: str, place: int) -> bool:
    """As in "the IT desk" and "block A"."""
    return word[1:].isupper() or (word == "A" and place > 0)


def _is_name(word: str, place: int) -> bool:
    capital = word[0].isupper() and place > 0
    return capital or word[0] in _QUOTES or bool(re.search(r"[\d_./@]|.[A-Z]", word))


def neighbours(words: Iterable[Word]) -> list[tuple[Word, Word]]:
    return [(a, b) for a, b in pairwise(words) if b.place == a.place + 1]
