"""Markdown that is drawn as it streams.

Each line is rendered once, when it is complete, and never looked at again, so the cost is linear
in the answer's length. Only the unfinished line, or an unfinished table, is drawn repeatedly.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

from chi.frontends.terminal import styles
from chi.frontends.terminal.highlight import Highlighter
from chi.frontends.terminal.inline import inline
from chi.frontends.terminal.lines import Line, clean, width_of, wrap
from chi.frontends.terminal.tables import is_divider, table

# A longer line is finished in pieces, and a longer table starts again under its header.
_MAX_LINE_LENGTH = 800
_MAX_TABLE_ROWS = 100
_TABLE_ROWS_PREVIEWED = 8
_ITEM = r"( *)(?:[-*+]|(\d{1,9}[.)])) +"


@dataclass
class _Fence:
    marker: str
    highlighter: Highlighter


@dataclass
class _Unfinished:
    """The last row of a partly printed line, with the margin and style that continue it."""

    row: Line
    margin: Line
    style: str


class MarkdownStream:
    def __init__(self) -> None:
        self._pending = ""
        self._fence: _Fence | None = None
        self._table: list[str] = []
        self._unfinished: _Unfinished | None = None
        self._in_list = False
        self._begun = False
        self._owes_blank = False

    @property
    def is_between_paragraphs(self) -> bool:
        """Whether something else could be printed after the finished rows."""
        is_open = self._fence or self._table or self._unfinished
        return not is_open and (self._owes_blank or not self._begun)

    def feed(self, text: str, width: int) -> list[Line]:
        """Add text, and return the rows that it completes."""
        *complete, last = (self._pending + text).split("\n")
        rows: list[Line] = []
        for line in complete:
            rest = self._finish_pieces(line, width, rows)
            rows += self._line(clean(rest), width)
        self._pending = self._finish_pieces(last, width, rows)
        # Rows go to the scrollback early: a tall preview can't be erased once a resize has
        # pushed its top off the screen.
        if len(self._pending) > width and " " in text and not self._keeps_whole(self._pending):
            start = self._pending.rpartition(" ")[0].rstrip(" ")
            if len(start) > width // 2 and _is_balanced(start):
                rows += self._begin_line(start, width)
                self._pending = self._pending[len(start) :]
        return rows

    def close(self, width: int) -> list[Line]:
        rows = self.feed("\n", width) if self._pending or self._unfinished else []
        return rows + self._end_table(width)

    def preview(self, width: int) -> list[Line]:
        """Render the text that has arrived since the last finished row."""
        text = clean(self._pending)
        if self._table:
            body = self._table[2:][-_TABLE_ROWS_PREVIEWED:]
            rows = self._draw_table([*self._table[:2], *body, *filter(None, [text])], width)
        elif self._fence:
            rows = wrap(self._code(text, self._fence.highlighter.peek(text)), width) if text else []
        elif self._is_indented_code(text):
            rows = wrap([(styles.PLAIN, text)], width)
        else:
            rows = self._prose(text, width)[0] if text.strip() or self._unfinished else []
        return [[], *rows] if rows and self._owes_blank else rows

    def _finish_pieces(self, line: str, width: int, rows: list[Line]) -> str:
        """Move all but the end of a very long line into `rows`, and return that end."""
        start = 0
        while len(line) - start > _MAX_LINE_LENGTH:
            if self._keeps_whole(line[start : start + _MAX_LINE_LENGTH]):
                # Code is never broken, so that it can be copied. It only has to stay bounded.
                if len(line) - start <= 10 * _MAX_LINE_LENGTH:
                    break
                piece = line[start : start + 10 * _MAX_LINE_LENGTH]
                rows += self._line(clean(piece), width)
            else:
                piece = _balanced_start(line[start : start + _MAX_LINE_LENGTH])
                rows += self._begin_line(piece, width)
            start += len(piece)
        return line[start:]

    def _keeps_whole(self, line: str) -> bool:
        is_code = self._fence or self._is_indented_code(line)
        return not self._unfinished and bool(is_code or self._table or self._joins_table(line))

    def _is_indented_code(self, line: str) -> bool:
        """Whether a line is indented code. Under a list item, an indent only continues the item."""
        is_indented = line.startswith(("    ", "\t")) and not line.isspace()
        return is_indented and not (self._in_list or self._unfinished)

    def _follow_list(self, line: str) -> None:
        if not self._unfinished and line.strip() and not self._is_indented_code(line):
            self._in_list = bool(re.match(_ITEM, line)) or (self._in_list and line[0] in " \t")

    def _begin_line(self, start: str, width: int) -> list[Line]:
        self._follow_list(start)
        rows, margin, style = self._prose(clean(start), width)
        self._unfinished = _Unfinished(rows.pop(), margin, style)
        return self._spaced(rows)

    def _line(self, text: str, width: int) -> list[Line]:
        if self._unfinished:
            rows = self._prose(text, width)[0]
            self._unfinished = None
            return self._spaced(rows)
        if self._fence:
            line = self._code(text, self._fence.highlighter.take(text))
            if self._closes_fence(text):
                self._fence = None
            return [line]
        self._follow_list(text)
        if self._joins_table(text):
            self._table.append(text)
            if len(self._table) < _MAX_TABLE_ROWS:
                return []
            header = self._table[:2]
            rows = self._end_table(width)
            self._table, self._owes_blank = header, True
            return rows
        rows = self._end_table(width)
        if fence := re.fullmatch(r" *(`{3,}|~{3,}) *([^\s`]*)[^`]*", text):
            self._fence = _Fence(fence[1], Highlighter(fence[2]))
            return rows + self._spaced([[(styles.DIM, text)]])
        if not text.strip():
            self._owes_blank = self._begun
            return rows
        if self._is_indented_code(text):
            return rows + self._spaced([[(styles.PLAIN, text)]])
        return rows + self._spaced(self._prose(text, width)[0])

    def _spaced(self, rows: list[Line]) -> list[Line]:
        """Add one blank line before the rows if the source had any, but none at the start."""
        if rows and self._owes_blank:
            rows, self._owes_blank = [[], *rows], False
        self._begun = self._begun or bool(rows)
        return rows

    def _code(self, text: str, highlighted: Line) -> Line:
        return [(styles.DIM, text)] if self._closes_fence(text) else highlighted

    def _closes_fence(self, text: str) -> bool:
        marker = self._fence.marker if self._fence else "```"
        return text.strip().startswith(marker) and not text.strip().strip(marker[0])

    def _joins_table(self, text: str) -> bool:
        if len(self._table) == 1:
            return is_divider(text)
        if self._table:
            return "|" in text
        return (text.lstrip().startswith("|") or " | " in text) and not self._is_indented_code(text)

    def _end_table(self, width: int) -> list[Line]:
        source, self._table = self._table, []
        return self._spaced(self._draw_table(source, width)) if source else []

    def _draw_table(self, source: list[str], width: int) -> list[Line]:
        if len(source) > 1 and is_divider(source[1]):
            return table(source, width)
        return [row for text in source for row in self._prose(text, width)[0]]

    def _prose(self, text: str, width: int) -> tuple[list[Line], Line, str]:
        """Render a line, and return its rows with the margin and style that would continue it."""
        if going := self._unfinished:
            rows = wrap([*going.row, *inline(text, going.style)], width, rest=going.margin)
            return rows, going.margin, going.style
        if re.fullmatch(r" {0,3}([-*_])(?: *\1){2,} *", text):
            return [[(styles.DIM, "─" * min(width, 40))]], [], styles.PLAIN
        quotes: Line = []
        if quoted := re.match(r" {0,3}(?:> ?)+", text):
            quotes = [(styles.DIM, "│ " * quoted[0].count(">"))]
            text = text[quoted.end() :]
        lead, style, text = _lead(text)
        margin = [*quotes, (styles.PLAIN, " " * width_of(lead))]
        return wrap(inline(text, style), width, [*quotes, *lead], margin), margin, style


def render(text: str, width: int) -> list[Line]:
    """Render a complete Markdown text."""
    stream = MarkdownStream()
    return stream.feed(text, width) + stream.close(width)


def _lead(text: str) -> tuple[Line, str, str]:
    """Split a line into its bullet or indent, the style of its words, and the words."""
    if heading := re.match(r" {0,3}(#{1,6}) +", text):
        style = styles.BOLD if len(heading[1]) > 2 else f"{styles.BOLD} {styles.ACCENT}"
        return [], style, text[heading.end() :]
    if item := re.match(_ITEM, text):
        return [(styles.DIM, f"{item[1]}{item[2] or '•'} ")], styles.PLAIN, text[item.end() :]
    words = text.lstrip(" ")
    return [(styles.PLAIN, text[: len(text) - len(words)])], styles.PLAIN, words


def _balanced_start(text: str) -> str:
    """Return a prefix that ends before a space and, if possible, leaves no markup open."""
    end = len(text)
    while (end := text.rfind(" ", len(text) // 2, end)) > 0:
        if text[end - 1] != " " and _is_balanced(text[:end]):
            return text[:end]
    return text.rpartition(" ")[0].rstrip(" ") or text


def _is_balanced(text: str) -> bool:
    """Whether every emphasis, code span and link that the text opens is closed."""
    outside_code = re.sub(r"(?<!`)(`+)[^`].*?\1", "x", text)
    marks = re.findall(r"\*+|\b_+|_+\b|~~", re.sub(r"(?<!\S)\*(?!\S)", "", outside_code))
    paired = not any(marks.count(mark) % 2 for mark in set(marks))
    return paired and "`" not in outside_code and outside_code.count("[") <= outside_code.count("]")
