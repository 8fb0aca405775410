"""Talks to the worker on background threads, so that the keyboard never blocks."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from chi.client.stream import follow_in_thread
from chi.core.events import Event

if TYPE_CHECKING:
    from chi.client.session import SessionClient

Result = TypeVar("Result")
# `Post` runs a function on the front end's thread, and may be called from any thread.
Post = Callable[[Callable[[], object]], object]
Failed = Callable[[Exception], None]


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
        show_error: Failed,
        *,
        attended: bool,
    ) -> None:
        self._sessions, self._attended = sessions, attended
        self._post, self._receive, self._show_error = post, receive, show_error
        self._session: SessionClient | None = None
        self._requests: queue.SimpleQueue[tuple[Callable[[], Any], Callable[[Any], None], Failed]]
        self._requests = queue.SimpleQueue()
        threading.Thread(target=self._serve, daemon=True).start()

    def open(self, session_id: str | None, failed: Failed, *, resumes: bool) -> None:
        """Move to a session, or to its next worker. If that fails, nothing changes."""
        self._requests.put((partial(self._open, session_id, resumes), lambda _: None, failed))

    def request(
        self,
        action: Callable[[SessionClient], Result],
        done: Callable[[Result], None] = lambda _: None,
        failed: Failed | None = None,
    ) -> None:
        def run() -> Result:
            assert self._session, "requests follow the first Attached"
            return action(self._session)

        self._requests.put((run, done, failed or self._show_error))

    def _serve(self) -> None:
        while True:
            work, done, failed = self._requests.get()
            try:
                self._post(partial(done, work()))
            except Exception as error:
                self._post(partial(failed, error))

    def _open(self, session_id: str | None, resumes: bool) -> None:
        session = self._sessions.attach(session_id, attended=self._attended)
        stream = session.follow(resumes=resumes)
        previous, self._session = self._session, session
        deliver = partial(self._deliver, session)
        follow_in_thread(chain(stream.missed, stream), lambda at: self._post(partial(deliver, at)))
        if previous:
            previous.detach()

    def _deliver(self, session: SessionClient, event: Event) -> None:
        if session is self._session:
            self._receive(event)
