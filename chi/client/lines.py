"""Parses a line that a person typed, in the same way for every front end."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from chi.client.terminal_commands import TERMINAL_COMMANDS
from chi.core.errors import UsageError
from chi.core.text import nearest

_USAGES = {command["name"]: command["usage"] for command in TERMINAL_COMMANDS}
# Where to find what people look for under a command that doesn't exist.
_ELSEWHERE = {
    "/restore": "in a shell, chi restore FILE lists a file's older versions",
    "/attempts": "start chi with --check COMMAND --attempts N",
    "/skills": "/help lists your skills and commands, under templates",
    "/hooks": "in a shell, chi config list --changed shows your hooks",
}


class UnknownCommandError(UsageError):
    """The line is neither a session command nor a template."""


class Line(NamedTuple):
    # The line, without a leading `/queue`.
    text: str
    # The lower-case `/command`, or `!` for a shell command, or empty for a message.
    name: str = ""
    argument: str = ""
    queued: bool = False

    @property
    def is_for_front_end(self) -> bool:
        """Whether the front end handles the command itself, as it does `/new` and `/copy`."""
        return self.name in _USAGES

    def misused(self) -> UsageError:
        """Return the usage error for a front-end command that was given a wrong argument."""
        return UsageError(f"usage: {self.name} {_USAGES[self.name]}".strip())


def read_line(typed: str) -> Line:
    """Parse a typed line. A leading space makes it a message, whatever follows."""
    text = typed.rstrip()
    if text.startswith("!"):
        return Line(text, "!", text[1:].strip())
    if not text.startswith("/"):
        return Line(text)
    word, *rest = text.split(maxsplit=1)
    line = Line(text, word.lower(), "".join(rest))
    if line.name != "/queue" or not line.argument:
        return line
    queued = read_line(line.argument)
    if queued.is_for_front_end:
        raise UsageError(f"{queued.name} can't be queued")
    return queued._replace(queued=True)


def refuse_if_mistyped(line: Line, names: Iterable[str]) -> None:
    """Raise if an unknown `/word` looks like a typo (`/modle`) and not a path (`/tmp`)."""
    word = line.text.split(maxsplit=1)[0]
    if word != "/" and (not re.fullmatch(r"/[\w-]+", word) or os.path.exists(word)):
        return
    known = sorted({*names, *_USAGES})
    begun = (name for name in known if word != "/" and name.startswith(line.name))
    guess = next(begun, None) or nearest(line.name, known)
    advice = f"did you mean {guess}?" if guess else "/help lists them"
    advice = _ELSEWHERE.get(line.name, advice)
    raise UnknownCommandError(f"unknown command {word[:60]}; {advice}")
