"""Asking again after a reply that is empty, or was cut before it said anything."""

from __future__ import annotations

from dataclasses import replace

from chi.core.events import Notice
from chi.engine.agent import Agent
from chi.engine.hooks import AskAgain, BeforeRequest, BeforeTurn, ReviewReply, Verdict, on
from chi.sessions.notes import turn_note
from chi.sessions.turns import TurnResult

_MOST_RETRIES = 3
_RETRY_SAMPLING = {"temperature": 0.6}
_NEARLY_FULL = 0.9


class EmptyReplies:
    def __init__(self, agent: Agent) -> None:
        self._runtime = agent.runtime
        self._retries = 0
        self._retrying = False

    @on(BeforeTurn)
    async def start_counting(self, _: BeforeTurn) -> None:
        self._retries, self._retrying = 0, False

    @on(BeforeRequest, priority=200)
    async def vary_sampling(self, point: BeforeRequest) -> None:
        """A greedy model would give the same empty reply again."""
        if self._retrying:
            self._retrying = False
            sampling = {**point.request.sampling, **_RETRY_SAMPLING}
            point.request = replace(point.request, sampling=sampling)

    @on(ReviewReply, priority=0)
    async def review(self, point: ReviewReply) -> Verdict | None:
        if point.text:
            return None
        if self._retries >= (allowed := self._allowed()):
            facts = {"retries": self._retries}
            note = turn_note("the previous turn gave no answer.", empty_answer=facts)
            self._runtime.session.append(note)
            why = "the reply was cut at the model's output limit" if point.truncated else ""
            return TurnResult("no_answer", reason=point.cut_reason or why)
        self._retries, self._retrying = self._retries + 1, True
        self._runtime.bus.emit(Notice(f"↻ empty answer, asking again ({self._retries}/{allowed})"))
        what = "was cut at the output limit; be briefer" if point.truncated else "was empty"
        if point.cut_reason:
            what = f"was stopped: {point.cut_reason.rstrip('.')}"
        return AskAgain.saying(f"your last reply {what}. Answer now, or call a tool.")

    def _allowed(self) -> int:
        config, status = self._runtime.config, self._runtime.bus.status
        window = status.get("context_window")
        if window and status.get("context_used", 0) >= _NEARLY_FULL * window:
            return 0
        if not config.integer("retry.max") and config.source("retry.empty_answer") == "default":
            return 0
        return min(config.integer("retry.empty_answer"), _MOST_RETRIES)
