"""Markdown as HTML that is safe to insert: no raw HTML, no image, and only safe links."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from html import escape
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

_MOST_HIGHLIGHTED_CHARS = 16_000
_MOST_RENDERED_CHARS = 1_000_000
# An open block that is longer is rendered again only when it has grown by a share of itself.
_SHORT_BLOCK_CHARS, _GROWTH = 1000, 1.25
_FORMATTER = HtmlFormatter(nowrap=True)


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return bool(re.match(r"https?://|mailto:", url, re.IGNORECASE))


@lru_cache(64)
def _lexer(language: str) -> Lexer | None:
    try:
        return get_lexer_by_name(language, stripnl=False)
    except ClassNotFound:
        return None


def _code(renderer: Any, tokens: Sequence[Token], at: int, *_: object) -> str:
    text, language = tokens[at].content, "".join(tokens[at].info.split()[:1])[:30]
    lexer = _lexer(language) if language and len(text) <= _MOST_HIGHLIGHTED_CHARS else None
    body = highlight(text, lexer, _FORMATTER) if lexer else escape(text)
    return f'<pre data-language="{escape(language)}"><code>{body}</code></pre>\n'


def _link(address: object) -> str:
    return f'<a href="{escape(str(address))}" target="_blank" rel="noopener noreferrer">'


def _link_open(renderer: Any, tokens: Sequence[Token], at: int, *_: object) -> str:
    return _link(tokens[at].attrs["href"])


def _image(renderer: Any, tokens: Sequence[Token], at: int, *_: object) -> str:
    """Fetching one would carry whatever is in its address to its host."""
    return f"{_link(tokens[at].attrs['src'])}{escape(f'image: {tokens[at].content}')}</a>"


def _cell(renderer: Any, tokens: Sequence[Token], at: int, *_: object) -> str:
    """The page's policy allows no `style` attribute."""
    side = str(tokens[at].attrs.get("style", "")).removeprefix("text-align:")
    return f'<{tokens[at].tag} class="{side}">' if side else f"<{tokens[at].tag}>"


_PARSER = _Parser("js-default")
for _name, _rule in (
    ("fence", _code),
    ("code_block", _code),
    ("link_open", _link_open),
    ("image", _image),
    ("th_open", _cell),
    ("td_open", _cell),
):
    _PARSER.add_render_rule(_name, _rule)


def render(text: str) -> str:
    if len(text) > _MOST_RENDERED_CHARS:
        return f'<p class="plain">{escape(text)}</p>'
    return str(_PARSER.render(text))


class Growing:
    """Markdown that is still being written, at a cost that is linear in its length."""

    def __init__(self) -> None:
        self._done: list[str] = []
        self._open_html = self._open_text = ""
        self._rendered_chars = 0

    def add(self, text: str) -> dict[str, str]:
        """`done` is the blocks just finished, and `open` the last. Empty if `text` must do."""
        self._open_text += text
        is_long = self._rendered_chars > _SHORT_BLOCK_CHARS
        if is_long and len(self._open_text) < self._rendered_chars * _GROWTH:
            return {}
        tokens = _PARSER.parse(self._open_text)
        lines = re.findall(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", self._open_text)
        # A line that isn't whole may yet turn out to belong to the block before it.
        whole = len(lines) - (not self._open_text.endswith("\n"))
        starts = [
            (at, token.map[0])
            for at, token in enumerate(tokens)
            if token.level == 0 and token.map and token.map[0] < whole
        ]
        cut, line = starts[-1] if starts else (0, 0)
        done, self._open_html = (
            _PARSER.renderer.render(part, _PARSER.options, {})
            for part in (tokens[:cut], tokens[cut:])
        )
        self._done.append(done)
        self._open_text = "".join(lines[line:])
        self._rendered_chars = len(self._open_text)
        return {"done": done, "open": self._open_html}

    def so_far(self) -> dict[str, str]:
        rest = self._open_text[self._rendered_chars :]
        return {"done": "".join(self._done), "open": self._open_html, "rest": rest}
