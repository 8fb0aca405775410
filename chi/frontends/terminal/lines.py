"""Styled lines, measured in terminal cells. Everything the terminal shows is made of these."""

from __future__ import annotations

import re
from collections.abc import Iterable

from prompt_toolkit.utils import get_cwidth

from chi.core.text import printable, well_formed

# A span is a style from `styles.py` and text without controls, tabs or newlines.
Span = tuple[str, str]
Line = list[Span]

_TAB = 4


def cells(text: str) -> int:
    return len(text) if text.isascii() else sum(map(get_cwidth, text))


def width_of(line: Iterable[Span]) -> int:
    return sum(cells(text) for _, text in line)


def text_of(line: Iterable[Span]) -> str:
    return "".join(text for _, text in line)


def clean(text: str) -> str:
    """Remove controls and tabs from untrusted text. Newlines are kept."""
    return printable(text).expandtabs(_TAB)


def spelled_out(text: str) -> str:
    """Like `clean`, but escape controls, because text that the user approves must hide nothing."""
    text = well_formed(text).replace("\r\n", "\n").expandtabs(_TAB)
    controls = (char for char in set(text) if not printable(char))
    return text.translate({ord(char): char.encode("unicode_escape").decode() for char in controls})


def clip(line: Line, width: int) -> Line:
    """Cut a line to `width`, ending it in `…` if it was too wide."""
    if width_of(line) <= width:
        return line
    kept: Line = []
    room = width - 1
    for style, text in line:
        head = _head(text, room)
        if head != text:
            return [*kept, (style, head + "…")]
        kept.append((style, text))
        room -= cells(text)
    return kept


def wrap(line: Line, width: int, first: Line | None = None, rest: Line | None = None) -> list[Line]:
    """Break a line between words. The first row starts with `first`, the others with `rest`."""
    first = first or []
    rest = [("", " " * width_of(first))] if rest is None else rest
    if width_of(rest) > width // 2:
        rest = []
    if width_of(first) + width_of(line) <= width:
        return [[*first, *line]]
    rows = [list(first)]
    margin = used = width_of(first)
    for word in _words(line):
        size = width_of(word)
        if word[0][1].isspace():
            if used + size <= width:
                rows[-1] += word
            used += size
            continue
        # Chinese and Japanese break anywhere, and so does a word that no row could hold.
        whole = size <= min(width - width_of(rest), len(text_of(word)) + 1)
        if whole and used + size > width and used > margin:
            used = width
        for style, text in word:
            while text:
                head = _head(text, width - used) or (text[0] if used == margin else "")
                if head:
                    rows[-1].append((style, head))
                    used += cells(head)
                    text = text[len(head) :]
                else:
                    _trim(rows[-1])
                    rows.append(list(rest))
                    margin = used = width_of(rest)
    return rows


def paragraphs(text: str, width: int, style: str = "", first: Line | None = None) -> list[Line]:
    """Clean and wrap plain text, with later rows indented to the width of `first`."""
    rows: list[Line] = []
    for line in clean(text).split("\n"):
        rows += wrap([(style, line)], width, first)
        first = [("", " " * width_of(first))] if first else None
    return rows


def _words(line: Line) -> list[Line]:
    """Split a line into words and runs of spaces. A word may change style midway."""
    words: list[Line] = []
    for style, text in line:
        for piece in re.findall(" +|[^ ]+", text):
            if words and piece[0] != " " and words[-1][-1][1][0] != " ":
                words[-1].append((style, piece))
            else:
                words.append([(style, piece)])
    return words


def _trim(row: Line) -> None:
    while row and not row[-1][1].strip(" "):
        row.pop()


def _head(text: str, width: int) -> str:
    """Return the longest prefix of `text` that fits in `width` cells."""
    if text.isascii():
        return text[: max(width, 0)]
    for index, char in enumerate(text):
        width -= get_cwidth(char)
        if width < 0:
            return text[:index]
    return text
