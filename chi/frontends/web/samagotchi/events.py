"""A worker's events under samagotchi's names, numbered so that a script can resume."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterator

from chi.client.view.state import SessionState
from chi.core import events
from chi.frontends.web.feed import Feed
from chi.frontends.web.listeners import Json, Listener

_KEPT = 256
# These kinds of notice were separate events in samagotchi.
_NOTICE_EVENTS: dict[str | None, str] = {
    "recap": "recap_ready",
    "empty_answer": "empty_answer_retry",
    "guardrails_broken": "guardrail_warning",
}


class ScriptEvents:
    """Translates a feed's events for scripts. Each worker gets a new `epoch` and numbering."""

    def __init__(self, state: SessionState) -> None:
        self._state = state
        self._start()

    @classmethod
    def of(cls, feed: Feed) -> ScriptEvents:
        return next(one for one in feed.subscribers if isinstance(one, cls))

    def _start(self) -> None:
        self.epoch, self.seq = os.urandom(4).hex(), 0
        self.listeners: set[Listener] = set()
        # The running turn, as a snapshot gives it.
        self.turn: Json | None = None
        self.init_tasks: dict[str, Json] = {}
        # This maps the id of each input sent through this server to its client id.
        self.senders: dict[str | None, str | None] = {}
        self._kept: deque[Json] = deque(maxlen=_KEPT)
        self._iteration, self._calls, self._limit_id = 0, dict[str, int](), ""
        self._memories: list[str] | None = None

    @property
    def has_listeners(self) -> bool:
        return bool(self.listeners)

    def since(self, cursor: str) -> list[Json] | None:
        """Return the events after `cursor`, or None if it is too old or from another worker."""
        seq, _, epoch = cursor.partition("-")
        if not (seq.isascii() and seq.isdigit() and len(seq) < 16) or epoch not in ("", self.epoch):
            return None
        missed = self.seq - int(seq)
        return (
            list(self._kept)[len(self._kept) - missed :] if 0 <= missed <= len(self._kept) else None
        )

    def emit(self, kind: str, fields: Json) -> None:
        self.seq += 1
        self._kept.append(frame := {"type": kind, "event_seq": self.seq, **fields})
        for listener in self.listeners:
            listener.tell(frame)

    def follow(self, event: events.Event) -> None:
        for translate in (self._of_turn, self._of_step, self._of_session):
            for kind, fields in translate(event):
                self.emit(kind, fields)

    def follow_summary(self, summary: Json) -> None:
        names = summary["used_memory_names"]
        if self._memories not in (None, names):
            self.emit("used_memories_updated", {"used_memory_names": names})
        self._memories = names

    def close(self) -> None:
        for listener in self.listeners:
            listener.close()
        self._start()

    def _origin(self, input_id: str | None) -> Json:
        return {"enqueued_id": input_id, "client_id": self.senders.pop(input_id, None)}

    def _of_turn(self, event: events.Event) -> Iterator[tuple[str, Json]]:
        match event:
            case events.TurnStarted(prompt=prompt):
                origin = self._origin(event.input_id) | {"kind": event.origin}
                self.turn = {"turn_id": event.turn_id, "prompt": prompt, "origin": origin}
                self.turn |= {"continue": not prompt, "images": event.images}
                yield "turn_started", self.turn
                if event.origin == "reminder":
                    yield "reminder_injected", {"text": prompt}
            case events.InputMerged(text=text, input_id=input_id):
                steers = [] if input_id else [{"source": event.source, "text": text}]
                if input_id:
                    yield "input_merged", {"origins": [self._origin(input_id)]}
                yield "pending_input_merged", {"content": text, "steers": steers}
            case events.TurnEnded():
                self.turn = None
                yield _ending(event)
                if event.display:
                    yield "answer_display", {"turn_id": event.turn_id, "display": event.display}
                for prompt in event.returned:
                    yield "prompt_restored", {"prompt": prompt}
            case events.QuestionAsked(question=asked):
                yield "question_requested", {"pending_question": asked}
                if asked.get("kind") == "continue":
                    self._limit_id = asked["id"]
                    yield "continue_offered", {"id": asked["id"], "context": asked.get("context")}
                if relay := asked.get("relayed_to"):
                    yield "question_relay", {"id": asked["id"], "relayed_to": relay}
            case events.QuestionClosed(question_id=id, selected=selected, text=text):
                if selected or text:
                    answer = {"selected": selected, "freeform": text or None}
                    yield "question_answered", {"id": id, "answer": answer}
                else:
                    yield "question_cancelled", {"id": id, "reason": "dismissed"}
                if id == self._limit_id:
                    yield "continue_resolved", {"id": id, "decision": "".join(selected).lower()}

    def _of_step(self, event: events.Event) -> Iterator[tuple[str, Json]]:
        step = {"iteration": self._iteration}
        match event:
            case events.GenerationStarted():
                self._iteration, self._calls = event.step, {}
                yield "generation_started", {"iteration": event.step}
            case events.TextDelta(text=text):
                yield "generation_chunk", {**step, "text": text, "thinking": ""}
            case events.ThinkingDelta(text=text):
                yield "generation_chunk", {**step, "text": "", "thinking": text}
            case events.GenerationFinished(step=int()):
                yield "generation_completed", {**step, "content": event.text}
            case events.Waiting(reason="retrying"):
                yield "generation_retrying", {**step, "error": event.detail, "delay": event.seconds}
            case events.TextDiscarded(reason="cut"):
                yield "steer_cut", dict(step)
            case events.ToolStarted():
                self._calls[event.call_id] = index = len(self._calls) + 1
                call = {"call_index": index, "tool": event.name, "params": event.label}
                yield "tool_call_started", {**step, **call, "arguments": event.arguments}
            case events.ToolFinished():
                call = {"call_index": self._calls.get(event.call_id, 0), "tool": event.name}
                activity = {"tool": event.name, "status": event.status, "seconds": event.seconds}
                result = {"output": event.output, "output_truncated": event.cut, "diff": event.diff}
                result |= {"activity": activity, "images": event.images}
                yield "tool_call_completed", {**step, **call, **result}

    def _of_session(self, event: events.Event) -> Iterator[tuple[str, Json]]:
        match event:
            case events.CommandFinished(command_id=command_id):
                sender = {
                    "command_id": command_id,
                    "client_id": self.senders.pop(command_id, None),
                }
                result = {"output": event.text, "status": "error" if event.failed else "ok"}
                yield "command_ran", {**sender, "line": event.line, **result}
            case events.NoteAdded():
                yield "context_added", dict(vars(event))
            case events.Progress(is_plugin_init=True, state="running"):
                task = self.init_tasks[event.id] = {"id": event.id, "label": event.label}
                yield "plugin_init_started", task
            case events.Progress(is_plugin_init=True):
                self.init_tasks.pop(event.id, None)
                ended = {"id": event.id, "label": event.label, "ok": event.state == "done"}
                yield "plugin_init_finished", ended
            case events.Card():
                yield "card", dict(vars(event))
            case events.Notice():
                yield (
                    _NOTICE_EVENTS.get(event.kind, "hook_notice"),
                    {**vars(event), "message": event.text},
                )
            case events.StatusChanged(values=values) if "context_used" in values:
                used, window = values["context_used"], self._state.status.get("context_window")
                yield "context_status", {"used_tokens": used, "window_tokens": window}


def _ending(event: events.TurnEnded) -> tuple[str, Json]:
    common = {"turn_id": event.turn_id, "kept_steps": event.kept_steps}
    if event.status == "canceled":
        why = {"cancellation_reason": event.cancel_reason, "cancelled_by": event.stopped_by}
        return "turn_canceled", common | why
    if event.status == "failed":
        return "turn_failed", {**common, "message": event.reason, "error_kind": event.error_kind}
    summary = {"output": event.text, "exhausted": event.status == "limit", "status": event.status}
    summary["duration_ms"] = round(event.seconds * 1000)
    pending = bool(event.display)
    return "turn_completed", {**common, "turn_summary": summary, "display_pending": pending}
