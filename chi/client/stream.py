"""A session's events, as an iterator."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager

from chi.client.connection import Connection
from chi.core import events
from chi.core.errors import describe


class EventStream(AbstractContextManager["EventStream"]):
    """A session's events from the moment it is made. Close it, or use it in a `with`."""

    def __init__(
        self, connection: Connection, *, attended: bool | None = None, resumes: bool = False
    ) -> None:
        """A front end passes `attended`, which says whether a person is using it."""
        self._connection = connection
        self._ended = False
        try:
            reply = connection.request("follow", attended=attended, resumes=resumes)
        except BaseException:
            connection.close()
            raise
        # With `resumes`, how inputs began and ended in this worker before the stream did.
        self.missed = list(filter(None, map(events.from_json, reply.get("missed", ()))))

    def received(self) -> list[events.Event]:
        """Return the events that have arrived, starting with `Attached` and the turn's replay."""
        return list(filter(None, map(events.from_json, self._connection.received())))

    def __iter__(self) -> Iterator[events.Event]:
        return self

    def __next__(self) -> events.Event:
        """Block for the next event. The last is `WorkerLeft`, unless the stream is closed first."""
        while not self._ended:
            frame = self._connection.read()
            if self._ended:
                break
            event = events.from_json(frame) if frame else events.WorkerLeft("gone")
            if isinstance(event, events.WorkerLeft):
                self.close()
            if event:
                return event
        raise StopIteration

    def close(self) -> None:
        self._ended = True
        self._connection.close()

    def __exit__(self, *_: object) -> None:
        self.close()


def follow_in_thread(
    stream: Iterable[events.Event], receive: Callable[[events.Event], object]
) -> None:
    """Pass each event to `receive`, on a new thread. A stream that breaks ends in `WorkerLeft`."""

    def read() -> None:
        try:
            for event in stream:
                receive(event)
        except Exception as error:
            receive(events.WorkerLeft("error", describe(error)))

    threading.Thread(target=read, daemon=True).start()
