"""The sandbox's end of the protocol: JSON lines on a socket.

Threads do the reading and the writing, so that an interrupt can never tear a frame, replies
arrive while a cell computes, and the model's own threads may make calls.
"""

from __future__ import annotations

import itertools
import json
import os
import signal
import socket
import threading
import time
from collections.abc import Iterable
from queue import SimpleQueue
from typing import Any

FRAME_BYTES = 64 << 20
TOO_LARGE = f"Error: more than {FRAME_BYTES >> 20} MiB can't leave the REPL at once"


class HostReply:
    """The host's answer to one request, once it has come."""

    def __init__(self, value: Any = None) -> None:
        self.value = value
        self.arrived = threading.Event()
        if value is not None:
            self.arrived.set()


class Channel:
    def __init__(self, link: socket.socket) -> None:
        self.cells: SimpleQueue[dict[str, Any]] = SimpleQueue()
        self.context_updates: SimpleQueue[dict[str, Any]] = SimpleQueue()
        self.stall_seconds = 900.0
        self._link = link
        self._outbox: SimpleQueue[bytes] = SimpleQueue()
        self._replies: dict[int, HostReply] = {}
        self._ids = itertools.count(1)
        self._heard = time.monotonic()
        # The threads inherit the mask, which leaves interrupts to the thread that runs cells.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        for work in (self._read, self._write):
            threading.Thread(target=work, daemon=True).start()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})

    def send(self, kind: str, /, **fields: Any) -> bool:
        """Send a frame. Returns False if it is too large."""
        text = json.dumps({"type": kind, **fields}, ensure_ascii=False)
        line = text.encode(errors="replace") + b"\n"
        if len(line) > FRAME_BYTES:
            return False
        self._outbox.put(line)
        return True

    def request(self, kind: str, /, **fields: Any) -> HostReply:
        rid = next(self._ids)
        reply = self._replies[rid] = HostReply()
        if self.send(kind, rid=rid, **fields):
            return reply
        del self._replies[rid]
        return HostReply(TOO_LARGE)

    def call(self, kind: str, /, **fields: Any) -> Any:
        reply = self.request(kind, **fields)
        return reply.value if self.wait([reply]) else "Error: the host did not answer"

    def wait(self, replies: Iterable[HostReply], timeout: float | None = None) -> bool:
        """Wait with the cell's clock paused. False if `timeout` passes or the host goes silent."""
        missing = [reply for reply in replies if not reply.arrived.is_set()]
        if not missing:
            return True
        began = time.monotonic()
        deadline = float("inf") if timeout is None else began + timeout
        self.send("waiting", change=1)
        try:
            for reply in missing:
                while not reply.arrived.is_set():
                    stalls_at = max(self._heard, began) + self.stall_seconds
                    left = min(deadline, stalls_at) - time.monotonic()
                    if left <= 0:
                        return False
                    reply.arrived.wait(left)
            return True
        finally:
            self.send("waiting", change=-1)

    def _read(self) -> None:
        try:
            for line in self._link.makefile("rb"):
                self._heard = time.monotonic()
                frame = json.loads(line)
                if frame["type"] == "exec":
                    self.cells.put(frame)
                elif frame["type"] == "load_context":
                    self.context_updates.put(frame)
                elif frame["type"] == "reply" and (reply := self._replies.pop(frame["rid"], None)):
                    reply.value = frame["value"]
                    reply.arrived.set()
        finally:
            # The host is gone or out of reach, and no sandbox may outlive it.
            os._exit(71)

    def _write(self) -> None:
        try:
            while True:
                self._link.sendall(self._outbox.get())
        finally:
            os._exit(71)
