"""What a session is doing now, as far as its events tell, and the status line that says so."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from chi.core import events
from chi.core.questions import Question
from chi.core.text import plural, thousands
from chi.frontends.terminal import styles
from chi.frontends.terminal.blocks import flat
from chi.frontends.terminal.lines import Line, Span, clip, width_of

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
SPIN_SECONDS = 0.125
_NEARLY_FULL = 80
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
        # Between a step limit and its question, and between the answer and the next turn.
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
            case _ if activity := _ACTIVITIES.get(type(event)):
                self._activity, self._waits_until = activity, None

    def _reset(self, *, running: bool) -> None:
        self.running, self.question, self.more_is_due, self._tools = running, None, False, {}
        self._activity, self._since, self._waits_until = "thinking", time.monotonic(), None

    def activity(self) -> str:
        """Such as `thinking 4s` or `retrying in 2s`; empty between turns."""
        if not self.running:
            return ""
        now = time.monotonic()
        if self._waits_until and self._waits_until > now:
            left = math.ceil(self._waits_until - now)
            return (
                f"retrying in {left}s" if self._activity == "retrying" else f"queued {left}s left"
            )
        names = list(self._tools.values())
        tools = names and f"running {names[0] if len(names) == 1 else plural(len(names), 'tool')}"
        return f"{tools or self._activity} {int(now - self._since)}s"


def status_line(status: Mapping[str, Any], activity: str, hint: str, width: int) -> Line:
    """In a narrow window the least useful facts go first."""
    frame = _SPINNER[int(time.monotonic() / SPIN_SECONDS) % len(_SPINNER)]
    lead = (styles.ACCENT, f"{frame} " if activity else "  ")
    facts = [(0, styles.ACCENT, activity), *_facts(status), (9, styles.DIM, hint)]
    facts = [fact for fact in facts if fact[2]]
    while True:
        line: list[Span] = []
        for _, style, text in facts:
            line += [(styles.DIM, " · ") if line else lead, (style, flat(text))]
        if width_of(line) <= width or len(facts) <= 1:
            return clip(line, width)
        facts.remove(max(facts, key=lambda fact: fact[0]))


def _facts(status: Mapping[str, Any]) -> list[tuple[int, str, str]]:
    """Each fact's rank, style and text, in the order shown."""
    used, window = status.get("context_used") or 0, status.get("context_window")
    speed, cost, children = (status.get(key) for key in ("tokens_per_second", "cost", "children"))
    percent = round(100 * used / window) if window else 0
    context = f"ctx {percent}% of {thousands(window).replace('.0', '')}" if window else ""
    model = str(status.get("model") or "")
    level = status.get("thinking")
    return [
        (3, styles.DIM, model if len(model) <= 32 else "…" + model[-31:]),
        (1, styles.WARNING, "read-only" if status.get("read_only") else ""),
        (8, styles.DIM, f"think {level}" if level and level != "default" else ""),
        (2, styles.WARNING if percent >= _NEARLY_FULL else styles.DIM, context),
        (7, styles.DIM, f"{speed:.0f} tok/s" if speed else ""),
        (5, styles.DIM, f"${cost:.{2 if cost >= 0.1 else 4}f}" if cost else ""),
        (4, styles.ACCENT, plural(children, "child", "children") if children else ""),
        *((6, styles.DIM, str(text or "")) for key, text in status.items() if "bundle:" in key),
    ]
