"""Extracting from HTML the text that a browser would show."""

from __future__ import annotations

import re

_UNSEEN = "script style noscript template svg iframe"
_BLOCKS = """address article aside blockquote br dd details div dl dt figcaption figure footer form
h1 h2 h3 h4 h5 h6 header hr li main nav ol p pre section summary table title tr ul"""


def html_text(html: str, *, mark_headings: bool = False) -> str:
    """Return one line for each block, keeping the spacing in `<pre>`.

    With `mark_headings`, a heading starts with `#`, as in Markdown.
    """
    from selectolax.lexbor import LexborHTMLParser, LexborNode

    unseen, blocks = set(_UNSEEN.split()), set(_BLOCKS.split())
    pieces = ["\n"]
    root = LexborHTMLParser(html).root
    waiting: list[LexborNode | str] = [root] if root else []
    while waiting:
        node = waiting.pop()
        if isinstance(node, str):
            if not (node.isspace() and pieces[-1].endswith("\n")):
                pieces.append(node)
        elif node.tag == "-text":
            text = re.sub(r"\s+", " ", node.text_content or "")
            pieces += filter(None, [text.lstrip() if pieces[-1][-1].isspace() else text])
        elif node.tag == "pre":
            pieces.append(
                ("\n" if not pieces[-1].endswith("\n") else "") + node.text().strip("\n") + "\n"
            )
        elif node.is_element_node and node.tag not in unseen and "hidden" not in node.attributes:
            edge = ["\n"] if node.tag in blocks else []
            before = ["\t"] if node.tag in ("td", "th") else edge
            if mark_headings and (heading := re.fullmatch("h([1-6])", node.tag or "")):
                before = ["#" * int(heading[1]) + " ", *edge]
            waiting += [*edge, *reversed(list(node.iter(include_text=True))), *before]
    return "\n".join(line.rstrip() for line in "".join(pieces).split("\n")).strip("\n")
