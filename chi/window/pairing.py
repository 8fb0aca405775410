"""Turning a stored model message and the results after it into one well-formed step."""

from __future__ import annotations

import json
import re
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate
from typing import Any

from chi.core.messages import ImageRef, Message, ToolCall
from chi.window.entries import Output, Step

_BATCH_SEPARATOR = r"\n\n---\n\n(?=\[[\w.:-]+\]\s)"
_THINKING_ENDS = ("</think>", "<channel|>")
_IN_FIRST_RESULT = "(its output is part of an earlier result of this step)"


def build_step(
    index: int, message: Message, results: Sequence[tuple[int, Message]], taken: Container[str]
) -> Step:
    """Pair a model message with its `results`, each given with its index.

    A result that answers no call is left out.
    """
    text, stored = _text_and_calls(message, answered=bool(results))
    calls = _well_formed(stored, index, taken)
    outputs: list[Output | None] = [None] * len(calls)
    for at, result in results:
        waiting = [n for n, output in enumerate(outputs) if output is None]
        if result.tool_call_id is None:
            found = _split_batch(at, result, [calls[n] for n in waiting])
        else:
            waiting = [n for n in waiting if stored[n].id == result.tool_call_id][:1]
            found = [
                _output(at, result, 0, calls[n], result.content, result.images) for n in waiting
            ]
        for n, output in zip(waiting, found, strict=False):
            outputs[n] = output
    return Step(index, message, text, calls, tuple(outputs))


def _text_and_calls(message: Message, *, answered: bool) -> tuple[str, Sequence[ToolCall]]:
    """Return a message's text and calls. samagotchi's raw loop left both in the text, as markup."""
    text = message.content
    if message.tool_calls or not (answered or any(end in text for end in _THINKING_ENDS)):
        return text, message.tool_calls
    from chi.models.wire.markup import parse_markup

    text, _, calls = parse_markup(text, None if answered else ())
    return text.strip(), calls


def _well_formed(
    calls: Sequence[ToolCall], index: int, taken: Container[str]
) -> tuple[ToolCall, ...]:
    """Repair repeated ids and arguments that aren't an object, both of which servers refuse."""
    fixed: dict[str, ToolCall] = {}
    for n, call in enumerate(calls):
        call_id = call.id
        while not call_id or call_id in taken or call_id in fixed:
            call_id = f"{call_id or 'call'}_{index}_{n}"
        if call_id != call.id or not call.name or isinstance(call.arguments, str):
            arguments = _as_object(call.arguments)
            call = replace(call, id=call_id, name=call.name or "unknown", arguments=arguments)
        fixed[call_id] = call
    return tuple(fixed.values())


def _as_object(arguments: Mapping[str, Any] | str) -> Mapping[str, Any]:
    if not isinstance(arguments, str):
        return arguments
    with suppress(ValueError, RecursionError):
        if isinstance(parsed := json.loads(arguments, parse_constant=str), dict):
            return parsed
    return {}


def _split_batch(at: int, result: Message, calls: Sequence[ToolCall]) -> list[Output]:
    """Split a message in which samagotchi's raw loop stored all of a step's outputs, in order."""
    if not calls:
        return []
    expected = len(result.tool_ids) or len(calls)
    texts = re.split(_BATCH_SEPARATOR, result.content) if expected > 1 else [result.content]
    images = _images_by_output(result, len(texts))
    matches = len(texts) == expected <= len(calls) and all(
        text.startswith(f"[{call.name}]") for text, call in zip(texts, calls, strict=False)
    )
    if matches and images is not None:
        return [_output(at, result, n, calls[n], texts[n], images[n]) for n in range(expected)]
    whole = _output(at, result, 0, calls[0], result.content, result.images)
    rest = [
        _output(at, result, n, call, f"[{call.name}]\n{_IN_FIRST_RESULT}", ())
        for n, call in enumerate(calls[1:expected], 1)
    ]
    return [replace(output, certain=False) for output in (whole, *rest)]


def _images_by_output(result: Message, count: int) -> list[tuple[ImageRef, ...]] | None:
    if count == 1 or not result.images:
        return [result.images] * count
    counts = result.extra.get("image_counts")
    if not (isinstance(counts, list) and all(isinstance(n, int) and n >= 0 for n in counts)):
        return None
    if len(counts) != count or sum(counts) != len(result.images):
        return None
    return [result.images[end - n : end] for n, end in zip(counts, accumulate(counts), strict=True)]


def _output(
    at: int, result: Message, run: int, call: ToolCall, text: str, images: tuple[ImageRef, ...]
) -> Output:
    output_id = result.tool_ids[run] if run < len(result.tool_ids) else f"e{at}.{run + 1}"
    return Output(output_id, at, result, call, text, images)
