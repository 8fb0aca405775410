"""One request to the model, which something may cut short."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace

from chi.config.secrets import mask
from chi.core.errors import ModelError
from chi.core.events import (
    Event,
    GenerationFinished,
    GenerationStarted,
    TextDelta,
    TextDiscarded,
    ThinkingDelta,
)
from chi.core.messages import MODEL, SYSTEM, Message
from chi.engine.agent import Host
from chi.engine.prompt import SystemPrompt
from chi.models.types import ModelInfo, Reply, Request
from chi.window.window import Window


class Generation:
    def __init__(self, host: Host, step: int, input_waits: Callable[[], bool]) -> None:
        self._host, self._step, self._input_waits = host, step, input_waits
        self._task: asyncio.Task[Reply] | None = None
        self._text: list[str] = []
        self._thinking_since: float | None = None
        # Set by `cut`: what to tell the model. Empty when a new message cut in.
        self.cut_reason: str | None = None

    def cut(self, reason: str) -> None:
        if self._task and self._task.cancel():
            self.cut_reason = reason

    async def run(self, info: ModelInfo, sampling: dict[str, float]) -> Reply | None:
        """The reply, or None if it was cut. A canceled one leaves its text in the history."""
        host, window = self._host, self._host.part(Window)
        while True:
            request = replace(await self._request(info), sampling=sampling)
            host.emit(GenerationStarted(self._step))
            started = time.monotonic()
            try:
                reply = await self._complete(request)
                break
            except ModelError as error:
                if not (error.overflow and await window.shrink(error)):
                    raise
        if reply is None:
            host.emit(TextDiscarded("cut"))
            return None
        window.observe(reply)
        usage = reply.usage.reported()
        seconds, name = time.monotonic() - started, host.model_ref.name
        host.emit(GenerationFinished(self._step, name, seconds, reply.text, reply.finish, usage))
        return reply

    async def _request(self, info: ModelInfo) -> Request:
        host, session = self._host, self._host.session
        prompt = host.part(SystemPrompt).current(info)
        if session.messages[0].content != prompt.text:
            session.replace(0, replace(session.messages[0], role=SYSTEM, content=prompt.text))
        offered = host.tools.specs if info.tools else tuple
        messages = await host.part(Window).prepare(prompt.text, offered(), info)
        return Request(
            prompt.text,
            messages,
            offered(),  # Preparing may have added the tool that recalls dropped text.
            prompt.stable_chars,
            session.record.chi.get("thinking"),
            session_id=session.id,
        )

    async def _complete(self, request: Request) -> Reply | None:
        self._task = asyncio.create_task(self._host.model().complete(request, self._hear))
        try:
            return await self._task
        except asyncio.CancelledError:
            turn = asyncio.current_task()
            if self.cut_reason is not None and turn and not turn.cancelling():
                return None
            if text := mask("".join(self._text), self._host.config).strip():
                cut_off = Message(MODEL, f"{text}\n[interrupted]", extra={"interrupted": True})
                self._host.session.append(cut_off)
            raise

    def _hear(self, event: Event) -> None:
        if isinstance(event, TextDelta):
            self._text.append(event.text)
        elif isinstance(event, TextDiscarded):
            self._text.clear()
        elif isinstance(event, ThinkingDelta) and not self._text:
            self._thinking_since = self._thinking_since or time.monotonic()
            patience = self._host.config.number("steer.cut_after")
            if 0 < patience <= time.monotonic() - self._thinking_since and self._input_waits():
                self.cut("")
        self._host.emit(event)
