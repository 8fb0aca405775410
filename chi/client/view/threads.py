"""Talks to the worker on background threads, so that the keyboard never blocks."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Protocol, TypeVar

from chi.client.stream import follow_in_thread
from chi.core.events import Event

if TYPE_CHECKING:
    from chi.client.session import SessionClient

Result = TypeVar("Result")
# `Post` runs a function on the front end's thread, and may be called from any thread.
Post = Callable[[Callable[[], object]], object]


class SessionOpener(Protocol):
    def attach(self, session_id: str | None, *, attended: bool) -> SessionClient:
        """Return the client of a session, or of a new one if `session_id` is None."""


class SessionThreads:
    """Requests run in order on one thread. Events and results come back through `post`."""

    def __init__(
        self,
        sessions: SessionOpener,
        post: Post,
        receive: Callable[[Event], None],
        *,
        attended: bool,
    ) -> None:
        self._attended = attended
        self._sessions, self._post, self._receive = sessions, post, receive
        self._session: SessionClient | None = None
        self._requests: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        threading.Thread(target=self._serve, daemon=True).start()

    def open(self, session_id: str | None, failed: Callable[[Exception], None]) -> None:
        """Move to a session, or to its next worker. If that fails, nothing changes."""
        self._queue(partial(self._open, session_id), lambda _: None, failed)

    def request(
        self,
        action: Callable[[SessionClient], Result],
        failed: Callable[[Exception], None],
        done: Callable[[Result], None] = lambda _: None,
    ) -> None:
        def run() -> Result:
            assert self._session, "requests follow the first Attached"
            return action(self._session)

        self._queue(run, done, failed)

    def _queue(
        self,
        work: Callable[[], Result],
        done: Callable[[Result], None],
        failed: Callable[[Exception], None],
    ) -> None:
        def run() -> None:
            try:
                self._post(partial(done, work()))
            except Exception as error:
                self._post(partial(failed, error))

        self._requests.put(run)

    def _serve(self) -> None:
        while True:
            self._requests.get()()

    def _open(self, session_id: str | None) -> None:
        session = self._sessions.attach(session_id, attended=self._attended)
        stream = session.follow()
        previous, self._session = self._session, session
        follow_in_thread(stream, lambda event: self._post(partial(self._deliver, session, event)))
        if previous:
            previous.detach()

    def _deliver(self, session: SessionClient, event: Event) -> None:
        if session is self._session:
            self._receive(event)
