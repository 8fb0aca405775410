"""Asking again after a reply that gave no answer, and telling the model why."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import NamedTuple

from chi.core.events import Notice
from chi.engine.agent import Agent
from chi.engine.hooks import (
    AfterGeneration,
    AskAgain,
    BeforeRequest,
    BeforeTurn,
    ReviewReply,
    Verdict,
    on,
)
from chi.models.types import LOOPED, Reply
from chi.sessions.notes import turn_note
from chi.sessions.turns import TurnResult

_MAX_RETRIES = 3
_RETRY_SAMPLING = {"temperature": 0.6}
_NEARLY_FULL = 0.9
# Matches a tool call in any of the markups that models use, or as bare JSON.
_CALL = re.compile(r'<\|?tool_call>|<function=|"name"\s*:\s*"[\w.-]+"\s*,\s*"arguments"')


class _Problem(NamedTuple):
    """What was wrong with a reply. Each text follows the words "the reply"."""

    for_model: str
    for_user: str = ""


def _problem(point: ReviewReply, reply: Reply) -> _Problem:
    if point.cut_reason:
        return _Problem(f"was stopped: {point.cut_reason.rstrip('.')}")
    if reply.finish == LOOPED:
        looped = "repeated itself over and over"
        return _Problem(f"{looped}, and was dropped; say each thing once", looped)
    if point.truncated:
        return _Problem(
            "was cut at the output limit; be briefer", "was cut at the model's output limit"
        )
    if _CALL.search(reply.thinking):
        misplaced = "made its tool call inside its thinking, where no call runs"
        return _Problem(f"{misplaced}; end your thinking first, then make the call", misplaced)
    if reply.thinking:
        return _Problem("was only thinking, which the user doesn't see")
    return _Problem("was empty")


class EmptyReplies:
    def __init__(self, agent: Agent) -> None:
        self._runtime = agent.runtime
        self._retries = 0
        self._retrying = False
        self._reply = Reply()

    @on(BeforeTurn)
    async def start_counting(self, _: BeforeTurn) -> None:
        self._retries, self._retrying = 0, False

    @on(BeforeRequest, priority=200)
    async def vary_sampling(self, point: BeforeRequest) -> None:
        """Raise the temperature on a retry, or a greedy model would repeat its empty reply."""
        if self._retrying:
            self._retrying = False
            sampling = {**point.request.sampling, **_RETRY_SAMPLING}
            point.request = replace(point.request, sampling=sampling)

    @on(AfterGeneration)
    async def note_reply(self, point: AfterGeneration) -> None:
        self._reply = point.reply

    @on(ReviewReply, priority=0)
    async def review(self, point: ReviewReply) -> Verdict | None:
        if point.text:
            return None
        reply, self._reply = self._reply, Reply()
        problem = _problem(point, reply)
        if self._retries >= (allowed := self._allowed()):
            facts = {"retries": self._retries}
            note = turn_note("the previous turn gave no answer.", empty_answer=facts)
            self._runtime.session.append(note)
            why = f"the reply {problem.for_user}" if problem.for_user else ""
            return TurnResult("no_answer", reason=point.cut_reason or why)
        self._retries, self._retrying = self._retries + 1, True
        text = f"↻ empty answer, asking again ({self._retries}/{allowed})"
        self._runtime.bus.emit(Notice(text, kind="empty_answer"))
        return AskAgain.saying(f"your last reply {problem.for_model}. Answer now, or call a tool.")

    def _allowed(self) -> int:
        config, status = self._runtime.config, self._runtime.bus.status
        window = status.get("context_window")
        if window and status.get("context_used", 0) >= _NEARLY_FULL * window:
            return 0
        if not config.integer("retry.max") and config.source("retry.empty_answer") == "default":
            return 0
        return min(config.integer("retry.empty_answer"), _MAX_RETRIES)
