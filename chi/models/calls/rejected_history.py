"""Leaving out the parts of a history that a server refuses, which would fail every later turn.

A part is identified by a mark, `kind:checksum`, so that everything after it is still sent.
"""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from chi.models.quirks import ErrorHint, has_hint
from chi.models.types import ChatMessage, Image, Request
from chi.models.wire.encoding import dump

Marks = frozenset[str]

_NO_IMAGE = "[An image is left out here: the server refused it.]"
_NO_RESULT = "[This result is left out: the server refused it.]"
_ODD_IN_NAME = r"[^A-Za-z0-9_-]"
_NOUNS = {"image": "an image", "step": "a tool's result"}


def without(request: Request, marks: Marks) -> Request:
    if not marks:
        return request
    return replace(request, messages=[_cleaned(message, marks) for message in request.messages])


def to_keep(marks: Marks, session_id: str | None) -> Marks:
    """Return marks in the form in which they are saved.

    An image's mark is tied to one session, because the server may only have objected to the other
    images beside it.
    """
    return frozenset(
        mark + (f"@{session_id}" if mark.startswith("image:") else "") for mark in marks
    )


def in_session(kept: Marks, session_id: str | None) -> Marks:
    return frozenset(mark.removesuffix(f"@{session_id}") for mark in kept)


def stale_thinking(error_text: str, messages: Sequence[ChatMessage]) -> Marks:
    """Mark all thinking so far, if the server refused some of it.

    Each signed block depends on those before it, so they can only go together.
    """
    wants_more = has_hint(error_text, ErrorHint.NEEDS_CALL_SIGNATURE) or has_hint(
        error_text, ErrorHint.NEEDS_THINKING_FIRST
    )
    if wants_more or not has_hint(error_text, ErrorHint.BAD_THINKING):
        return frozenset()
    return frozenset(_thinking_mark(each) for each in messages if each.provider_data)


def suspects(error_text: str, messages: Sequence[ChatMessage], marks: Marks, tried: int) -> Marks:
    """Choose more parts to leave out, after an error that blames an image or a tool step.

    `tried` is how many marks have already failed to get past the error.
    """
    past = messages[:-1] if messages and messages[-1].role == "user" else messages
    found: list[str] = []
    if has_hint(error_text, ErrorHint.BAD_IMAGE):
        found = [_image_mark(image) for each in past for image in each.images]
    elif has_hint(error_text, ErrorHint.BAD_STEP):
        calls = [call for each in past for call in each.calls]
        odd = {f"name:{call.name}" for call in calls if call.name != _plain_name(call.name)}
        if odd - marks:
            return frozenset(odd) - marks
        found = [_result_mark(each) for each in past if each.role == "tool"]
    # Take the newest first, since the older ones have been accepted before.
    return frozenset([mark for mark in found if mark not in marks][-max(3 * tried, 1) :])


def guesses(error_text: str, messages: Sequence[ChatMessage], marks: Marks) -> Marks:
    """Choose more parts to leave out, after a vague error on a turn's first request."""
    names_a_part = has_hint(error_text, ErrorHint.BAD_IMAGE) or has_hint(
        error_text, ErrorHint.BAD_STEP
    )
    if not error_text or names_a_part or messages[-1].role != "user":
        return frozenset()
    return next(
        filter(None, (group - marks for group in _guess_groups(messages[:-1]))), frozenset()
    )


def _guess_groups(past: Sequence[ChatMessage]) -> Iterator[Marks]:
    """Yield groups of parts that may cause a vague error, in the order in which to drop them.

    Thinking comes first, as it costs least. Next are the images and results that ended a failed
    turn, which the server has never accepted. Older images come last: they were accepted, but
    perhaps by another model.
    """
    yield frozenset(_thinking_mark(each) for each in past if each.provider_data)
    unanswered = list(
        takewhile(lambda each: each.role != "assistant" or each.filler, reversed(past))
    )
    yield frozenset(_image_mark(image) for each in unanswered for image in each.images)
    yield frozenset(_result_mark(each) for each in unanswered if each.role == "tool")
    yield frozenset(_image_mark(image) for each in past for image in each.images)


def causes_of_failure(kind: str, error_text: str, messages: Sequence[ChatMessage]) -> Marks:
    """Mark the messages that made this turn fail, so that later requests leave them out."""
    if kind == "refused":
        newest = []
        for message in reversed(messages):
            if message.role != "tool":
                break
            newest.append(_result_mark(message))
        return frozenset(newest)
    if messages and has_hint(error_text, ErrorHint.BAD_IMAGE):
        return frozenset(map(_image_mark, messages[-1].images))
    return frozenset()


def warnings(messages: Iterable[ChatMessage], marks: Marks) -> list[str]:
    held = (mark for each in messages for mark in _marks_in(each) & marks) if marks else ()
    kinds = {mark.partition(":")[0] for mark in held}
    return [
        f"the server refused {noun} in this conversation, so the model no longer sees it"
        for kind, noun in _NOUNS.items()
        if kind in kinds
    ]


def _marks_in(message: ChatMessage) -> Marks:
    if _marks_in not in message.encoded:
        marks = [
            *map(_image_mark, message.images),
            *(f"name:{call.name}" for call in message.calls),
        ]
        marks += [_result_mark(message)] if message.role == "tool" else []
        marks += [_thinking_mark(message)] if message.provider_data else []
        message.encoded[_marks_in] = frozenset(marks)
    return frozenset(message.encoded[_marks_in])


def _cleaned(message: ChatMessage, marks: Marks) -> ChatMessage:
    """Return the message without its marked parts. The result is cached, so it is encoded once."""
    if not (own := _marks_in(message) & marks):
        return message
    if own not in message.encoded:
        images = tuple(image for image in message.images if _image_mark(image) not in own)
        text = message.text + (f"\n{_NO_IMAGE}" if images != message.images else "")
        if _result_mark(message) in own:
            text, images = _NO_RESULT, ()
        message.encoded[own] = replace(
            message,
            text=text,
            images=images,
            calls=tuple(replace(call, name=_plain_name(call.name)) for call in message.calls),
            provider_data=None if _thinking_mark(message) in own else message.provider_data,
        )
    cleaned: ChatMessage = message.encoded[own]
    return cleaned


def _plain_name(name: str) -> str:
    return re.sub(_ODD_IN_NAME, "_", name)[:64]


def _image_mark(image: Image) -> str:
    return f"image:{zlib.crc32(image.data):x}"


def _thinking_mark(message: ChatMessage) -> str:
    return f"thinking:{zlib.crc32(dump(message.provider_data)):x}"


def _result_mark(result: ChatMessage) -> str:
    return f"step:{zlib.crc32(dump([result.call_id, result.text])):x}"
