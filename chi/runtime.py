"""What a running session offers its tools, window, prompt and guard.

The worker builds one `Runtime`. Use it on the worker's event loop only.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from chi.config.hosts import ModelRef
from chi.config.load import Config
from chi.core.errors import ChiError, describe
from chi.core.events import Event, EventSink
from chi.core.questions import Answer, Question
from chi.models.types import Model
from chi.sessions.inbox import Input
from chi.sessions.owned import OwnedSession
from chi.workspace.sandbox.state import SandboxState


class Models(Protocol):
    @property
    def ref(self) -> ModelRef:
        """The session's model, as its record currently names it."""

    def get(self, name: str | None = None) -> Model:
        """Return the model that `name` refers to, or by default the session's."""

    def stand_in(self, name: str | None) -> None:
        """Use another model for now, without saving it in the session. None switches back."""


class Bus(Protocol):
    """Carries events and questions to the session's front ends."""

    @property
    def attended(self) -> bool:
        """Whether an attached front end has a person at it."""

    @property
    def has_front_end(self) -> bool:
        """Whether any front end is attached that can answer questions, by person or by program."""

    @property
    def status(self) -> Mapping[str, Any]:
        """What `set_status` has set."""

    def emit(self, event: Event) -> None: ...

    def subscribe(self, sink: EventSink) -> None:
        """Call `sink` with every event, before any client gets it."""

    def warn(self, text: str) -> None:
        """Show a warning once. If no client is attached, it is kept for the next one."""

    def log(self, level: str, text: str, error: BaseException | None = None) -> None:
        """Write to the debug log, with `error`'s traceback."""

    def set_status(self, **values: Any) -> None: ...

    async def ask(self, question: Question) -> Answer | None:
        """Ask a question and wait.

        Return None if nobody can answer, as with `--non-interactive`.
        """


class Jobs(Protocol):
    """Runs work that is not part of a turn."""

    def background(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run until done or until the worker leaves. A failure becomes a warning."""

    def keep_alive(self, reason: str) -> AbstractContextManager[None]:
        """Keep the worker from exiting or restarting. `reason` reads like "a reminder is set"."""

    def watch(self, folder: Path, changed: Callable[[], None]) -> None:
        """Call `changed` whenever a file in `folder` changes."""


class Turns(Protocol):
    @property
    def id(self) -> str | None:
        """The running turn's id, or None between turns."""

    def submit(self, message: Input) -> None:
        """Queue a message durably. It joins the running turn or starts one."""

    def steer(self, text: str, source: str) -> None:
        """Give the model a message at its next step, whether in this turn or the next."""

    def cancel(self, reason: str, stopped_by: str | None = None) -> None:
        """Cancel the running turn. `reason` is user, hook, ctrl_c or manual."""

    def cut(self, reason: str) -> None:
        """Drop the reply being streamed and ask again, telling the model `reason`."""


class Runtime(NamedTuple):
    session: OwnedSession
    cwd: Path
    current_config: Callable[[], Config]
    models: Models
    bus: Bus
    jobs: Jobs
    turns: Turns
    sandbox: SandboxState

    @property
    def config(self) -> Config:
        """The current settings, which follow edits to config.yml."""
        return self.current_config()


def report(bus: Bus, error: BaseException) -> None:
    """Warn the user of a failure in background work, which has no caller to raise it to."""
    if not isinstance(error, ChiError):
        bus.log("error", "background work raised", error)
    bus.warn(describe(error))
