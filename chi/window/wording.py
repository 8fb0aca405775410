"""The text that the model is sent for one entry or output."""

from __future__ import annotations

from chi.core.messages import USER
from chi.window import edits
from chi.window.entries import Entry, Output
from chi.window.marks import HistorySummary, clipped_size
from chi.window.tokens import clip

RECALL_TOOL = "recall_history"
_SHORT_OUTPUT = 400
_SENDERS = {
    None: "the user",
    "chi_send": "the user, through chi send",
    "parent_agent": "the agent that delegated this task",
    "plugin_send": "a plugin",
    "delegate_report": "a delegate",
}


def recall_id(item: Entry | Output) -> str:
    """Return the id that the recall tool takes: an output's own, or `m` and a message's index."""
    return item.id if isinstance(item, Output) and item.named else f"m{item.index}"


def entry_text(entry: Entry, text: str) -> str:
    """Return an entry's `text` as it is sent.

    A message that joined a turn is labelled with its sender.
    """
    message = entry.message
    if message.role == USER and message.kind == "input":
        text = f"[Message from {_SENDERS.get(message.source, message.source)}]\n{text}"
    elif message.role == USER and message.kind == "steer":
        text = f"[Guidance from {message.source or 'a plugin'}, not from the user]\n{text}"
    return _clipped(entry, text)


def output_text(output: Output, *, tagged: bool) -> str:
    text = output.lead + edits.tag(output) + output.body if tagged else output.text
    return _clipped(output, text) or f"[{output.call.name}]"


def _clipped(item: Entry | Output, text: str) -> str:
    size = clipped_size(item.message)
    return text if size is None else clip(text, size, f"; {RECALL_TOOL} id {recall_id(item)}")


def is_droppable(output: Output, size: int) -> bool:
    """Whether dropping an output that takes `size` bytes is worthwhile.

    A short one frees little, and may hold the task itself.
    """
    return bool(output.images) or size > _SHORT_OUTPUT


def dropped_output(output: Output) -> str:
    return f"[{output.call.name}] (dropped to save room; {RECALL_TOOL} id {recall_id(output)})"


def summary_text(summary: HistorySummary, *, can_recall: bool) -> str:
    hint = f" {RECALL_TOOL} can search them." if can_recall else ""
    parts = []
    if summary.text:
        parts.append(f"[Earlier messages, summarised to save room.{hint}]\n{summary.text}")
        parts.append("[End of summary]")
    if not summary.complete:
        parts.append(f"[Earlier messages were dropped to save room, with no summary.{hint}]")
    return "\n".join(parts)
