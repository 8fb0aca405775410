"""Session commands: `/name arguments`, from any front end."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

# True if a program, not a person at a front end, sent the running command.
SENT_BY_AGENT = ContextVar("sent_by_agent", default=True)


class CommandResult(NamedTuple):
    text: str = ""
    # The id of an input that the command submitted, or ANY_TURN. A waiting script gets that turn's
    # outcome.
    follows: str | None = None
    # The session that a terminal should switch to.
    switch_to: str | None = None
    # Text to put into the sender's editor.
    draft: str | None = None


# A handler takes the argument text. It raises `UsageError` for misuse and `ChiError` for failure.
Handler = Callable[..., Awaitable[str | CommandResult]]


class Command(NamedTuple):
    # The command's name, with its leading slash.
    name: str
    description: str
    handler: Handler
    usage: str = ""
    # Commands without this flag are refused during a turn, and no turn starts while they run.
    anytime: bool = False
    bundle: str | None = None
    # Tells whether the arguments are a task for the model. If so, a client runs the bare command
    # and sends the task as a message, so that it can have attachments and be withdrawn.
    is_task: Callable[[str], bool] = lambda _: False
    # True if the command acts on the last turn. Queued behind one that is rolled back, it fails.
    needs_last_turn: bool = False

    def listed(self) -> dict[str, str]:
        """Return the command's entry in `Attached.commands`."""
        return {"name": self.name, "usage": self.usage, "description": self.description}

    def bound_to(self, feature: object) -> Command:
        return self._replace(handler=self.handler.__get__(feature))


def command(synopsis: str, description: str, **options: Any) -> Callable[[Handler], Command]:
    """`@command("/fork [TURN]", "…")` above a feature's method makes it a session command."""
    name, _, usage = synopsis.partition(" ")
    return lambda method: Command(name, description, method, usage, **options)
