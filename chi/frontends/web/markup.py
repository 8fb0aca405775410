"""Markdown as HTML that is safe to insert: no raw HTML, no image, and only safe links."""

from __future__ import annotations

import re
from collections.abc import Sequence
from html import escape
from itertools import pairwise
from typing import Any

from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from pygments import highlight
from pygments.formatters import HtmlFormatter

from chi.core.markdown import code_lexer, markdown_parser

_MAX_HIGHLIGHTED_CHARS = 16_000
_MAX_RENDERED_CHARS = 1_000_000
# A longer unfinished block is rendered again only after it has grown by this factor.
_SHORT_BLOCK_CHARS, _GROWTH = 1000, 1.25
# A list's last item, with all that is nested in it, is rendered at each line up to this length.
_MAX_ROW_CHARS = 16_000
# A browser lays out the whole table for each new row. So past this many rows they are drawn in
# batches, which wait for one new character for each existing row.
_ROWS_DRAWN_SINGLY = 500
_FORMATTER = HtmlFormatter(nowrap=True)


def _is_safe_link(url: str) -> bool:
    return bool(re.match(r"https?://|mailto:", url, re.IGNORECASE))


def _code(renderer: Any, tokens: Sequence[Token], at: int, *_: object) -> str:
    text, language = tokens[at].content, "".join(tokens[at].info.split()[:1])[:30]
    lexer = code_lexer(language) if language and len(text) <= _MAX_HIGHLIGHTED_CHARS else None
    body = highlight(text, lexer, _FORMATTER) if lexer else escape(text)
    return f'<pre data-language="{escape(language)}"><code>{body}</code></pre>\n'


def _link(address: object) -> str:
    return f'<a href="{escape(str(address))}" target="_blank" rel="noopener noreferrer">'


def _link_open(renderer: Any, tokens: Sequence[Token], at: int, *_: object) -> str:
    return _link(tokens[at].attrs["href"])


def _image(renderer: Any, tokens: Sequence[Token], at: int, *_: object) -> str:
    """Render an image as a link, because fetching it would send its address to another host."""
    return f"{_link(tokens[at].attrs['src'])}{escape(f'image: {tokens[at].content}')}</a>"


def _cell(renderer: Any, tokens: Sequence[Token], at: int, *_: object) -> str:
    """Align a cell by class, because the page's security policy forbids `style` attributes."""
    side = str(tokens[at].attrs.get("style", "")).removeprefix("text-align:")
    return f'<{tokens[at].tag} class="{side}">' if side else f"<{tokens[at].tag}>"


def _verbatim(state: StateInline, silent: bool) -> bool:
    """Treat `_` and `[` as plain text inside the `verbatim` words that `render` was given."""
    for words in state.env.get("verbatim", ()):
        around = max(state.pos - len(words) + 1, 0), state.pos + len(words)
        if (start := state.src.find(words, *around)) >= 0:
            end = min(start + len(words), state.posMax)
            if not silent:
                state.pending += state.src[state.pos : end]
            state.pos = end
            return True
    return False


_PARSER = markdown_parser(linkify=True, tasklists=True)
_PARSER.validateLink = _is_safe_link  # type: ignore[method-assign]
_PARSER.inline.ruler.after("text", "verbatim", _verbatim)
# Link only what has a scheme, which the inline rule does. The core rule would scan every paragraph
# again, and take `setup.py` for a site in Paraguay.
_PARSER.core.ruler.disable("linkify")
for _name, _rule in (
    ("fence", _code),
    ("code_block", _code),
    ("link_open", _link_open),
    ("image", _image),
    ("th_open", _cell),
    ("td_open", _cell),
):
    _PARSER.add_render_rule(_name, _rule)


def render(text: str, verbatim: Sequence[str] = ()) -> str:
    """The words in `verbatim`, such as `pkg/__init__.py:3`, are not read as Markdown."""
    if len(text) > _MAX_RENDERED_CHARS:
        return f'<p class="plain">{escape(text)}</p>'
    return str(_PARSER.render(text, {"verbatim": verbatim}))


class Growing:
    """Markdown that is still being written, at a cost that is linear in its length.

    Finished blocks are rendered once, and so are the finished rows of a list or table.
    """

    def __init__(self) -> None:
        self._done_text: list[str] = []
        # The last block's state. A list or table is split into its heading, finished rows and the
        # rest.
        self._heading = self._open_text = ""
        self._kept_rows: list[str] = []
        self._has_rows = False
        self._rendered_chars = 0

    def add(self, text: str) -> dict[str, Any]:
        """Add text. Returns HTML for the `done` blocks and the `open` one, or {} to show it raw.

        With `kept_rows`, the first block continues after that many rows of the previous one. With
        `held`, nothing should be drawn yet.
        """
        self._open_text += text
        waiting_chars, rows_drawn = (
            len(self._open_text) - self._rendered_chars,
            len(self._kept_rows),
        )
        if rows_drawn > _ROWS_DRAWN_SINGLY and waiting_chars < rows_drawn:
            return {"held": True}
        if not self._is_due(text):
            return {}
        source = self._heading + self._open_text
        tokens = _PARSER.parse(source)
        lines = re.findall(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", source)
        # A line that isn't whole may yet turn out to belong to the block before it.
        whole = len(lines) if source.endswith("\n") else len(lines) - 1
        cut, start = (_starts(tokens, whole, level=0) or [(0, 0)])[-1]
        done, opened = (
            _PARSER.renderer.render(part, _PARSER.options, {})
            for part in (tokens[:cut], tokens[cut:])
        )
        growth = {"done": done, "open": opened, "kept_rows": len(self._kept_rows)}
        if cut:
            self._done_text.append(self._with_kept_rows("".join(lines[:start])))
            self._heading, self._kept_rows = "", []
        rows = _row_starts(tokens[cut:], whole)
        if rows:
            self._heading = "".join(lines[start : rows[0]])
            self._kept_rows += ["".join(lines[first:end]) for first, end in pairwise(rows)]
        self._open_text = "".join(lines[rows[-1] if rows else start :])
        self._has_rows, self._rendered_chars = bool(rows), len(self._open_text)
        return growth

    def so_far(self) -> dict[str, str]:
        rendered = self._heading + self._open_text[: self._rendered_chars]
        return {
            "done": "".join(map(render, self._done_text)),
            "open": render(self._with_kept_rows(rendered)),
            "rest": self._open_text[self._rendered_chars :],
        }

    def _is_due(self, added: str) -> bool:
        if self._has_rows and "\n" in added and self._rendered_chars < _MAX_ROW_CHARS:
            return True
        is_short = self._rendered_chars <= _SHORT_BLOCK_CHARS
        return is_short or len(self._open_text) >= self._rendered_chars * _GROWTH

    def _with_kept_rows(self, source: str) -> str:
        return "".join([self._heading, *self._kept_rows, source.removeprefix(self._heading)])


def _starts(tokens: Sequence[Token], whole_lines: int, level: int) -> list[tuple[int, int]]:
    """Return the token index and line number at which each block of that depth starts."""
    return [
        (at, token.map[0])
        for at, token in enumerate(tokens)
        if token.level == level and token.map and token.map[0] < whole_lines
    ]


def _row_starts(block: Sequence[Token], whole_lines: int) -> list[int]:
    """The lines at which a list's items start, or a table's rows below its heading."""
    kind = block[0].tag if block else ""
    if kind in ("ul", "ol"):
        return [line for _, line in _starts(block, whole_lines, level=1)]
    if kind == "table":
        return [line for _, line in _starts(block, whole_lines, level=2)][1:]
    return []
