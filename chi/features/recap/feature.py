"""A recap is made on request, and when a person's front end has been idle for a while."""

from __future__ import annotations

import asyncio

from chi.core.errors import ChiError
from chi.core.events import Event, Notice, TurnEnded, TurnStarted
from chi.engine.agent import Agent
from chi.engine.commands import command


class Recaps:
    def __init__(self, agent: Agent) -> None:
        self._agent, self._runtime = agent, agent.runtime
        self._waiting: asyncio.Task[None] | None = None
        agent.runtime.bus.subscribe(self.hear)

    @command("/recap", "sum up this session")
    async def show(self, arguments: str) -> str:
        return await self._recap()

    async def _recap(self) -> str:
        from chi.features.recap.writing import recap

        return await recap(self._agent)

    def hear(self, event: Event) -> None:
        if not isinstance(event, TurnStarted | TurnEnded):
            return
        if self._waiting:
            self._waiting.cancel()
            self._waiting = None
        runtime = self._runtime
        if (
            isinstance(event, TurnEnded)
            and runtime.bus.attended
            and runtime.config.flag("recap.enabled")
        ):
            self._waiting = runtime.jobs.background(self._recap_when_idle())

    async def _recap_when_idle(self) -> None:
        runtime = self._runtime
        await asyncio.sleep(runtime.config.number("recap.inactivity"))
        prompts = sum(message.starts_turn for message in runtime.session.messages)
        if not runtime.bus.attended or prompts < max(
            runtime.config.integer("recap.min_user_turns"), 1
        ):
            return
        try:
            runtime.bus.emit(Notice(f"recap: {await self._recap()}", kind="recap"))
        except ChiError as error:
            runtime.bus.log("warn", f"no recap: {error}")
