"""Emphasis, code spans and links within one line of Markdown."""

from __future__ import annotations

import re
from functools import cache

from chi.core.markdown import markdown_parser
from chi.frontends.terminal import styles
from chi.frontends.terminal.lines import Line, clean, text_of

_STYLES = {"strong": styles.BOLD, "em": styles.ITALIC, "s": styles.STRUCK, "a": styles.LINK}
parser = cache(markdown_parser)


def inline(text: str, base: str = styles.PLAIN) -> Line:
    """Render inline Markdown. `text` must already have been through `clean`."""
    if not re.search(r"[*_`\[~\\&]", text):
        return [(base, text)]
    line: Line = []
    active = [base]
    address, link_start = "", 0
    for token in parser().parseInline(text)[0].children or ():
        # Clean it again, because an entity such as `&#x202e;` can spell a control character.
        content = clean(token.content).replace("\n", " ")
        if token.markup == "__":  # In a programmer's text this is `__init__`, not bold.
            line.append((" ".join(active), token.markup))
        elif token.nesting == 1:
            active.append(_STYLES[token.tag])
            if token.tag == "a":
                address, link_start = str(token.attrs["href"]), len(line)
        elif token.nesting == -1:
            active.pop()
            if token.tag == "a" and address != text_of(line[link_start:]):
                line.append((styles.DIM, f" ({address})"))
        elif token.type == "image":
            line += [(base, content or "image"), (styles.DIM, f" ({token.attrs['src']})")]
        elif token.type == "code_inline":
            line.append((" ".join([*active, styles.ACCENT]), content))
        else:
            line.append((" ".join(active), content))
    return line
