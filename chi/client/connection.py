"""A client's connection to a worker, which is started if none is running."""

from __future__ import annotations

import json
import os
import time
from _socket import AF_UNIX, SHUT_RDWR, socket  # Importing `socket` is slower.
from collections import deque
from contextlib import AbstractContextManager, suppress
from typing import Any

from chi.core import errors
from chi.core.errors import (
    ChiError,
    SessionBusyError,
    SessionError,
    SessionNotFoundError,
    WorkerGoneError,
    WorkerStuckError,
)
from chi.core.version import VERSION
from chi.sessions.address import frame, socket_address
from chi.sessions.sidecar import Owner, Sidecar

Json = dict[str, Any]

_HELLO_TIMEOUT_SECONDS = 15
_START_SECONDS = 60
_START_TRIES = 2
_RELEASE_SECONDS = 10


class Connection(AbstractContextManager["Connection"]):
    """A connection to a worker. Passing a `deadline` (monotonic) raises `TimeoutError`."""

    def __init__(self, sidecar: Sidecar, channel: socket) -> None:
        self.sidecar, self._socket = sidecar, channel
        self.hello: Json = {}
        # Whether this client started the worker.
        self.started = False
        self._frames: deque[Json] = deque()
        self._partial = bytearray()

    def read(self, deadline: float | None = None) -> Json | None:
        """Return the next frame, or None once the worker has closed the connection."""
        while not self._frames:
            if not self._receive(deadline):
                return None
        return self._frames.popleft()

    def request(self, op: str, deadline: float | None = None, **fields: Any) -> Json:
        """Send a request and return the reply, or raise the error that the worker reports.

        Other frames that arrive meanwhile are kept for `read`.
        """
        with suppress(OSError):
            self._socket.settimeout(None)
            self._socket.sendall(frame({"op": op, **fields}))
        while (reply := next((f for f in self._frames if f["type"] == "reply"), None)) is None:
            if not self._receive(deadline):
                raise WorkerGoneError(f"the worker of session {self.sidecar.short_id} is gone")
        self._frames.remove(reply)
        _raise_error(reply)
        return reply

    def received(self) -> list[Json]:
        """Return the frames that have arrived and not been read, without blocking."""
        frames, self._frames = list(self._frames), deque()
        return frames

    def warnings(self) -> list[str]:
        """Return the warnings among the frames that have not been read."""
        return list(filter(None, map(warning_in, self._frames)))

    def _receive(self, deadline: float | None) -> bool:
        try:
            left = None if deadline is None else min(deadline - time.monotonic(), 1e8)
            if left is not None and left <= 0:
                raise TimeoutError
            self._socket.settimeout(left)
            data = self._socket.recv(1 << 20)
        except TimeoutError:
            raise
        except OSError:
            return False
        self._partial += data
        if b"\n" in data:
            *lines, self._partial = self._partial.split(b"\n")
            self._frames.extend(map(json.loads, lines))
        return bool(data)

    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(SHUT_RDWR)  # This wakes a thread that is blocked reading.
        self._socket.close()

    def __exit__(self, *_: object) -> None:
        self.close()


def _raise_error(reply: Json) -> None:
    if "error" in reply:
        kind = getattr(errors, reply.get("kind", ""), ChiError)
        raise kind(reply["error"])


def warning_in(frame: Json) -> str | None:
    if frame["type"] != "notice" or frame["level"] == "info":
        return None
    return f"{frame['source']}: {frame['text']}" if frame["source"] else str(frame["text"])


def find_worker(sidecar: Sidecar, deadline: float | None = None) -> Connection | None:
    """Connect to the session's worker, or return None if none is listening."""
    channel = socket(AF_UNIX)
    connection = Connection(sidecar, channel)
    hello_deadline = time.monotonic() + _HELLO_TIMEOUT_SECONDS
    try:
        with socket_address(sidecar) as address:
            channel.connect(address)
        connection.hello = connection.read(min(hello_deadline, deadline or hello_deadline)) or {}
    except TimeoutError:
        if deadline and deadline < hello_deadline:
            raise
        raise WorkerStuckError(
            f"{sidecar.owner() or 'a worker'} holds session {sidecar.short_id} but doesn't "
            f"respond; if it is stuck, `chi sessions stop {sidecar.short_id}` ends it, "
            "and nothing that it accepted is lost"
        ) from None
    except OSError:
        pass
    finally:
        if not connection.hello:
            channel.close()
    return connection if connection.hello else None


def connect(sidecar: Sidecar, deadline: float | None = None) -> Connection:
    """Connect to the session's worker, and start or upgrade it if needed."""
    connection = find_worker(sidecar, deadline)
    if connection and connection.hello["version"] != VERSION and connection.hello["detached"]:
        with suppress(SessionError):  # A busy worker refuses, and finishes its work first.
            connection.request("leave", reason="restart")
            connection.close()
            connection = None
    connection = connection or _start(sidecar)
    if not connection.hello["detached"] and connection.hello["pid"] != os.getpid():
        connection.close()
        raise busy_error(sidecar)
    return connection


def busy_error(sidecar: Sidecar) -> SessionBusyError:
    holder = sidecar.owner() or "another process"
    return SessionBusyError(f"{holder} holds the session; use it there, or end it first")


def our_worker(sidecar: Sidecar) -> Owner | None:
    """Return the session's owner. Raise if it is on another machine or another terminal."""
    owner = sidecar.owner()
    if owner and (owner.foreign or (owner.kind == "tui" and owner.pid != os.getpid())):
        raise busy_error(sidecar)
    return owner


def await_release(sidecar: Sidecar) -> None:
    """Wait for the session's owner to exit. Raise `SessionBusyError` if it doesn't."""
    deadline = time.monotonic() + _RELEASE_SECONDS
    while owner := sidecar.owner():
        if owner.foreign or time.monotonic() > deadline:
            raise busy_error(sidecar)
        time.sleep(0.005)


def _start(sidecar: Sidecar) -> Connection:
    _require_record(sidecar)
    with sidecar.starting():
        if connection := find_worker(sidecar):
            return connection
        for _ in range(_START_TRIES):  # A worker can be killed just as it starts.
            await_release(sidecar)
            _require_record(sidecar)
            output = _launch(sidecar)
            if connection := find_worker(sidecar):
                connection.started = True
                return connection
    last_line = output.strip().rpartition("\n")[2] or "it gave no reason"
    raise SessionError(f"the worker of session {sidecar.short_id} did not start: {last_line}")


def _require_record(sidecar: Sidecar) -> None:
    if not sidecar.record_path.exists():
        raise SessionNotFoundError(f"no session {sidecar.id}")


def _launch(sidecar: Sidecar) -> str:
    """Start a worker and return its output. Raise the start-up error that it reports."""
    from select import select

    from chi.client.launch import launch

    worker, output = launch(sidecar.id), b""
    try:
        worker.go()
        while select([worker.report], [], [], _START_SECONDS)[0]:
            chunk = os.read(worker.report, 65536)
            output += chunk
            if not chunk or b'\n{"type":"started"' in output:
                break
    except ConnectionError:
        pass  # The spare worker exited just as it was claimed.
    finally:
        os.close(worker.report)
    printed, mark, report = output.decode(errors="replace").partition('\n{"type":"started"')
    if mark:
        _raise_error(json.loads(mark + report.partition("\n")[0]))
    return printed
