"""Decides which event ends each `session/prompt` request, and with what response."""

from __future__ import annotations

from collections import Counter

from chi.core import events
from chi.core.errors import SessionError
from chi.frontends.jsonrpc import INTERNAL_ERROR, Json, RpcError, RpcRequest
from chi.sessions.address import ANY_TURN

_STOPS = {"length": "max_tokens", "content_filter": "refusal", "refusal": "refusal"}
_USAGE = {
    "prompt_tokens": "inputTokens",
    "completion_tokens": "outputTokens",
    "reasoning_tokens": "thoughtTokens",
    "cached_tokens": "cachedReadTokens",
}


class PendingPrompt:
    """An open request. It waits for a message's turn, a command, or else the running turn."""

    def __init__(
        self, request: RpcRequest, input_id: str | None = None, command_id: str | None = None
    ) -> None:
        self.request, self.input_id, self.command_id = request, input_id, command_id
        self.canceled = False
        # True once the running turn is the one that this request waits for.
        self.taken = not (input_id or command_id)
        self._finish = "stop"
        self._usage: Counter[str] = Counter()
        # A command's turn may begin, and even end, before the command does.
        self._begun: set[str | None] = set()
        self._ended: events.TurnEnded | None = None

    def follow(self, event: events.Event) -> bool:
        """Respond if the event ends this request, and return whether it did."""
        match event:
            case events.TurnStarted(input_id=input_id) | events.InputMerged(input_id=input_id):
                self._begun.add(input_id)
                self._ended = None
                self.taken |= self.input_id is not None and self.input_id in (input_id, ANY_TURN)
            case events.GenerationFinished(usage=usage):
                self._usage.update({to: usage.get(at) or 0 for at, to in _USAGE.items()})
                self._finish = self._finish if event.step is None else event.finish
            case events.InputWithdrawn() if event.input_id in (self.input_id, self.command_id):
                return self.stop("cancelled")
            case events.CommandFinished(command_id=str(ended)) if ended == self.command_id:
                return self._follow_command(event)
            case events.TurnEnded():
                self._ended = event
                return self.taken and self._end(event)
            case events.WorkerLeft(reason="stopped"):
                return self.stop("cancelled")
            case events.WorkerLeft(reason=reason, detail=detail):
                what = "died" if reason == "gone" else f"left ({detail or reason})"
                then = "its work so far stays, and your next message goes on from there"
                return self._fail(SessionError(f"the session's worker {what}; {then}"))
        return False

    def stop(self, reason: str) -> bool:
        result: Json = {"stopReason": "cancelled" if self.canceled else reason}
        if total := self._usage["inputTokens"] + self._usage["outputTokens"]:
            result["usage"] = {"totalTokens": total, **self._usage}
        self.request.reply(result)
        return True

    def _fail(self, error: Exception) -> bool:
        if self.canceled:
            return self.stop("cancelled")
        self.request.fail(error)
        return True

    def _follow_command(self, event: events.CommandFinished) -> bool:
        if event.failed:
            return self._fail(SessionError(event.text))
        if event.follows is None:
            return self.stop("end_turn")
        self.command_id, self.input_id = None, event.follows
        self.taken = event.follows == ANY_TURN or event.follows in self._begun
        return bool(self.taken and self._ended and self._end(self._ended))

    def _end(self, event: events.TurnEnded) -> bool:
        match event.status:
            case "answered" | "not_continued":
                return self.stop(_STOPS.get(self._finish, "end_turn"))
            case "canceled":
                return self.stop("cancelled")
            case "failed" if event.error_kind == "refused":
                return self.stop("refusal")
            case "limit":
                return self.stop("max_turn_requests")
            case "no_answer" if self._finish in _STOPS:
                return self.stop(_STOPS[self._finish])
        facts = {"status": event.status, "error_kind": event.error_kind}
        why = event.reason or "the turn ended with no visible answer"
        return self._fail(RpcError(INTERNAL_ERROR, why, facts | {"kept_steps": event.kept_steps}))
