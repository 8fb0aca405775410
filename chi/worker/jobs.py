"""The session's `Jobs`: work that goes on beside its turns."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine
from typing import Any

from chi.runtime import Bus, report
from chi.worker.lifetime import Lifetime
from chi.worker.watching import Watcher


class WorkerJobs:
    def __init__(self, lifetime: Lifetime, watcher: Watcher, bus: Bus) -> None:
        self.keep_alive, self.watch, self._bus = lifetime.hold, watcher.watch, bus
        self.tasks: set[asyncio.Task[None]] = set()

    def background(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        def finished(task: asyncio.Task[None]) -> None:
            self.tasks.discard(task)
            if not task.cancelled() and (error := task.exception()):
                report(self._bus, error)

        task = asyncio.create_task(work)
        self.tasks.add(task)
        task.add_done_callback(finished)
        return task
