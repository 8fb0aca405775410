"""The sentences and lines that an answer cites, and whether they support what a model said."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from chi.plugin.helpers import inline_code, one_line
from chi.plugin.search import Passage, is_prose, stems

_QUOTED_CHARS = 600
# A full stop after an initial or a short word such as `Dr` or `St` doesn't end a sentence.
_SENTENCE_END = re.compile(
    r"(?:(?<=\w{3}[.!?])|(?<=[a-z)\]%”\"][a-z)\]%”\"][.!?])|(?<=[)\]%”\"][.!?])|(?<=[.!?][”\")]))\s+(?=[^\Wa-z]|[\"“„(])"
    r"|(?<=[。！？])(?![”）])|\n(?=\s*(?:[-*#|>]|\d))|(?<=[^\w,])\n"
)
_STATEMENT_LINES = 4


class Quote(NamedTuple):
    path: str
    line: int
    text: str

    @property
    def place(self) -> str:
        return verbatim(f"{self.path}:{self.line}")

    @property
    def shown(self) -> str:
        text = one_line(self.text, _QUOTED_CHARS)
        return verbatim(text) if is_prose(self.path) else inline_code(text)


class Finding(NamedTuple):
    text: str
    sources: Sequence[Quote] = ()

    @property
    def written(self) -> str:
        cited = (f"- {source.place}: {source.shown}" for source in self.sources)
        return "\n".join([self.text, "", *cited]).strip()


def verbatim(text: str) -> str:
    """As inline code, if Markdown would otherwise make something else of it."""
    has_markup = re.search(r"[*`<\\~]|\]\(|&\w+;|(?<![^\W_])_|_(?![^\W_])", text)
    return inline_code(text) if has_markup else text


def quotes_of(passage: Passage) -> list[Quote]:
    """The sentences of prose, or the lines of code and data."""
    pieces = _sentences(passage.text) if is_prose(passage.path) else _statements(passage.text)
    return [
        Quote(passage.path, passage.first_line + line, text)
        for line, text in pieces
        if re.search(r"\w", text)
    ]


def _sentences(text: str) -> Iterator[tuple[int, str]]:
    position = 0
    for sentence in map(str.strip, _SENTENCE_END.split(text)):
        position = text.index(sentence, position)
        yield text.count("\n", 0, position), " ".join(sentence.split())
        position += len(sentence)


def _statements(text: str) -> Iterator[tuple[int, str]]:
    """Each line, except that the lines of a short bracket stay together."""
    lines, start = text.split("\n"), 0
    while start < len(lines):
        depths = accumulate(map(_brackets_opened, lines[start : start + _STATEMENT_LINES]))
        length = next((count for count, depth in enumerate(depths, 1) if depth <= 0), 1)
        yield start, "\n".join(lines[start : start + length])
        start += length


def _brackets_opened(line: str) -> int:
    return sum(map(line.count, "([{")) - sum(map(line.count, ")]}"))


def digits_joined(text: str) -> str:
    return re.sub(r"(?<=\d)[_,](?=\d{3}\b)", "", text)


def new_terms(reply: str, question: str) -> set[str]:
    """The words that a reply adds to its question, as stems."""
    said, asked = stems([reply, question])
    return set(said) - set(asked)


class Evidence:
    """The quotes that a model was shown."""

    def __init__(self, quotes: Iterable[Quote]) -> None:
        self.quotes = list(dict.fromkeys(quotes))
        found = stems([quote.text for quote in self.quotes])
        self.terms = dict(zip(self.quotes, map(set, found), strict=True))
        paths = stems(list({quote.path for quote in self.quotes}))
        self._all_terms = set[str]().union(*found, *paths)

    def supports(self, terms: set[str], min_share: float) -> bool:
        """Whether the quotes have every number among the terms, and this share of them all."""
        missing = terms - self._all_terms
        has_numbers = not any(term.isdigit() for term in missing)
        return has_numbers and len(missing) <= (1 - min_share) * len(terms)

    def sources_of(self, terms: set[str], most: int) -> list[Quote]:
        """The fewest quotes that have as many of the terms as can be had."""
        missing, chosen = set(terms), list[Quote]()
        while self.quotes and len(chosen) < most:
            best = max(self.quotes, key=lambda quote: len(missing & self.terms[quote]))
            if not missing & self.terms[best]:
                break
            chosen.append(best)
            missing -= self.terms[best]
        return chosen
