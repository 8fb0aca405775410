"""What every reader and writer of Markdown shares: the parser, code blocks and links."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import TYPE_CHECKING
from urllib.parse import quote

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from pygments.lexer import Lexer

# markdown-it gives no offsets for what is inside a paragraph.
_SPANS = re.compile(
    r"(?P<block>^[ \t>]*(?P<fence>`{3,}+(?=[^`\n]*$)|~{3,}+).*(?s:.*?)(?:^[ \t>]*(?P=fence)|\Z))"
    r"|(?P<code>(?<!`)(?P<ticks>`++)[^\n]{1,2000}?(?<!`)(?P=ticks)(?!`))"
    r"|(?P<link>\[[^\[\]\n]*+\](?:\([^)\n]{0,2000}+\)|\[[^\[\]\n]*+\]|: *\S+)|\bhttps?://[^\s<>]+)",
    re.MULTILINE,
)


def markdown_parser(**options: bool) -> MarkdownIt:
    """A new parser, with tables and strikethrough. HTML such as `List<int>` stays text."""
    from markdown_it import MarkdownIt

    return MarkdownIt("js-default", options)


@lru_cache(64)
def code_lexer(language: str) -> Lexer | None:
    from pygments.lexers import get_lexer_by_name
    from pygments.util import ClassNotFound

    try:
        return get_lexer_by_name(language, stripnl=False, startinline=True)
    except ClassNotFound:
        return None


def _backticks(text: str, fewest: int) -> str:
    """Return a run of backticks that nothing in `text` can close."""
    return "`" * max([fewest, *(len(run) + 1 for run in re.findall("`+", text))])


def inline_code(text: str) -> str:
    fence = _backticks(text, 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def fenced(text: str, language: str = "") -> str:
    fence = _backticks(text, 3)
    return f"{fence}{language}\n{text}\n{fence}"


def markdown_spans(text: str) -> list[tuple[int, int, str]]:
    """The start, end and kind of each code `block`, inline `code` and `link`."""
    return [(*found.span(), str(found.lastgroup)) for found in _SPANS.finditer(text)]


def with_links(text: str, links: Iterable[tuple[int, int, str]]) -> str:
    """Link each `(start, end, url)`, unless it cuts into code, a link or an earlier one."""
    spans, parts, done = markdown_spans(text), [], 0
    for start, end, url in sorted(links):
        touched = [span for span in spans if span[0] < end and start < span[1]]
        if start >= done and touched in ([], [(start, end, "code")]):
            label = text[start:end] if touched else re.sub(r"[\[\]\\]", r"\\\g<0>", text[start:end])
            parts += [text[done:start], f"[{label}]({quote(url, safe=':/?#@&=%+,;!$*')})"]
            done = end
    return "".join([*parts, text[done:]])
