"""Tracks what a session is doing now, from its events."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from chi.core import events
from chi.core.questions import Question
from chi.core.text import plural, thousands

_LONG_PROMPT_TOKENS = 200
_ACTIVITIES = {
    events.GenerationStarted: "thinking",
    events.ThinkingDelta: "thinking",
    events.TextDelta: "writing",
}


class SessionState:
    def __init__(self) -> None:
        self.session_id = ""
        self.cwd = Path.cwd()
        self.commands: Sequence[Mapping[str, str]] = ()
        self.status: dict[str, Any] = {}
        self.running = False
        self.question: Question | None = None
        # True between a step limit and its question, and between the answer and the next turn.
        self.more_is_due = False
        self._activity = ""
        self._since = time.monotonic()
        self._waits_until: float | None = None
        self._tools: dict[str, str] = {}

    def follow(self, event: events.Event) -> None:
        match event:
            case events.Attached():
                self.session_id, self.cwd = event.session_id, Path(event.cwd)
                self.commands, self.status = event.commands, dict(event.status)
                self._reset(running=event.running)
            case events.StatusChanged(values=values):
                self.status.update(values)
            case events.TurnStarted():
                self._reset(running=True)
            case events.TurnEnded(status=status):
                self.running, self.more_is_due = False, status == "limit"
            case events.WorkerLeft():
                self._reset(running=False)
                # The queue stays on disk. The rest can change unseen until a worker is followed.
                self.status = {"queued": self.status.get("queued")}
            case events.QuestionAsked(question=question):
                self.question, self.more_is_due = Question.from_json(question), False
            case events.QuestionClosed() if self.question:
                was_limit, self.question = self.question.kind == "continue", None
                self.more_is_due = was_limit and bool(event.selected or event.text)
            case events.ToolStarted():
                self._tools[event.call_id] = event.name
            case events.ToolFinished():
                self._tools.pop(event.call_id, None)
            case events.Waiting(reason=reason, seconds=seconds):
                self._activity = reason
                self._waits_until = None if seconds is None else time.monotonic() + seconds
            case events.PromptRead(tokens=tokens, total=total):
                reading = f"reading {tokens * 100 // total}% of {thousands(total)} tokens"
                is_long = tokens < total and total >= _LONG_PROMPT_TOKENS
                self._activity, self._waits_until = reading if is_long else "thinking", None
            case _ if activity := _ACTIVITIES.get(type(event)):
                self._activity, self._waits_until = activity, None

    def _reset(self, *, running: bool) -> None:
        self.running, self.question, self.more_is_due, self._tools = running, None, False, {}
        self._activity, self._since, self._waits_until = "thinking", time.monotonic(), None

    def has_command(self, name: str) -> bool:
        """Whether the session has this command or template. `name` is a `Line`'s."""
        return name == "!" or any(name == command["name"] for command in self.commands)

    @property
    def queued(self) -> dict[str, Mapping[str, Any]]:
        """What waits for the session, from any client, by id and oldest first."""
        return {one["id"]: one for one in self.status.get("queued") or ()}

    @property
    def is_busy(self) -> bool:
        """Whether a turn or a slow command holds the session."""
        return self.running or bool(self.status.get("command"))

    def activity(self) -> str:
        """Return a label such as `thinking 4s` or `retrying in 2s`. It is empty when idle."""
        doing, seconds = self.doing()
        return doing if seconds is None else f"{doing} {seconds}s"

    def doing(self) -> tuple[str, int | None]:
        """Return what the session is doing and, where it is worth showing, the turn's age."""
        if not self.running:
            return f"running {self.status['command']}" if self.is_busy else "", None
        now = time.monotonic()
        if self._waits_until and self._waits_until > now:
            left = math.ceil(self._waits_until - now)
            is_retry = self._activity == "retrying"
            return f"retrying in {left}s" if is_retry else f"queued {left}s left", None
        names = list(self._tools.values())
        tools = names and f"running {names[0] if len(names) == 1 else plural(len(names), 'tool')}"
        return tools or self._activity, int(now - self._since)
