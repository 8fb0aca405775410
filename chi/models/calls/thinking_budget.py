"""Keeping a slow local model from thinking for minutes before it does anything."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace

from chi.config import model_options
from chi.config.hosts import ModelRef
from chi.config.load import Config
from chi.core.events import Event, EventSink, Notice, TextDiscarded, ThinkingDelta
from chi.models.catalog.entries import ModelFacts
from chi.models.types import Reply, Request, Send

# A model that writes this many tokens a second may think as long as it likes.
_FAST_TOKENS_PER_SECOND = 20
_CHARS_PER_TOKEN = 4
# Only these levels are limited. Whoever asks for more thinking is ready to wait for it.
_LIMITED_LEVELS = ("default", "low")
_GOES_ON = "so it goes on without thinking; `/thinking medium` lets it take its time"


class _OutOfTime(Exception):
    """Raised from inside the stream, so that the request is closed."""


class ThinkingBudget:
    """Cuts a reply that thinks for too long, and switches thinking off from then on.

    Thinking stays off because some templates change the system prompt with it, so each switch makes
    the server read the whole conversation again. llama.cpp's own budget doesn't help: when it ends
    SmolLM3's thinking, the model goes on reasoning in its answer.
    """

    def __init__(self, ref: ModelRef, config: Callable[[], Config]) -> None:
        self._ref, self._config = ref, config
        self._ran_out = False

    async def keep(self, request: Request, facts: ModelFacts, emit: EventSink, send: Send) -> Reply:
        config, ref = self._config(), self._ref
        seconds = config.number("thinking.budget_seconds")
        level = model_options.thinking_level(config, ref, request.thinking)[0]
        if not seconds or level not in _LIMITED_LEVELS or ref.host.remote or facts.relays_requests:
            return await send(request, emit)
        if not self._ran_out:
            try:
                return await send(request, _with_deadline(emit, seconds))
            except _OutOfTime:
                self._ran_out = True
                emit(TextDiscarded("retry"))
                emit(Notice(f"↻ {ref.name} thought for {seconds:g} s, {_GOES_ON}"))
        return await send(replace(request, thinking="off"), emit)


def _with_deadline(emit: EventSink, seconds: float) -> EventSink:
    """Wrap `emit` so that it raises `_OutOfTime` when slow thinking outlasts `seconds`."""
    began, chars = 0.0, 0

    def hear(event: Event) -> None:
        nonlocal began, chars
        emit(event)
        if isinstance(event, TextDiscarded):
            began, chars = 0.0, 0
        elif isinstance(event, ThinkingDelta):
            began, chars = began or time.monotonic(), chars + len(event.text)
            spent = time.monotonic() - began
            if spent > seconds and chars / _CHARS_PER_TOKEN / spent < _FAST_TOKENS_PER_SECOND:
                raise _OutOfTime

    return hear
