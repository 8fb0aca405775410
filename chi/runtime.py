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
        """Follows the record's `stored_model`."""

    def get(self, name: str | None = None) -> Model:
        """The session's model, or the one that `name` refers to."""

    def stand_in(self, name: str | None) -> None:
        """Use this model as the session's, with no change to the record; None ends that."""


class Bus(Protocol):
    """The way to the session's front ends."""

    @property
    def attended(self) -> bool:
        """Whether an attached front end has a person at it."""

    @property
    def has_front_end(self) -> bool:
        """Whether one is attached, with a person or a program to answer its questions."""

    @property
    def status(self) -> Mapping[str, Any]:
        """What `set_status` has set."""

    def emit(self, event: Event) -> None: ...

    def subscribe(self, sink: EventSink) -> None:
        """Hear every event, before any client does."""

    def warn(self, text: str) -> None:
        """Tell the person, once; kept until a client is there to hear it."""

    def log(self, level: str, text: str, error: BaseException | None = None) -> None:
        """Write to the debug log, with `error`'s traceback."""

    def set_status(self, **values: Any) -> None: ...

    async def ask(self, question: Question) -> Answer | None:
        """Wait for an answer. None when nobody can give one (`--non-interactive`)."""


class Jobs(Protocol):
    """Work outside a turn."""

    def background(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run until done or until the worker leaves. A failure becomes a warning."""

    def keep_alive(self, reason: str) -> AbstractContextManager[None]:
        """Hold off idle exit and restart; `reason` reads like "a reminder is set"."""

    def watch(self, folder: Path, changed: Callable[[], None]) -> None:
        """Call `changed` when files in `folder` do."""


class Turns(Protocol):
    @property
    def id(self) -> str | None:
        """The running turn's; None between turns."""

    def submit(self, message: Input) -> None:
        """Queue a message durably. It joins the running turn or starts one."""

    def steer(self, text: str, source: str) -> None:
        """Add a message at the turn's next step; between turns, at the next turn's first."""

    def cancel(self, reason: str, stopped_by: str | None = None) -> None:
        """`reason` is a `cancel_reason`: user, hook, ctrl_c or manual."""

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
        """Follows edits to config.yml."""
        return self.current_config()


def report(bus: Bus, error: BaseException) -> None:
    """Warn of a failure that nobody waits for."""
    if not isinstance(error, ChiError):
        bus.log("error", "background work raised", error)
    bus.warn(describe(error))
