"""Asking a model about a stretch of history that may be larger than its window."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from chi.core import paths
from chi.core.errors import ModelError
from chi.core.events import EventSink
from chi.core.files import read_text
from chi.core.refusals import declines
from chi.models.calls.side_call import ask_model
from chi.models.types import ChatMessage, Model, Reply, Request
from chi.window.digest import digest
from chi.window.entries import Entry
from chi.window.tokens import Gauge, clip, size_of

# Of the window, for the record. The rest is for instructions, the reply and a poor estimate.
_RECORD_SHARE = 0.55
_ATTEMPTS = 3
_BE_BRIEF = "Be brief: half that is better."
_NO_CALLS = "You have no tools here: reply in plain text."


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
    """The model's whole reply, or a `ModelError`.

    A record that proves too long is sent shorter, and a reply that was cut, or is a call, is
    asked for again.
    """
    size = gauge.size(min(window * _RECORD_SHARE, brief.record_tokens))
    cap, closing = brief.reply_tokens, brief.closing
    failure = ModelError("the model's reply was cut at its output limit")
    for _ in range(_ATTEMPTS):
        earlier = clip(brief.earlier, size // 2)
        record = digest(entries, size - len(earlier))
        parts = (
            earlier and f"<earlier_notes>\n{earlier}\n</earlier_notes>",
            f"<conversation>\n{record}\n</conversation>",
            closing,
        )
        question = ChatMessage("user", "\n\n".join(filter(None, parts)))
        request = Request(brief.instructions, [question], thinking="off", max_tokens=cap)
        try:
            reply = await ask_model(model, request, emit)
        except ModelError as error:
            if not error.overflow:
                raise
            size = min(size // 2, gauge.size((error.window_tokens or window) * _RECORD_SHARE))
            failure = error
            continue
        if reply.calls:
            failure = ModelError("the model called a tool in place of answering")
            closing = f"{brief.closing} {_NO_CALLS}"
            continue
        if reply.finish != "length":
            return _usable(reply)
        if closing.endswith(_BE_BRIEF):
            break
        room = window - gauge.tokens(size_of(request.system + question.text))
        cap, closing = max(cap, min(2 * cap, room)), f"{closing} {_BE_BRIEF}"
    raise failure


def _usable(reply: Reply) -> str:
    if not (text := reply.text.strip()):
        raise ModelError("the model's reply was empty")
    if declines(text):
        raise ModelError(f"the model declined: {text}", "refused")
    return text
