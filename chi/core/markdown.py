"""Reading Markdown, and adding links to it without disturbing its code or its other links."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING
from urllib.parse import quote

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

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
