"""Parts of a history that a server won't take are left out, or they would fail every later turn.

A part goes by a mark, `kind:checksum`, so that what comes after it is sent as usual.
"""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from chi.models.quirks import ErrorHint, says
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
    """An image's mark holds for one session: it may have been refused for its company."""
    return frozenset(
        mark + (f"@{session_id}" if mark.startswith("image:") else "") for mark in marks
    )


def in_session(kept: Marks, session_id: str | None) -> Marks:
    return frozenset(mark.removesuffix(f"@{session_id}") for mark in kept)


def stale_thinking(said: str, messages: Sequence[ChatMessage]) -> Marks:
    """All there is so far, since each block vouches for those before it."""
    wants_more = says(said, ErrorHint.NEEDS_CALL_SIGNATURE) or says(
        said, ErrorHint.NEEDS_THINKING_FIRST
    )
    if wants_more or not says(said, ErrorHint.BAD_THINKING):
        return frozenset()
    return frozenset(_thinking(each) for each in messages if each.provider_data)


def suspects(said: str, messages: Sequence[ChatMessage], marks: Marks, tried: int) -> Marks:
    """What else to leave out, after an error and `tried` marks that didn't get past it."""
    past = messages[:-1] if messages and messages[-1].role == "user" else messages
    found: list[str] = []
    if says(said, ErrorHint.BAD_IMAGE):
        found = [_image(image) for each in past for image in each.images]
    elif says(said, ErrorHint.BAD_STEP):
        calls = [call for each in past for call in each.calls]
        odd = {f"name:{call.name}" for call in calls if call.name != _plain_name(call.name)}
        if odd - marks:
            return frozenset(odd) - marks
        found = [_step(each) for each in past if each.role == "tool"]
    # The newest is the likeliest, since the others got through before.
    return frozenset([mark for mark in found if mark not in marks][-max(3 * tried, 1) :])


def guesses(said: str, messages: Sequence[ChatMessage], marks: Marks) -> Marks:
    """What else to leave out after an error that names nothing, if it is a turn's first request."""
    names_a_part = says(said, ErrorHint.BAD_IMAGE) or says(said, ErrorHint.BAD_STEP)
    if not said or names_a_part or messages[-1].role != "user":
        return frozenset()
    return next(filter(None, (group - marks for group in _unproven(messages[:-1]))), frozenset())


def _unproven(past: Sequence[ChatMessage]) -> Iterator[Marks]:
    """Thinking costs least. What ended a failed turn has never had a reply. Images that had one
    come last, as the reply may have been another model's.
    """
    yield frozenset(_thinking(each) for each in past if each.provider_data)
    unanswered = list(
        takewhile(lambda each: each.role != "assistant" or each.filler, reversed(past))
    )
    yield frozenset(_image(image) for each in unanswered for image in each.images)
    yield frozenset(_step(each) for each in unanswered if each.role == "tool")
    yield frozenset(_image(image) for each in past for image in each.images)


def blamed(kind: str, said: str, messages: Sequence[ChatMessage]) -> Marks:
    """What failed this turn, rightly, but must not fail the next."""
    if kind == "refused":
        newest = []
        for message in reversed(messages):
            if message.role != "tool":
                break
            newest.append(_step(message))
        return frozenset(newest)
    if messages and says(said, ErrorHint.BAD_IMAGE):
        return frozenset(map(_image, messages[-1].images))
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
        marks = [*map(_image, message.images), *(f"name:{call.name}" for call in message.calls)]
        marks += [_step(message)] if message.role == "tool" else []
        marks += [_thinking(message)] if message.provider_data else []
        message.encoded[_marks_in] = frozenset(marks)
    return frozenset(message.encoded[_marks_in])


def _cleaned(message: ChatMessage, marks: Marks) -> ChatMessage:
    """The same object each time, so that it is encoded only once."""
    if not (own := _marks_in(message) & marks):
        return message
    if own not in message.encoded:
        images = tuple(image for image in message.images if _image(image) not in own)
        text = message.text + (f"\n{_NO_IMAGE}" if images != message.images else "")
        if _step(message) in own:
            text, images = _NO_RESULT, ()
        message.encoded[own] = replace(
            message,
            text=text,
            images=images,
            calls=tuple(replace(call, name=_plain_name(call.name)) for call in message.calls),
            provider_data=None if _thinking(message) in own else message.provider_data,
        )
    cleaned: ChatMessage = message.encoded[own]
    return cleaned


def _plain_name(name: str) -> str:
    return re.sub(_ODD_IN_NAME, "_", name)[:64]


def _image(image: Image) -> str:
    return f"image:{zlib.crc32(image.data):x}"


def _thinking(message: ChatMessage) -> str:
    return f"thinking:{zlib.crc32(dump(message.provider_data)):x}"


def _step(result: ChatMessage) -> str:
    return f"step:{zlib.crc32(dump([result.call_id, result.text])):x}"
