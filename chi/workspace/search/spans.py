"""The runs of lines that a file is split into."""

from __future__ import annotations

from typing import NamedTuple


class Span(NamedTuple):
    # As for a slice of the file's lines.
    start: int
    stop: int
    # The definition, table or heading that the lines are in: `Session.send`, `Install > Linux`.
    name: str = ""
    # The names that the lines define.
    defines: tuple[str, ...] = ()
    is_function: bool = False
