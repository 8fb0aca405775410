"""Printing. On a terminal, control characters are removed from the text."""

from __future__ import annotations

import sys
from typing import Any, TextIO

from chi.core.files import to_json
from chi.core.text import printable, well_formed


def say(text: str, stream: TextIO | None = None) -> None:
    write(text + "\n", stream or sys.stdout)


def warn(text: str) -> None:
    write(text + "\n", sys.stderr)


def say_json(value: Any, stream: TextIO | None = None) -> None:
    """Print JSON on one line, also escaping the controls and line separators that JSON allows."""
    line = to_json(value)
    if not line.isprintable():
        import json

        line = "".join(one if one.isprintable() else json.dumps(one)[1:-1] for one in line)
    say(line, stream)


def write(text: str, stream: TextIO | None) -> None:
    if stream is not None:
        stream.write(printable(text) if stream.isatty() else well_formed(text))
        stream.flush()
