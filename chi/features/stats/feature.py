"""Counting what a session does, by listening to its events."""

from __future__ import annotations

import time
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from chi.core import events
from chi.core.stamps import now
from chi.core.text import estimate_tokens
from chi.engine.agent import Agent
from chi.engine.commands import command
from chi.features.stats.analytics import Analytics, StatsRecord, number, per_second
from chi.window.strategy import current_settings

# Fewer tokens than this are just the end of the last prompt, which a server often reads again.
_MIN_REPREFILL = 128
_COUNTERS = (
    *("generations", "prompt_tokens", "prompt_tokens_max", "prompt_tokens_sum"),
    *("completion_tokens", "context_used_tokens", "gen_ms", "tool_calls", "tool_errors"),
    *("iterations", "retries", "cuts", "capped", "cached_tokens_sum", "reasoning_tokens"),
    *("decode_ms", "decode_tokens"),
)
_UNKNOWN_AT_FIRST = ("token_source", "decode_tps", "prefill_tps", "tps_source")
# Each field of `Usage`, and the key of a record that adds it up.
_USAGE_SUMS = {
    "prompt_tokens": "prompt_tokens_sum",
    "cached_tokens": "cached_tokens_sum",
    "cache_write_tokens": "cache_write_tokens_sum",
    "reasoning_tokens": "reasoning_tokens",
    "cost": "cost",
}


