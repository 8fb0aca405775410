"""What a tool may ask of the session that it runs in."""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

if TYPE_CHECKING:
    import asyncio

    from chi.config.hosts import ModelRef
    from chi.config.load import Config
    from chi.core.events import Event, EventSink
    from chi.core.questions import Answer, Question
    from chi.models.types import Model
    from chi.sessions.inbox import Input
    from chi.sessions.owned import OwnedSession


Part = TypeVar("Part")


class SessionHost(Protocol):
    """Call it on the worker's event loop only."""

    @property
    def session(self) -> OwnedSession: ...

    @property
    def cwd(self) -> Path: ...

    @property
    def config(self) -> Config:
        """Follows edits to config.yml."""

    @property
    def model_ref(self) -> ModelRef:
        """Follows the record's `model_name` and `model_typed`."""

    @property
    def turn_id(self) -> str | None:
        """None between turns."""

    @property
    def terminals(self) -> int:
        """How many REPLs are attached."""

    @property
    def status(self) -> Mapping[str, Any]:
        """What `set_status` has set."""

    def model(self, name: str | None = None) -> Model:
        """The session's model, or the one that `name` refers to."""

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

    def submit(self, message: Input) -> None:
        """Queue a message durably. It joins the running turn or starts one."""

    def steer(self, text: str, source: str) -> None:
        """Add a message at the turn's next step; between turns, at the next turn's first."""

    def cancel_turn(self, reason: str, stopped_by: str | None = None) -> None:
        """`reason` is a `cancel_reason`: user, hook, ctrl_c or manual."""

    def cut_generation(self, reason: str) -> None:
        """Drop the reply being streamed and ask again, telling the model `reason`."""

    def background(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run until done or until the worker leaves. A failure becomes a warning."""

    def keep_alive(self, reason: str) -> AbstractContextManager[None]:
        """Hold off idle exit and restart; `reason` reads like "a reminder is set"."""

    def watch(self, folder: Path, changed: Callable[[], None]) -> None:
        """Call `changed` when files in `folder` do."""

    def part(self, kind: Callable[[Any], Part]) -> Part:
        """The session's one `kind(host)`, made on first use: a feature's state."""
