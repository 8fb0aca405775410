"""The marks that compaction puts on messages, under their `chi` key.

A mark describes only its own message and earlier ones. So when a fork, a rollback or an undo cuts
the history short, the marks that remain are still true.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

from chi.core.messages import Message

SUMMARY = "summary"
OUTPUTS_DROPPED = "outputs_dropped"
CLIPPED = "clipped"
# Marks a line that said how full the window was before a compaction. It is no longer sent.
OUTDATED = "outdated"
# Marks a step of an attempt whose changes were taken back. People see it, and the model doesn't.
ABANDONED = "abandoned"


class HistorySummary(NamedTuple):
    """A summary of the entry that carries it and of every earlier one."""

    text: str
    # The entries that are still sent, such as the running task, each as a distance back from this
    # one.
    kept: tuple[int, ...] = ()
    # False if the model gave no summary, in which case `text` is only the previous one.
    complete: bool = True

    def to_json(self) -> dict[str, Any]:
        return {"text": self.text, "kept": list(self.kept), "complete": self.complete}


def summary_of(message: Message) -> HistorySummary | None:
    data = message.chi.get(SUMMARY)
    if not (isinstance(data, dict) and isinstance(data.get("text"), str)):
        return None
    kept = data.get("kept") if isinstance(data.get("kept"), list) else None
    distances = tuple(n for n in kept or () if isinstance(n, int) and n >= 0)
    return HistorySummary(data["text"], distances, data.get("complete") is not False)


def clipped_size(message: Message) -> int | None:
    """Return the size that the message's text, or each of its outputs, is cut to when sent."""
    size = message.chi.get(CLIPPED)
    return size if isinstance(size, int) and size > 0 else None


def marked(message: Message, key: str, value: Any) -> Message:
    return replace(message, chi={**message.chi, key: value})
