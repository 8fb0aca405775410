"""Cutting short a reply that repeats itself, which then counts as no answer."""

from __future__ import annotations

from dataclasses import replace

from chi.core.events import Event, EventSink, TextDelta, TextDiscarded
from chi.core.repetition import repeated_passage
from chi.models.types import LOOPED, Reply, Request, Send

_TIMES, _MIN_CHARS = 8, 3000
_CHECK_EVERY_CHARS, _KEPT_CHARS = 500, 16_000
# Data may rightly repeat a word or a number, so a streaming reply is cut only for a repeated
# sentence.
_SENTENCE_WORDS = 4
_SENTENCE_ENDS = "。！？"
_FENCE = "```"


class _Looping(Exception):
    """Raised from inside the stream, so that the request is closed."""


async def unless_looping(request: Request, emit: EventSink, send: Send) -> Reply:
    """Send the request. If its reply loops, return it with no text and `finish` set to `LOOPED`."""
    watch = _LoopDetector(request, emit)
    try:
        reply = await send(request, watch.hear)
    except _Looping:
        reply = Reply()
    else:
        looped_to_the_cap = reply.finish == "length" and _loop_in(reply.text)
        if reply.calls or not looped_to_the_cap:
            return reply
    emit(TextDiscarded("cut"))
    return replace(reply, text="", finish=LOOPED, provider_data=None)


class _LoopDetector:
    def __init__(self, request: Request, emit: EventSink) -> None:
        self._request, self._emit = request, emit
        self._checked = self._unchecked = ""
        self._fences = 0

    def hear(self, event: Event) -> None:
        self._emit(event)
        if isinstance(event, TextDiscarded):
            self._checked, self._unchecked, self._fences = "", "", 0
        elif isinstance(event, TextDelta):
            self._unchecked += event.text
            if len(self._unchecked) >= _CHECK_EVERY_CHARS and not self._unchecked.endswith("`"):
                self._check()

    def _check(self) -> None:
        self._fences += self._unchecked.count(_FENCE)
        self._checked, self._unchecked = (self._checked + self._unchecked)[-_KEPT_CHARS:], ""
        is_data = self._fences % 2 == 1 or self._request.schema is not None
        passage = None if is_data else _loop_in(self._checked)
        if passage and _is_sentence(passage) and not self._was_given(passage):
            raise _Looping

    def _was_given(self, passage: str) -> bool:
        """Whether the user's message holds the passage, and so may have asked for it many times.

        Each half is tried alone, because `passage` may begin in the middle of the user's line.
        """
        asked = "".join(message.text for message in self._request.messages[-1:])
        halves = passage[: len(passage) // 2].strip(), passage[len(passage) // 2 :].strip()
        return any(half in asked for half in halves)


def _loop_in(text: str) -> str | None:
    return repeated_passage(text, times=_TIMES, least_chars=_MIN_CHARS)


def _is_sentence(passage: str) -> bool:
    # Count the words in two copies, because the passage may begin in the middle of a word.
    words = len((passage * 2).split()) // 2
    return words >= _SENTENCE_WORDS or any(mark in passage for mark in _SENTENCE_ENDS)
