"""The session's `Turns`: how features steer or cancel the running turn, and queue the next."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Protocol

from chi.core.messages import USER, Message
from chi.sessions.inbox import Input, put_input
from chi.sessions.sidecar import Sidecar


class Stoppable(Protocol):
    id: str

    def cancel(self, reason: str, stopped_by: str | None = None) -> None: ...

    def cut(self, reason: str) -> None: ...


class TurnControl:
    def __init__(self, sidecar: Sidecar, input_came: Callable[[], None]) -> None:
        self._sidecar, self._input_came = sidecar, input_came
        self.running: Stoppable | None = None
        self.steers: list[Message] = []

    @property
    def id(self) -> str | None:
        return self.running.id if self.running else None

    def submit(self, message: Input) -> None:
        put_input(self._sidecar, message)
        asyncio.get_running_loop().call_soon(self._input_came)

    def steer(self, text: str, source: str) -> None:
        self.steers.append(Message(USER, text, kind="steer", source=source))

    def cancel(self, reason: str, stopped_by: str | None = None) -> None:
        if self.running:
            self.running.cancel(reason, stopped_by)

    def cut(self, reason: str) -> None:
        if self.running:
            self.running.cut(reason)
