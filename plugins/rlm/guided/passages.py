"""A window cut into the smallest pieces that can be read alone: sentences, and lines of data."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from chi.plugin.helpers import one_line

from ..context.index import Window
from ..context.terms import stems
from . import english
from .words import Stems

_LONGEST, _LONGEST_ROW = 400, 1200
_QUOTED_CHARS = 300
_MARGIN = re.compile(r"\s*(?:(?:#+|//+|--|\*|>|;+)\s+)?")
_CODE = re.compile(r"[=|\t]|\w\(|\w[,;]\w.*\w[,;]\w|^import | import ")
_SENTENCE_END = re.compile(r"(?:(?<=\w{4}[.!?])|(?<=[\d)][.!?]))\s+(?=[A-Z])|(?<=[。！？])")


class Passage(NamedTuple):
    path: str
    line: int
    text: str
    # With a space on either side of each, so that `in` finds a run of them.
    stems: str = ""
    # A table's row, with the name of each cell.
    labelled: str = ""

    @property
    def reading(self) -> str:
        return self.labelled or self.text

    def has(self, wanted: Stems) -> bool:
        return f" {' '.join(wanted)} " in self.stems

    @property
    def citation(self) -> str:
        quote = one_line(self.text, _QUOTED_CHARS)
        return f"- {verbatim(self.place)}: {verbatim(quote)}"

    @property
    def place(self) -> str:
        return f"{self.path}:{self.line}"


def verbatim(text: str) -> str:
    """As inline code, if Markdown would otherwise make something else of it."""
    if not re.search(r"[*`<\\~]|\]\(|&\w+;|(?<![^\W_])_|_(?![^\W_])", text):
        return text
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


class Finding(NamedTuple):
    text: str
    sources: Sequence[Passage]

    @property
    def written(self) -> str:
        return "\n".join([self.text, "", *(source.citation for source in self.sources)]).strip()


def stemmed(passages: Sequence[Passage]) -> list[Passage]:
    found = stems([passage.reading for passage in passages])
    return [p._replace(stems=f" {' '.join(s)} ") for p, s in zip(passages, found, strict=True)]


def passages_of(window: Window, label: Callable[[int, str], str] = lambda *_: "") -> list[Passage]:
    found = []
    for line, lines in _paragraphs(window):
        text, start = "\n".join(lines), 0
        if len(text) <= _LONGEST_ROW and (labelled := label(line, text)):
            found.append(Passage(window.path, line, text, labelled=labelled))
            continue
        for piece in _pieces(text):
            start = text.index(piece, start)
            at = line + text.count("\n", 0, start)
            found.append(Passage(window.path, at, piece.replace("\n", " ").strip()))
            start += len(piece)
    return [passage for passage in stemmed(found) if passage.stems.strip()]


def _paragraphs(window: Window) -> Iterator[tuple[int, list[str]]]:
    """Lines without their margins, and together where a sentence was wrapped."""
    lines: list[str] = []
    first, last_margin = window.line, ""
    for number, line in enumerate(window.text.split("\n"), window.line):
        text = _MARGIN.sub("", line, count=1)
        margin, text = line.removesuffix(text).strip(), text.rstrip()
        if lines and not (margin == last_margin and _runs_on(lines[-1], text)):
            yield first, lines
            lines = []
        if not lines:
            first, last_margin = number, margin
        lines.append(text)
    yield first, lines


def _runs_on(line: str, following: str) -> bool:
    words, next_words = line.split(), following.split()
    # Records begin alike, and code has signs that prose doesn't.
    if (
        len(words) < 4
        or not next_words
        or words[0] == next_words[0]
        or _CODE.search(line + following)
    ):
        return False
    unfinished = line[-1].isalnum() or line[-1] == ","
    return words[-1] in english.FUNCTION_WORDS or (unfinished and following[0].islower())


def _pieces(text: str) -> Iterator[str]:
    for sentence in _SENTENCE_END.split(text):
        yield from re.findall(rf"(?s).{{1,{_LONGEST}}}(?:\s|\Z)|.{{1,{_LONGEST}}}", sentence)
