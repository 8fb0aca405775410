"""Turns the event that ends a `session/prompt` request into its response."""

from __future__ import annotations

from collections import Counter

from chi.client.view.pending import PendingLine
from chi.core import events
from chi.core.errors import SessionError
from chi.frontends.jsonrpc import INTERNAL_ERROR, Json, RpcError, RpcRequest

_STOPS = {"length": "max_tokens", "content_filter": "refusal", "refusal": "refusal"}
_USAGE = {
    "prompt_tokens": "inputTokens",
    "completion_tokens": "outputTokens",
    "reasoning_tokens": "thoughtTokens",
    "cached_tokens": "cachedReadTokens",
}


class PendingPrompt(PendingLine):
    """An open request, and what its response will say of the turn."""

    def __init__(self, request: RpcRequest, id: str | None = None) -> None:
        super().__init__(id)
        self.request, self.canceled = request, False
        self._finish = "stop"
        self._usage: Counter[str] = Counter()

    def count(self, event: events.GenerationFinished) -> None:
        self._usage.update({to: event.usage.get(at) or 0 for at, to in _USAGE.items()})
        self._finish = self._finish if event.step is None else event.finish

    def respond(self, ending: events.Event) -> None:
        match ending:
            case events.TurnEnded():
                self._respond_to_turn(ending)
            case events.InputWithdrawn() | events.WorkerLeft(reason="stopped"):
                self.stop("cancelled")
            case events.CommandFinished(failed=True):
                self._fail(SessionError(ending.text))
            case events.WorkerLeft(reason=reason, detail=detail):
                what = "died" if reason == "gone" else f"left ({detail or reason})"
                then = "its work so far stays, and your next message goes on from there"
                self._fail(SessionError(f"the session's worker {what}; {then}"))
            case events.Attached():
                self._fail(SessionError("the session's worker left, and this may not have run"))
            case _:
                self.stop("end_turn")

    def stop(self, reason: str) -> None:
        result: Json = {"stopReason": "cancelled" if self.canceled else reason}
        if total := self._usage["inputTokens"] + self._usage["outputTokens"]:
            result["usage"] = {"totalTokens": total, **self._usage}
        self.request.reply(result)

    def _fail(self, error: Exception) -> None:
        if self.canceled:
            self.stop("cancelled")
        else:
            self.request.fail(error)

    def _respond_to_turn(self, event: events.TurnEnded) -> None:
        match event.status:
            case "answered" | "not_continued":
                self.stop(_STOPS.get(self._finish, "end_turn"))
            case "canceled":
                self.stop("cancelled")
            case "failed" if event.error_kind == "refused":
                self.stop("refusal")
            case "limit":
                self.stop("max_turn_requests")
            case "no_answer" if self._finish in _STOPS:
                self.stop(_STOPS[self._finish])
            case _:
                facts = {key: getattr(event, key) for key in ("status", "error_kind", "kept_steps")}
                why = event.reason or "the turn ended with no visible answer"
                self._fail(RpcError(INTERNAL_ERROR, why, facts))
