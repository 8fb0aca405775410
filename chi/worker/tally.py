"""Counting a turn's token usage and refused calls, for its outcome."""

from __future__ import annotations

from chi.core.events import Event, GenerationFinished, ToolFinished, ToolStarted
from chi.core.text import one_line
from chi.sessions.outcomes import add_usage

_WIDTH = 300


class Tally:
    def __init__(self) -> None:
        self.usage: dict[str, float] = {}
        self.denied: list[dict[str, str]] = []
        self._labels: dict[str, str] = {}

    def hear(self, event: Event) -> None:
        match event:
            case GenerationFinished(usage=usage):
                add_usage(self.usage, usage)
            case ToolStarted(call_id=call_id, label=label):
                self._labels[call_id] = one_line(label, _WIDTH)
            case ToolFinished(status="blocked", call_id=call_id, name=name, output=output):
                reason = one_line(output.removeprefix("Error: "), _WIDTH)
                label = self._labels.get(call_id, "")
                self.denied.append({"tool": name, "label": label, "reason": reason})
