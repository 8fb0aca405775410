"""The one turn or command that a worker runs at a time. Features know it as `Turns`."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Any

from chi.core.errors import SessionBusyError
from chi.core.messages import USER, Message
from chi.sessions.inbox import Input, put_input
from chi.sessions.sidecar import Sidecar
from chi.worker.lifetime import Lifetime
from chi.worker.turns import RunningTurn


class JobSlot:
    def __init__(self, sidecar: Sidecar, lifetime: Lifetime, advance: Callable[[], None]) -> None:
        """`advance` is called whenever something else may be due to start."""
        self._sidecar, self._lifetime, self._advance = sidecar, lifetime, advance
        self.job: asyncio.Task[Any] | None = None
        # The job's turn, until it is saved.
        self.turn: RunningTurn | None = None
        self.steers: list[Message] = []
        # The running commands, including those that may run beside the job.
        self.commands: set[asyncio.Task[Any]] = set()

    @property
    def id(self) -> str | None:
        return self.turn.id if self.turn else None

    def submit(self, message: Input) -> None:
        put_input(self._sidecar, message)
        asyncio.get_running_loop().call_soon(self._advance)

    def steer(self, text: str, source: str) -> None:
        self.steers.append(Message(USER, text, kind="steer", source=source))

    def cancel(self, reason: str, stopped_by: str | None = None) -> None:
        if self.turn:
            self.turn.cancel(reason, stopped_by)

    def cut(self, reason: str) -> None:
        if self.turn:
            self.turn.cut(reason)

    def turn_saved(self) -> None:
        self.turn = None
        self.steers.clear()

    @property
    def is_settling(self) -> bool:
        """Whether all that is left of the job is the hooks that run after a turn."""
        return bool(self.job and not self.turn and not self.commands)

    def hold(self, job: asyncio.Task[Any]) -> None:
        """Start nothing else until `job` is done."""

        def finished(job: asyncio.Task[Any]) -> None:
            self.job, self._lifetime.busy = None, False
            if not job.cancelled() and (error := job.exception()):
                self._lifetime.fail(error)
            self._advance()

        self.job, self._lifetime.busy = job, True
        job.add_done_callback(finished)
        self._lifetime.review()

    async def admit_command(self, *, alone: bool) -> None:
        """Count the current task as a command. One that must run `alone` becomes the job."""
        task = asyncio.current_task()
        assert task
        if self.job is not task:  # A command that came from a file is the job already.
            await self.settle()
            if alone and self.job:
                raise SessionBusyError("busy: wait for the turn to end")
            if alone:
                self.hold(task)
        self.commands.add(task)
        task.add_done_callback(self.commands.discard)

    async def settle(self) -> None:
        """Wait for the hooks that run after a turn, so that the next request isn't told "busy"."""
        if self.is_settling:
            await self.finish(timeout=5)

    async def finish(self, timeout: float) -> None:
        if self.job:
            await asyncio.wait([self.job], timeout=timeout)

    def cancel_all(self, reason: str) -> bool:
        """Cancel the running turn and commands. Return whether there were any."""
        self.cancel(reason)
        for command in self.commands:
            command.cancel()
        return bool(self.turn or self.commands)
