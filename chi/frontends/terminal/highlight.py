"""Highlights code that arrives a line at a time, at a fixed cost per line."""

from __future__ import annotations

from functools import cache

from chi.core.markdown import code_lexer
from chi.frontends.terminal import styles
from chi.frontends.terminal.lines import Line

# Some lexers' patterns take quadratic time on a long line.
_MAX_LINE_LENGTH = 400
_STYLES = (
    ("Token.Comment.Preproc", styles.KEYWORD),
    ("Token.Comment", styles.COMMENT),
    ("Token.Keyword.Constant", styles.NUMBER),
    ("Token.Keyword", styles.KEYWORD),
    ("Token.Operator.Word", styles.KEYWORD),
    ("Token.Literal.String", styles.STRING),
    ("Token.Literal.Number", styles.NUMBER),
    ("Token.Name.Function", styles.NAME),
    ("Token.Name.Class", styles.NAME),
    ("Token.Name.Tag", styles.NAME),
    ("Token.Name.Builtin", styles.ACCENT),
    ("Token.Name.Decorator", styles.ACCENT),
    ("Token.Generic.Inserted", styles.GOOD),
    ("Token.Generic.Deleted", styles.BAD),
    ("Token.Generic.Subheading", styles.ACCENT),
    ("Token.Generic.Heading", styles.BOLD),
    ("Token.Generic.Prompt", styles.DIM),
)
_SPANS_LINES = ("Token.Literal.String", "Token.Comment.Multiline")


class Highlighter:
    """Lexes each line alone, or after the line that opened the string or comment it is in."""

    def __init__(self, language: str) -> None:
        self._lexer = code_lexer(language.lower()) if language else None
        self._opener = ""

    def peek(self, text: str) -> Line:
        """Highlight an incomplete line, without changing the state."""
        return self._lex(text)[0]

    def take(self, text: str) -> Line:
        line, left_open = self._lex(text)
        self._opener = (self._opener or text + "\n") if left_open else ""
        return line

    def _lex(self, text: str) -> tuple[Line, bool]:
        if self._lexer is None or len(text) > _MAX_LINE_LENGTH:
            return [(styles.PLAIN, text)], False
        source = f"{self._opener}{text}\n"
        start, end = len(self._opener), len(source) - 1
        # Most lexers know a block comment only once they see its end.
        closed = source + "*/\n" if "/*" in source else source
        line: Line = []
        position = 0
        for kind, value in self._lexer.get_tokens(closed):
            if piece := source[max(position, start) : min(position + len(value), end)]:
                line.append((_style(str(kind)), piece))
            position += len(value)
            if position > end:
                return line, str(kind).startswith(_SPANS_LINES)
        return [(styles.PLAIN, text)], False


@cache
def _style(kind: str) -> str:
    return next((style for name, style in _STYLES if kind.startswith(name)), styles.PLAIN)
