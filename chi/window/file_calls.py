"""What a `read`, `edit` or `write` call was about, as far as its arguments and result tell."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from chi.core.messages import ToolCall
from chi.window.entries import Output, Step
from chi.window.marks import clipped_size

END_OF_FILE = sys.maxsize
WRITERS = ("edit", "write")


class LineRange(NamedTuple):
    first: int
    last: int

    def __str__(self) -> str:
        """Format the range to follow a path in a stub. A whole file gives ""."""
        if self == (1, END_OF_FILE):
            return ""
        return f" lines {self.first}-{'end' if self.last == END_OF_FILE else self.last}"


def argument(call: ToolCall, name: str) -> object:
    return None if isinstance(call.arguments, str) else call.arguments.get(name)


def path_of(call: ToolCall, cwd: str) -> str | None:
    path = argument(call, "path")
    return _expanded(path, cwd) if isinstance(path, str) and path.strip() else None


@lru_cache(maxsize=4096)
def _expanded(path: str, cwd: str) -> str:
    return os.path.normpath(os.path.join(cwd, os.path.expanduser(path.strip().replace("\0", ""))))


def span_of(call: ToolCall) -> LineRange:
    first, last = (str(argument(call, name)).strip() for name in ("start_line", "end_line"))
    return LineRange(_line_number(first) or 1, _line_number(last) or END_OF_FILE)


def _line_number(text: str) -> int:
    return int(text) if text.isdecimal() and len(text) < 19 else 0


def failed(output: Output) -> bool:
    return output.facts.status != "ok"


def is_partial(output: Output) -> bool:
    """Whether the model saw less than the call asked for."""
    return output.facts.cut or bool(clipped_size(output.message))


def written_paths(steps: Iterable[Step], cwd: str) -> set[str]:
    """Files that these steps tried to change, whether or not they managed to."""
    paths = (path_of(call, cwd) for step in steps for call in step.calls if call.name in WRITERS)
    return set(filter(None, paths))
