"""How a line that a person typed is read, in every front end."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from chi.client.terminal_commands import TERMINAL_COMMANDS
from chi.core.errors import UsageError
from chi.core.text import nearest

_USAGES = {command["name"]: command["usage"] for command in TERMINAL_COMMANDS}


class UnknownCommandError(UsageError):
    """The line is neither a session command nor a template."""


class Line(NamedTuple):
    # Without a `/queue` before it.
    text: str
    # Its first word in lower case if it starts with a slash, `!` if it starts with that, or empty.
    name: str = ""
    argument: str = ""
    queued: bool = False

    @property
    def is_for_front_end(self) -> bool:
        """Such as `/new` and `/copy`, which the session knows nothing of."""
        return self.name in _USAGES

    def misused(self) -> UsageError:
        """The error for a front end's command that was given the wrong argument."""
        return UsageError(f"usage: {self.name} {_USAGES[self.name]}".strip())


def read_line(typed: str) -> Line:
    """A space before a line makes it a message, whatever follows."""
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
    """For a line that is none of `names`. `/modle` is mistyped; `/tmp` and `/a/b` are paths."""
    word = line.text.split(maxsplit=1)[0]
    if word != "/" and (not re.fullmatch(r"/[\w-]+", word) or os.path.exists(word)):
        return
    known = sorted({*names, *_USAGES})
    begun = (name for name in known if word != "/" and name.startswith(line.name))
    guess = next(begun, None) or nearest(line.name, known)
    advice = f"did you mean {guess}?" if guess else "/help lists them"
    raise UnknownCommandError(f"unknown command {word[:60]}; {advice}")
