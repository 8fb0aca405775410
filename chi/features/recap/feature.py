"""A recap is made when a terminal that is attached has been idle for a while."""

from __future__ import annotations

import asyncio

from chi.core.errors import ChiError
from chi.core.events import Event, Notice, TurnEnded, TurnStarted
from chi.engine.agent import Host


def attach(host: Host) -> None:
    host.subscribe(_IdleRecaps(host).hear)


class _IdleRecaps:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._waiting: asyncio.Task[None] | None = None

    def hear(self, event: Event) -> None:
        if not isinstance(event, TurnStarted | TurnEnded):
            return
        if self._waiting:
            self._waiting.cancel()
            self._waiting = None
        host = self._host
        if isinstance(event, TurnEnded) and host.terminals and host.config.flag("recap.enabled"):
            self._waiting = host.background(self._recap_when_idle())

    async def _recap_when_idle(self) -> None:
        host = self._host
        await asyncio.sleep(host.config.number("recap.inactivity"))
        prompts = sum(message.starts_turn for message in host.session.messages)
        if not host.terminals or prompts < max(host.config.integer("recap.min_user_turns"), 1):
            return
        from chi.features.recap.writing import recap

        try:
            host.emit(Notice(f"recap: {await recap(host)}"))
        except ChiError as error:
            host.log("warn", f"no recap: {error}")
