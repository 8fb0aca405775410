"""Keeping a slow local model from thinking for minutes before it does anything."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace

from chi.config import model_options
from chi.config.hosts import ModelRef
from chi.config.load import Config
from chi.core.events import Event, EventSink, Notice, TextDiscarded, ThinkingDelta
from chi.models.catalog.entries import Facts
from chi.models.types import Reply, Request, Send

# A model that writes this many tokens a second may think as long as it likes.
_FAST = 20
_CHARS_PER_TOKEN = 4
# Whoever asks for more thinking than these levels is ready to wait for it.
_LIMITED_LEVELS = ("default", "low")
_GOES_ON = "so it goes on without thinking; `/thinking medium` lets it take its time"


class _OutOfTime(Exception):
    """Raised from inside the stream, which closes the request."""


class ThinkingBudget:
    """Cuts a reply that thinks for too long, and switches thinking off from then on.

    It stays off because some templates change the system prompt with it, so that each switch has
    the whole conversation read again. llama.cpp's own budget is no substitute: when it ends
    SmolLM3's thinking, the model goes on reasoning in its answer.
    """

    def __init__(self, ref: ModelRef, config: Callable[[], Config]) -> None:
        self._ref, self._config = ref, config
        self._ran_out = False

    async def keep(self, request: Request, facts: Facts, emit: EventSink, send: Send) -> Reply:
        config, ref = self._config(), self._ref
        seconds = config.number("thinking.budget_seconds")
        level = model_options.thinking_level(config, ref, request.thinking)[0]
        if not seconds or level not in _LIMITED_LEVELS or ref.host.remote or facts.relays_it:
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
            if spent > seconds and chars / _CHARS_PER_TOKEN / spent < _FAST:
                raise _OutOfTime

    return hear
