"""The one turn or command that a worker runs at a time."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Any

from chi.core.errors import SessionBusyError
from chi.worker.lifetime import Lifetime
from chi.worker.turn_control import TurnControl


class JobSlot:
    def __init__(
        self,
        turns: TurnControl,
        lifetime: Lifetime,
        on_end: Callable[[BaseException | None], None],
    ) -> None:
        self._turns, self._lifetime, self._on_end = turns, lifetime, on_end
        self.job: asyncio.Task[Any] | None = None
        # The running commands, including those that may run beside the job.
        self.commands: set[asyncio.Task[Any]] = set()

    @property
    def is_settling(self) -> bool:
        """Whether all that is left of the job is the hooks that run after a turn."""
        return bool(self.job and not self._turns.running and not self.commands)

    def hold(self, job: asyncio.Task[Any]) -> None:
        """Start nothing else until `job` is done."""

        def finished(job: asyncio.Task[Any]) -> None:
            self.job, self._lifetime.busy = None, False
            self._on_end(None if job.cancelled() else job.exception())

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

    def cancel(self, reason: str) -> bool:
        """Cancel the running turn and commands. Return whether there were any."""
        if turn := self._turns.running:
            turn.cancel(reason)
        for command in self.commands:
            command.cancel()
        return bool(turn or self.commands)