class Stats:
    def __init__(self, agent: Agent) -> None:
        self._runtime, self._window, self._prompt = agent.runtime, agent.window, agent.prompt
        self._turn: StatsRecord | None = None
        self._running_tools: dict[str, StatsRecord] = {}
        self._step = self._calls_in_step = self._last_prompt = 0
        self._first_delta_at: float | None = None
        self._streamed_chars = 0
        agent.runtime.bus.subscribe(self.hear)

    @cached_property
    def _analytics(self) -> Analytics:
        return Analytics(self._runtime.session.sidecar)

    @command("/stats", "show tokens, speed and cost", anytime=True)
    async def show(self, arguments: str) -> str:
        from chi.features.stats.text import stats_text

        return stats_text(self.totals(), current_settings(self._runtime).summary)

    @command("/cost", "show what this session has cost", anytime=True)
    async def cost(self, arguments: str) -> str:
        from chi.features.stats.text import cost_text

        return cost_text(self.totals())

    def totals(self) -> StatsRecord:
        """Return the session's totals, including the running turn."""
        self._note_facts()
        return self._analytics.totals(self._turn)

    def hear(self, event: events.Event) -> None:
        match event:
            case events.TextDelta(text=text) | events.ThinkingDelta(text=text):
                self._first_delta_at = self._first_delta_at or time.monotonic()
                self._streamed_chars += len(text)
            case events.TurnStarted():
                self._turn = {"id": event.turn_id, "status": "running", "started_at": now()}
                self._turn |= dict.fromkeys(_COUNTERS, 0) | dict.fromkeys(_UNKNOWN_AT_FIRST)
            case events.GenerationStarted():
                self._step, self._calls_in_step = event.step, 0
                self._first_delta_at, self._streamed_chars = None, 0
            case events.GenerationFinished():
                self._count_generation(event)
            case events.Waiting(reason="retrying"):
                self._first_delta_at, self._streamed_chars = None, 0
                _add(self._row(), "retries", 1)
            case events.TextDiscarded(reason="cut"):
                _add(self._row(), "cuts", 1)
            case events.ToolStarted():
                self._running_tools[event.call_id] = self._tool_row(event.name)
            case events.ToolFinished():
                row = self._running_tools.pop(event.call_id, None) or self._tool_row(event.name)
                self._finish_tool(row, event.status, event.seconds)
            case events.TurnEnded() if self._turn:
                self._finish_turn(self._turn, event)
            case events.StatusChanged(values={"context_used": _}) if not self._turn:
                self.save()  # `/compact` has changed how full the window is.

    def _row(self) -> StatsRecord:
        return self._turn or self._analytics.side_calls

    def _count_generation(self, event: events.GenerationFinished) -> None:
        row, usage = self._row(), event.usage
        chars = (
            len(event.text) if event.step is None else max(self._streamed_chars, len(event.text))
        )
        completion = usage.get("completion_tokens", estimate_tokens(chars))
        source = "server" if "completion_tokens" in usage else "estimate"
        row["token_source"] = source if row.get("token_source") in (None, source) else "mixed"
        _add(row, "generations", 1)
        _add(row, "gen_ms", round(event.seconds * 1000))
        _add(row, "completion_tokens", completion)
        for field, key in _USAGE_SUMS.items():
            if usage.get(field):
                _add(row, key, usage[field])
        if usage.get("cost"):
            row["cost_source"] = "provider"
            self._runtime.bus.set_status(
                cost=self._analytics.totals(self._turn)["tokens"]["cost_sum"]
            )
        if event.step is not None:
            self._count_step(row, event)
            self._time_step(row, usage, completion)
        elif self._turn is None:
            self.save()

    def _count_step(self, row: StatsRecord, event: events.GenerationFinished) -> None:
        prompt = event.usage.get("prompt_tokens") or 0
        _add(row, "iterations", 1)
        _add(row, "capped", int(event.finish == "length"))
        row["model"] = event.model
        row["prompt_tokens"] = prompt
        row["prompt_tokens_max"] = max(number(row, "prompt_tokens_max"), prompt)
        if (cached := event.usage.get("cached_tokens")) is not None:
            read_again = min(self._last_prompt, prompt) - cached
            if read_again >= _MIN_REPREFILL:
                _add(row, "reprefill_tokens_sum", read_again)
        self._last_prompt = prompt
        if served := event.usage.get("served_model"):
            asked = self._runtime.models.ref.id
            self._analytics.facts |= {"served_model": served, "served_model_for": asked}

    def _time_step(self, row: StatsRecord, usage: Mapping[str, Any], completion: int) -> None:
        milliseconds, source = usage.get("decode_ms"), "server"
        if not milliseconds and self._first_delta_at:
            milliseconds, source = (time.monotonic() - self._first_delta_at) * 1000, "estimate"
        # A reply that came all at once says nothing about speed.
        if milliseconds and completion and (source == "server" or milliseconds >= 50):
            _add(row, "decode_ms", round(milliseconds))
            _add(row, "decode_tokens", completion)
            row["decode_tps"], row["tps_source"] = per_second(completion, milliseconds), source
            row["prefill_tps"] = round(usage.get("prefill_tps") or 0, 1) or None
            self._runtime.bus.set_status(tokens_per_second=row["decode_tps"])

    def _tool_row(self, name: str) -> StatsRecord:
        self._calls_in_step += 1
        turn_id = self._turn["id"] if self._turn else None
        return {
            "id": f"{turn_id}:{self._step}:{self._calls_in_step}",
            "turn_id": turn_id,
            "iteration": self._step,
            "call_index": self._calls_in_step,
            "tool": name,
            "started_at": now(),
        }

    def _finish_tool(self, row: StatsRecord, status: str, seconds: float) -> None:
        ending = {"status": status, "completed_at": now(), "duration_ms": round(seconds * 1000)}
        self._analytics.add_tool(row | ending)
        _add(self._row(), "tool_calls", 1)
        _add(self._row(), "tool_errors", int(status in ("error", "blocked")))

    def _finish_turn(self, row: StatsRecord, event: events.TurnEnded) -> None:
        while self._running_tools:
            self._finish_tool(self._running_tools.popitem()[1], "stopped", 0)
        status = event.status if event.status in ("failed", "canceled") else "completed"
        row |= {"status": status, "completed_at": now(), "duration_ms": round(event.seconds * 1000)}
        row.setdefault("model", self._runtime.session.record.model_name)
        if row["iterations"]:
            row["context_used_tokens"] = self._window.used_tokens
        if status == "canceled":
            row["cancellation_reason"] = event.cancel_reason
        if event.stopped_by:
            row["cancelled_by"] = event.stopped_by
        self._turn = None
        self._analytics.add_turn(row)
        self.save()

    def _note_facts(self) -> None:
        window, prompt = self._window, self._prompt.latest
        if window.used_tokens:
            self._analytics.facts["context"] = {
                "used_tokens": window.used_tokens,
                "window_tokens": window.tokens,
                "window_source": window.capacity.source,
                "source": "server" if window.used_counted else "estimate",
                "at": now(),
            }
        if prompt:
            self._analytics.facts["memory_index"] = {
                scope: {"tokens": size.tokens, "lines": size.lines}
                for scope, size in prompt.index_sizes.items()
            } or None

    def save(self) -> None:
        self._note_facts()
        self._analytics.save()


def _add(row: StatsRecord, key: str, amount: float) -> None:
    row[key] = number(row, key) + amount
