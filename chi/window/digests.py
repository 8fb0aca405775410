"""Asking a model about a stretch of history that may be larger than its window."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from chi.core import paths
from chi.core.errors import ModelError
from chi.core.events import EventSink
from chi.core.files import read_text
from chi.models.calls.side_call import ask_model
from chi.models.types import ChatMessage, Model, Request
from chi.window.digest import digest
from chi.window.entries import Entry
from chi.window.tokens import Gauge, clip

# Of the window, for the record. The rest is for instructions, the reply and a poor estimate.
_RECORD_SHARE = 0.55
_ATTEMPTS = 3


class Brief(NamedTuple):
    # A file in share/prompts, without its ending.
    prompt: str
    # What an earlier answer to the same brief said of the history before this stretch.
    earlier: str
    # Comes last, where a small model still has it in mind.
    closing: str
    reply_tokens: int
    record_tokens: int

    @property
    def instructions(self) -> str:
        return read_text(paths.bundled("share") / "prompts" / f"{self.prompt}.md").strip()


async def ask_about(
    emit: EventSink, model: Model, entries: Sequence[Entry], brief: Brief, gauge: Gauge, window: int
) -> str:
    """The model's reply, or a `ModelError`. A record that proves too long is sent shorter."""
    system = brief.instructions
    size = gauge.size(min(window * _RECORD_SHARE, brief.record_tokens))
    attempts_left = _ATTEMPTS
    while True:
        earlier = clip(brief.earlier, size // 2)
        record = digest(entries, size - len(earlier))
        parts = (
            earlier and f"<earlier_notes>\n{earlier}\n</earlier_notes>",
            f"<conversation>\n{record}\n</conversation>",
            brief.closing,
        )
        question = ChatMessage("user", "\n\n".join(filter(None, parts)))
        request = Request(system, [question], thinking="off", max_tokens=brief.reply_tokens)
        try:
            reply = await ask_model(model, request, emit)
        except ModelError as error:
            attempts_left -= 1
            if not (error.overflow and attempts_left):
                raise
            size = min(size // 2, gauge.size((error.window_tokens or window) * _RECORD_SHARE))
            continue
        if not reply.text.strip():
            raise ModelError("the model's reply was empty")
        return reply.text.strip()
