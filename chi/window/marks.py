"""What compaction records on messages, under their `chi` key.

A mark speaks only of its own message and those before it. So it stays true when the history is
cut short by a fork, a rollback or an undo, and the marks before it then take over.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

from chi.core.messages import Message

SUMMARY = "summary"
OUTPUTS_DROPPED = "outputs_dropped"
CLIPPED = "clipped"
# A line on how full the window was before a compaction. The model is no longer sent it.
OUTDATED = "outdated"
# A step of an attempt whose changes were taken back. People see it, and the model doesn't.
ABANDONED = "abandoned"


class Summary(NamedTuple):
    """Stands for the entry that carries it, and for every entry before."""

    text: str
    # Entries that are still sent, such as the running task: how many entries back each is.
    kept: tuple[int, ...] = ()
    # False when no summary could be had, so that `text` is only the previous one.
    complete: bool = True

    def to_json(self) -> dict[str, Any]:
        return {"text": self.text, "kept": list(self.kept), "complete": self.complete}


def summary_of(message: Message) -> Summary | None:
    data = message.chi.get(SUMMARY)
    if not (isinstance(data, dict) and isinstance(data.get("text"), str)):
        return None
    kept = data.get("kept") if isinstance(data.get("kept"), list) else None
    distances = tuple(n for n in kept or () if isinstance(n, int) and n >= 0)
    return Summary(data["text"], distances, data.get("complete") is not False)


def clipped_size(message: Message) -> int | None:
    """The size that the message's text, or each of its outputs, is sent at."""
    size = message.chi.get(CLIPPED)
    return size if isinstance(size, int) and size > 0 else None


def marked(message: Message, key: str, value: Any) -> Message:
    return replace(message, chi={**message.chi, key: value})
