"""When a worker exits: on request, on a failure, after its idle time, or if too many are idle."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Thread

from chi.client.connection import find_worker
from chi.config.load import Config
from chi.core import paths
from chi.core.errors import ChiError
from chi.core.files import make_dir
from chi.core.stamps import queue_stamp
from chi.sessions.inbox import input_files
from chi.sessions.sidecar import Sidecar, names_in
from chi.worker.clients import Clients
from chi.worker.questions import Questions

MAX_IDLE_WORKERS = 8
_STARTER_SECONDS = 60


class Lifetime:
    def __init__(
        self,
        sidecar: Sidecar,
        config: Callable[[], Config],
        clients: Clients,
        questions: Questions,
        *,
        detached: bool,
    ) -> None:
        self._sidecar, self._config = sidecar, config
        self._clients, self._questions, self.detached = clients, questions, detached
        # Why the worker exits, and the error if one caused it.
        self.leaving: str | None = None
        self.failure: BaseException | None = None
        # True while a turn or a command runs. Whoever changes this must call `review`.
        self.busy = False
        self._must_leave = asyncio.Event()
        self._holds: list[str] = []
        self._timer: asyncio.TimerHandle | None = None
        self._marker: Path | None = None
        # Don't count as idle until the process that started this worker connects, or has had time
        # to.
        loop = asyncio.get_running_loop()
        self._starter_due: asyncio.TimerHandle | None = loop.call_later(
            _STARTER_SECONDS, self.client_connected
        )

    def leave(self, reason: str) -> None:
        self.leaving = self.leaving or reason
        self._must_leave.set()

    def fail(self, error: BaseException) -> None:
        """Exit because of an error outside a turn's control. The next owner recovers from disk."""
        self.failure = self.failure or error
        self.leave("error")

    async def until_leaving(self) -> str:
        await self._must_leave.wait()
        self._stop_idling()
        return self.leaving or ""

    def client_connected(self) -> None:
        """Note that a client has connected."""
        if self._starter_due:
            self._starter_due.cancel()
            self._starter_due = None
        self.review()

    @contextmanager
    def hold(self, reason: str) -> Iterator[None]:
        self._holds.append(reason)
        self.review()
        try:
            yield
        finally:
            self._holds.remove(reason)
            self.review()

    def unfinished(self) -> str | None:
        """Describe what exiting now would lose, or return None if nothing."""
        if self._questions.open:
            return "a question is waiting"
        if self.busy:
            return "a turn is running"
        if input_files(self._sidecar):
            return "a message is queued"
        return next(iter(self._holds), None)

    @property
    def idle(self) -> bool:
        return not (self._starter_due or self._clients.peers or self.unfinished())

    def review(self) -> None:
        """Start or stop the idle timer. Call this after anything that may change `idle`."""
        if self.leaving or not self.detached or not self.idle:
            self._stop_idling()
        elif self._marker is None:
            if minutes := self._config().number("session.idle_exit_minutes"):
                loop = asyncio.get_running_loop()
                self._timer = loop.call_later(minutes * 60, self.leave, "idle")
            self._marker = paths.state_dir() / "idle" / f"{queue_stamp()}-{self._sidecar.id}"
            with suppress(OSError, ChiError):
                make_dir(self._marker.parent)
                self._marker.touch(0o600)
                Thread(target=_retire_oldest, args=[self._marker.parent], daemon=True).start()

    def _stop_idling(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._marker:
            with suppress(OSError):
                self._marker.unlink()
        self._timer = self._marker = None


def _retire_oldest(folder: Path) -> None:
    """Ask the oldest idle workers to exit, if there are too many.

    Each idle worker has a marker file in `folder`, named by the time at which it went idle.
    """
    for name in names_in(folder)[:-MAX_IDLE_WORKERS]:
        with suppress(OSError, ChiError):
            (folder / name).unlink(missing_ok=True)
            if other := find_worker(Sidecar(name.partition("-")[2])):
                with other:
                    other.request("retire")
