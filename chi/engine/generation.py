"""Makes a turn's requests to the model, any of which can be cut short."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from chi.core.errors import ModelError, StorageError
from chi.core.events import (
    Event,
    GenerationFinished,
    GenerationStarted,
    TextDelta,
    TextDiscarded,
    ThinkingDelta,
)
from chi.core.messages import MODEL, Message
from chi.engine.agent import Agent
from chi.engine.hooks import BeforeRequest, LeadStep
from chi.engine.request import next_request
from chi.models.types import Reply, Request


class Generation:
    def __init__(self, agent: Agent, input_waits: Callable[[], bool]) -> None:
        self._agent, self._runtime, self._input_waits = agent, agent.runtime, input_waits
        self._task: asyncio.Task[Reply] | None = None
        self._text: list[str] = []
        self._thinking_since: float | None = None
        # What to tell the model after `cut`. It is empty if a new message caused the cut.
        self.cut_reason: str | None = None

    def cut(self, reason: str) -> None:
        if self._task and self._task.cancel():
            self.cut_reason = reason

    async def run(self, step: int) -> Reply | None:
        """Return the reply, or None if it was cut. A canceled reply's text stays in the history."""
        agent, models, emit = self._agent, self._runtime.models, self._runtime.bus.emit
        self._text, self._thinking_since, self.cut_reason = [], None, None
        await agent.hooks.fire(scripted := LeadStep(step))
        if scripted.reply:
            emit(GenerationStarted(step))
            if scripted.reply.text:
                emit(TextDelta(scripted.reply.text))
            return scripted.reply
        while True:
            point = BeforeRequest(step, await next_request(agent))
            await agent.hooks.fire(point)
            emit(GenerationStarted(step))
            started = time.monotonic()
            try:
                reply = await self._complete(point.request)
                break
            except ModelError as error:
                if not (error.overflow and await agent.window.shrink(error)):
                    raise
        if reply is None:
            emit(TextDiscarded("cut"))
            return None
        agent.window.observe(reply)
        seconds, usage = time.monotonic() - started, reply.usage.reported()
        emit(GenerationFinished(step, models.ref.name, seconds, reply.text, reply.finish, usage))
        return reply

    async def _complete(self, request: Request) -> Reply | None:
        self._task = asyncio.create_task(
            self._runtime.models.get().complete(request, self._on_event)
        )
        # Sync just after the request is sent, so that the disk and the model work in parallel.
        asyncio.get_running_loop().call_soon(self._sync)
        try:
            return await self._task
        except asyncio.CancelledError:
            turn = asyncio.current_task()
            if self.cut_reason is not None and turn and not turn.cancelling():
                return None
            if text := "".join(self._text).strip():
                cut_off = Message(MODEL, f"{text}\n[interrupted]", extra={"interrupted": True})
                self._runtime.session.append(cut_off)
            raise

    def _sync(self) -> None:
        with suppress(StorageError):  # If the error persists, storing the reply reports it.
            self._runtime.session.sync()

    def _on_event(self, event: Event) -> None:
        if isinstance(event, TextDelta):
            self._text.append(event.text)
        elif isinstance(event, TextDiscarded):
            self._text.clear()
        elif isinstance(event, ThinkingDelta) and not self._text:
            self._thinking_since = self._thinking_since or time.monotonic()
            cut_after = self._runtime.config.number("steer.cut_after")
            if 0 < cut_after <= time.monotonic() - self._thinking_since and self._input_waits():
                self.cut("")
        self._runtime.bus.emit(event)
