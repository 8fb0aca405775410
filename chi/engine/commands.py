"""Session commands: `/name arguments`, from any front end."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from chi.engine.agent import Host


@dataclass(frozen=True)
class CommandResult:
    text: str = ""
    # An input that the command submitted, or ANY_TURN: a waiting script gets that turn's outcome.
    follows: str | None = None
    # The session that a terminal should move to.
    switch_to: str | None = None


# A `ChiError` from a handler is the command's failure, and a `UsageError` a misuse of it.
Handler = Callable[["Host", str], Awaitable[str | CommandResult]]


@dataclass(frozen=True)
class Command:
    # With its slash.
    name: str
    description: str
    handler: Handler
    usage: str = ""
    # Others are refused while a turn runs, and no turn starts while they do.
    anytime: bool = False
    bundle: str | None = None
