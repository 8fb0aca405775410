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
from chi.window.tokens import TokenEstimator, clip, size_of

# The share of the window for the transcript. The rest is for instructions, the reply and a margin.
_RECORD_SHARE = 0.55
_ATTEMPTS = 3
_BE_BRIEF = "Be brief: half that is better."
_NO_CALLS = "You have no tools here: reply in plain text."


class SummaryRequest(NamedTuple):
    # The name of a file in share/prompts, without `.md`.
    prompt: str
    # The model's earlier answer to the same request, about the history before this stretch.
    earlier: str
    # The final instruction. It comes last so that a small model still has it in mind.
    closing: str
    reply_tokens: int
    record_tokens: int

    @property
    def instructions(self) -> str:
        return read_text(paths.bundled("share") / "prompts" / f"{self.prompt}.md").strip()


async def ask_about(
    emit: EventSink,
    model: Model,
    entries: Sequence[Entry],
    brief: SummaryRequest,
    estimator: TokenEstimator,
    window: int,
) -> str:
    """Return the model's reply about `entries`, or raise a `ModelError`.

    A transcript that proves too long is sent again shorter. A reply that was cut, or is a tool
    call, is asked for again.
    """
    size = estimator.size(min(window * _RECORD_SHARE, brief.record_tokens))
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
            size = min(size // 2, estimator.size((error.window_tokens or window) * _RECORD_SHARE))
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
        room = window - estimator.tokens(size_of(request.system + question.text))
        cap, closing = max(cap, min(2 * cap, room)), f"{closing} {_BE_BRIEF}"
    raise failure


def _usable(reply: Reply) -> str:
    if not (text := reply.text.strip()):
        raise ModelError("the model's reply was empty")
    if declines(text):
        raise ModelError(f"the model declined: {text}", "refused")
    return text
