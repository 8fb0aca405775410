"""Session commands: `/name arguments`, from any front end."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

# Whether a program, and not a person at a front end, sent the command that is running.
SENT_BY_AGENT = ContextVar("sent_by_agent", default=True)


class CommandResult(NamedTuple):
    text: str = ""
    # An input that the command submitted, or ANY_TURN: a waiting script gets that turn's outcome.
    follows: str | None = None
    # The session that a terminal should move to.
    switch_to: str | None = None
    # Text for the draft of whoever gave the command.
    draft: str | None = None


# It takes the arguments. A `ChiError` is the command's failure, and a `UsageError` a misuse of it.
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
    # Whether these arguments are a task for the model. A client then runs the bare command, and
    # sends the task as a message, which can have attachments and can be taken back.
    is_task: Callable[[str], bool] = lambda _: False

    def listed(self) -> dict[str, str]:
        """As `Attached.commands` has it."""
        return {"name": self.name, "usage": self.usage, "description": self.description}

    def bound_to(self, feature: object) -> Command:
        return self._replace(handler=self.handler.__get__(feature))


def command(synopsis: str, description: str, **options: Any) -> Callable[[Handler], Command]:
    """`@command("/fork [TURN]", "…")` above a feature's method makes it a session command."""
    name, _, usage = synopsis.partition(" ")
    return lambda method: Command(name, description, method, usage, **options)
