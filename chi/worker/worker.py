"""The one object that owns a session, in its own process or in a terminal's."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from chi.config.hosts import ModelRef, resolve_model, resolve_stored
from chi.config.load import load_config
from chi.config.secrets import mask
from chi.core import paths
from chi.core.errors import ChiError, ConfigError, SessionError, describe
from chi.core.events import Event, EventSink, StatusChanged, TurnEnded, WorkerLeft
from chi.core.log import Log, log_path
from chi.core.messages import USER, Message
from chi.core.questions import Answer, Question
from chi.engine.commands import Command
from chi.engine.hooks import Hooks, WorkerLeaving
from chi.engine.toolbox import builtin_tools
from chi.models.calls.pool import ModelPool
from chi.models.types import Model
from chi.runtime import Part
from chi.sessions import outcomes
from chi.sessions.inbox import Input, put_input
from chi.sessions.owned import OwnedSession
from chi.worker import features
from chi.worker import startup as arrival
from chi.worker.clients import Audience
from chi.worker.lifetime import Lifetime
from chi.worker.mailbox import Mailbox
from chi.worker.questions import Questions
from chi.worker.scheduler import Scheduler
from chi.worker.socket_server import Listener
from chi.worker.turns import RunningTurn
from chi.worker.watching import Watcher

# Watches start when the first turn ends, or after this long.
_WATCH_DELAY_SECONDS = 0.25
_WIND_DOWN_SECONDS = 3


class Worker:
    """Implements `chi.engine.agent.Host`."""

    def __init__(
        self, session: OwnedSession, *, detached: bool, interactive: bool, verbose: bool = False
    ) -> None:
        self.session, self.detached, self.interactive = session, detached, interactive
        self.cwd = Path(session.record.working_directory)
        self.config = load_config()
        self.status: dict[str, Any] = {}
        self.turn: RunningTurn | None = None
        self.steers: list[Message] = []
        self.leaving: str | None = None
        self.failure: str | None = None
        self.hooks = Hooks()
        self.tools = builtin_tools(self.config)
        self.commands: dict[str, Command] = {}
        self.audience = Audience()
        self.questions = Questions(self, self.audience)
        self.scheduler = Scheduler(self)
        self.mailbox = Mailbox(self, self.scheduler.advance)
        self.lifetime = Lifetime(self)
        self._listener = Listener(self)
        self._watcher = Watcher()
        self._pool = ModelPool(lambda: self.config)
        self._resolved: tuple[object, ModelRef] | None = None
        self._parts: dict[object, Any] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._must_leave = asyncio.Event()
        file = None if self.config.flag("log.disable") else log_path(self.config.text("log.file"))
        self._log = Log(file, self.config.text("log.level"), session.id[:8], echo=verbose)

    async def start(self) -> None:
        """Raises what the user must fix before this session can go on."""
        arrival.check(self)
        arrival.settle(self.session)
        self._warn_of_config()
        self.show_settings()
        features.attach_all(self)
        self.watch(self.session.sidecar.input, self.scheduler.advance)
        self.watch(self.session.sidecar.notes, self.scheduler.advance)
        if paths.config_dir().is_dir():
            self.watch(paths.config_dir(), self.reload_config)
        self.subscribe(self._observe)
        await self._listener.open()
        asyncio.get_running_loop().call_later(_WATCH_DELAY_SECONDS, self._watcher.start)
        self.log("info", "worker started")

    async def serve(self) -> None:
        """Work until told to leave, then wind down."""
        self.scheduler.advance()
        await self._must_leave.wait()
        self._listener.close()
        self._watcher.close()
        self.lifetime.close()
        self.scheduler.cancel("manual")
        await self.scheduler.finish(_WIND_DOWN_SECONDS + 1)
        with suppress(TimeoutError):
            async with asyncio.timeout(_WIND_DOWN_SECONDS):
                await self.notify(WorkerLeaving(self.leaving or ""))
                await self._pool.aclose()
        await self._say_goodbye()

    async def _say_goodbye(self) -> None:
        if self.failure:
            self.audience.tell(outcomes.worker_failed(self.session.id, self.failure))
        elif self.leaving == "stopped":
            self.audience.tell(outcomes.stopped(self.session.id))
        self.emit(WorkerLeft(self.leaving or "", self.failure or ""))
        self.log("info", f"worker left ({self.leaving})")
        for task in self._tasks:
            task.cancel()
        closing = list(self._tasks)
        for peer in self.audience.peers:
            peer.writer.close()
            closing.append(asyncio.create_task(peer.closed()))
        if closing:
            await asyncio.wait(closing, timeout=_WIND_DOWN_SECONDS)

    def leave(self, reason: str) -> None:
        self.leaving = self.leaving or reason
        self._must_leave.set()

    def fail(self, error: BaseException) -> None:
        """Leave over an error outside a turn's control. The next owner recovers from disk."""
        self.log("error", "the worker failed", error)
        self.failure = self.failure or mask(describe(error), self.config)
        self.leave("error")

    def reload_config(self) -> None:
        try:
            config = load_config()
        except ConfigError as error:
            self.warn(f"{error}; going on with the settings from before")
            return
        if config is not self.config:
            self.config = config
            self._warn_of_config()

    def _warn_of_config(self) -> None:
        for warning in self.config.warnings:
            self.warn(warning)

    def show_settings(self) -> None:
        record = self.session.record
        self.set_status(
            model=record.model_name,
            thinking=record.chi.get("thinking"),
            read_only=self.session.sidecar.read_only or None,
        )

    def _observe(self, event: Event) -> None:
        if isinstance(event, TurnEnded):
            self.log("info", f"turn {event.status} in {event.seconds} s {event.reason}".rstrip())
            asyncio.get_running_loop().call_later(0.01, self._watcher.start)
        elif not event.type.endswith("_delta"):
            self._log.write("debug", event.type)

    def is_command(self, message: Input) -> bool:
        """Only another program's file can be one: chi's clients run commands over the socket."""
        return message.foreign and self.scheduler.find_command(message.prompt) is not None

    async def notify(self, point: object) -> None:
        """Fire hooks whose failure must not undo what has already happened."""
        try:
            await self.hooks.fire(point)
        except Exception as error:
            self._report(error)

    def _report(self, error: BaseException) -> None:
        if not isinstance(error, ChiError):
            self.log("error", "background work raised", error)
        self.warn(describe(error))

    # What follows is the `Host` protocol.

    @property
    def model_ref(self) -> ModelRef:
        record = self.session.record
        key = (self.config, record.model_name, record.model_typed)
        if self._resolved is None or self._resolved[0] != key:
            try:
                self._resolved = key, resolve_stored(*key)
            except ConfigError as error:
                raise SessionError(
                    f"session {record.id[:8]} runs on {record.model_name}, but {error}. "
                    f"To go on with another model: chi --resume {record.id[:8]} --model MODEL"
                ) from error
        return self._resolved[1]

    @property
    def turn_id(self) -> str | None:
        return self.turn.id if self.turn else None

    @property
    def terminals(self) -> int:
        return sum(peer.is_terminal for peer in self.audience.peers)

    def model(self, name: str | None = None) -> Model:
        return self._pool.get(resolve_model(self.config, name) if name else self.model_ref)

    def emit(self, event: Event) -> None:
        self.audience.emit(event)

    def subscribe(self, sink: EventSink) -> None:
        def guarded(event: Event) -> None:
            try:
                sink(event)
            except Exception as error:
                self._report(error)

        self.audience.subscribers.append(guarded)

    def warn(self, text: str) -> None:
        if self.audience.warn(mask(text, self.config)):
            self.log("warn", text)

    def log(self, level: str, text: str, error: BaseException | None = None) -> None:
        if error:
            from traceback import format_exception

            text += "\n" + "".join(format_exception(error))
        self._log.write(level, mask(text, self.config))

    def set_status(self, **values: Any) -> None:
        changed = {key: value for key, value in values.items() if self.status.get(key) != value}
        if changed:
            merged = self.status | changed
            self.status = {key: value for key, value in merged.items() if value is not None}
            self.emit(StatusChanged(changed))

    async def ask(self, question: Question) -> Answer | None:
        return await self.questions.ask(question) if self.interactive else None

    def submit(self, message: Input) -> None:
        put_input(self.session.sidecar, message)
        asyncio.get_running_loop().call_soon(self.scheduler.advance)

    def steer(self, text: str, source: str) -> None:
        self.steers.append(Message(USER, mask(text, self.config), kind="steer", source=source))

    def cancel_turn(self, reason: str, stopped_by: str | None = None) -> None:
        self.scheduler.cancel(reason, stopped_by)

    def cut_generation(self, reason: str) -> None:
        if self.turn:
            self.turn.cut(reason)

    def background(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        def finished(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()):
                self._report(error)

        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(finished)
        return task

    def keep_alive(self, reason: str) -> AbstractContextManager[None]:
        return self.lifetime.hold(reason)

    def watch(self, folder: Path, changed: Callable[[], None]) -> None:
        self._watcher.watch(folder, changed)

    def part(self, kind: Callable[[Any], Part]) -> Part:
        if kind not in self._parts:
            self._parts[kind] = kind(self)
        made: Part = self._parts[kind]
        return made
