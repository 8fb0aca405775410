"""Keeping a slow local model from thinking for minutes before it does anything."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace

from chi.config import model_options
from chi.config.hosts import ModelRef
from chi.config.load import Config
from chi.core.events import Event, EventSink, Notice, TextDiscarded, ThinkingDelta
from chi.models.catalog import cache as catalog_cache
from chi.models.catalog.entries import Facts
from chi.models.loose_json import number
from chi.models.types import Reply, Request, Send

# A model that writes this many tokens a second may think as long as it likes.
_FAST = 20
_CHARS_PER_TOKEN = 4
# chi gives a server that was sent a budget this much longer to keep it.
_GRACE = 1.5
# Whoever asks for more thinking than these levels is ready to wait for it.
_LIMITED_LEVELS = ("default", "low")


class _OutOfTime(Exception):
    """Raised from inside the stream, which closes the request."""

    def __init__(self, speed: float) -> None:
        self.speed = speed


class ThinkingBudget:
    """llama.cpp ends the thinking itself, given a budget in tokens, and the thoughts so far count.

    That needs the model's speed. Until it is known, and on other servers, chi cuts the reply and
    asks for one without thinking.
    """

    def __init__(self, ref: ModelRef, config: Callable[[], Config]) -> None:
        self._ref, self._config = ref, config
        self._speed = number(catalog_cache.learned(ref.host, ref.id).get("thinking_speed"))

    async def keep(self, request: Request, facts: Facts, emit: EventSink, send: Send) -> Reply:
        config, ref = self._config(), self._ref
        seconds = config.number("thinking.budget_seconds")
        level = model_options.thinking_level(config, ref, request.thinking)[0]
        if not seconds or level not in _LIMITED_LEVELS or ref.host.remote or facts.relays_it:
            return await send(request, emit)
        allowed = seconds
        if facts.is_llama_cpp and self._speed and self._speed < _FAST:
            request = replace(request, thinking_tokens=round(seconds * self._speed))
            allowed = seconds * _GRACE
        try:
            reply = await send(request, _with_deadline(emit, allowed))
        except _OutOfTime as late:
            self._learn(late.speed)
            emit(TextDiscarded("retry"))
            advice = "`--thinking medium` lets it go on"
            emit(Notice(f"↻ {ref.name} thought for {allowed:g} s, so it is asked to act; {advice}"))
            return await self._without_thinking(request, facts, emit, send)
        usage = reply.usage
        if reply.thinking and usage.completion_tokens and usage.decode_ms:
            self._learn(1000 * usage.completion_tokens / usage.decode_ms)
        return reply

    async def _without_thinking(
        self, request: Request, facts: Facts, emit: EventSink, send: Send
    ) -> Reply:
        """A budget of 0 comes first: `off` may change the prompt, which must then be read again."""
        if facts.is_llama_cpp and request.thinking_tokens is None:
            seconds = self._config().number("thinking.budget_seconds") / 10
            try:
                return await send(
                    replace(request, thinking_tokens=0), _with_deadline(emit, seconds)
                )
            except _OutOfTime:
                emit(TextDiscarded("retry"))
        return await send(replace(request, thinking="off", thinking_tokens=None), emit)

    def _learn(self, speed: float) -> None:
        # Rounded, so that the file is seldom written.
        self._speed = min(max(round(speed), 1), _FAST)
        catalog_cache.learn(self._ref.host, self._ref.id, thinking_speed=self._speed)


def _with_deadline(emit: EventSink, seconds: float) -> EventSink:
    """Passes events on, and raises `_OutOfTime` if slow thinking goes on for longer."""
    began, chars = 0.0, 0

    def hear(event: Event) -> None:
        nonlocal began, chars
        emit(event)
        if isinstance(event, TextDiscarded):
            began, chars = 0.0, 0
        elif isinstance(event, ThinkingDelta):
            began, chars = began or time.monotonic(), chars + len(event.text)
            spent = time.monotonic() - began
            if spent > seconds and (speed := chars / _CHARS_PER_TOKEN / spent) < _FAST:
                raise _OutOfTime(speed)

    return hear
