"""The runs of lines that a file is split into."""

from __future__ import annotations

from typing import NamedTuple


class Span(NamedTuple):
    # `start` and `stop` slice the file's lines.
    start: int
    stop: int
    # The enclosing definition, table or heading, such as `Session.send` or `Install > Linux`.
    name: str = ""
    # The names that the lines define.
    defines: tuple[str, ...] = ()
    is_function: bool = False
