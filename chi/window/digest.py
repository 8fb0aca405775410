"""Writing history as a plain transcript of limited size, for a model to summarise."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from chi.core.files import to_json
from chi.core.messages import USER
from chi.window.entries import Entry, Step
from chi.window.tokens import clip, fair_limit, size_of

_MIN_PART = 160
# A user's message gets this many times the room of any other part.
_USER_WEIGHT = 4
_MAX_OUTPUT_CHARS = 1500


def digest(entries: Sequence[Entry], size: int) -> str:
    """Write the transcript in `size` bytes. The longest parts are cut first, then the oldest go."""
    parts = [part for entry in entries for part in _parts(entry)]
    spare, start = size, len(parts)
    while start and (spare := spare - min(size_of(parts[start - 1][0]), _MIN_PART) - 2) >= 0:
        start -= 1
    parts = parts[start:]
    shares = [-(-size_of(text) // weight) + 2 for text, weight in parts for _ in range(weight)]
    cap = fair_limit(shares, size)
    lines = [clip(text, max(cap * weight - 2, _MIN_PART // 2)) for text, weight in parts]
    return "\n\n".join(["(older messages left out)", *lines] if start else lines)


def _parts(entry: Entry) -> Iterator[tuple[str, int]]:
    message = entry.message
    if isinstance(entry, Step):
        if entry.text.strip():
            yield f"Assistant: {entry.text}", 1
        for call, output in zip(entry.calls, entry.results, strict=True):
            yield f"Assistant calls {call.name}: {to_json(call.arguments)}", 1
            if output:
                label = f"Result {output.id}" if output.named else "Result"
                yield f"{label}: {clip(output.body, _MAX_OUTPUT_CHARS)}", 1
    elif message.role == USER:
        yield f"User: {message.content}", _USER_WEIGHT
    elif message.kind != "context" and message.content.strip():
        yield f"Note: {message.content}", 1
