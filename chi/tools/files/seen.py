"""What the model has seen of a file, so that a change never lands on other content.

Each result of a file tool carries a `Sighting`. They are read back from the history, so they
follow it through a restart, a fork and a rewind.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from chi.core.messages import MODEL, TOOL_RESPONSE, USER, Message
from chi.window import marks

# A first and a last line, counted from 1.
LineRange = tuple[int, int]


class Sighting(NamedTuple):
    # The digest of the file's bytes.
    digest: str
    # The lines that the model knows by their numbers.
    lines: Sequence[LineRange] = ()
    # True if the model knows all of the text, though perhaps not by line number.
    whole: bool = False
    # True if the model's own change produced this content, so that earlier sightings are void.
    own_change: bool = False

    def has_lines(self, first: int, last: int) -> bool:
        for start, end in sorted(self.lines):
            if start <= first <= end:
                first = end + 1
        return first > last

    def of(self, path: Path) -> dict[str, Any]:
        """Return the sighting in the form that `ToolResult.seen` holds."""
        return {str(path): self._asdict() | {"lines": [list(pair) for pair in self.lines]}}


def content_digest(data: bytes) -> str:
    return sha256(data).hexdigest()[:16]


def last_sighting(
    messages: Sequence[Message], path: Path, data: bytes, text: str | None
) -> Sighting | None:
    """All that the model knows of the version of `path` that it saw last.

    `data` and `text` are what the file holds now.
    """
    known: Sighting | None = None
    for sighting in _sightings(messages, path, data, text):
        if known is None:
            known = sighting
        elif sighting.digest == known.digest:
            lines = [*known.lines, *sighting.lines]
            known = known._replace(lines=lines, whole=known.whole or sighting.whole)
        else:
            break
        if sighting.own_change:
            break
    return known


def _sightings(
    messages: Sequence[Message], path: Path, data: bytes, text: str | None
) -> Iterator[Sighting]:
    """Yield the model's sightings of a file, newest first."""
    # Results of the current step don't count: the model made its calls before it saw any of them.
    in_this_step = True
    for message in reversed(messages):
        in_this_step = in_this_step and message.role != MODEL
        if marks.ABANDONED in message.chi:  # The model is no longer sent this message.
            continue
        if sighting := _stored(message, path):
            if sighting.own_change or not in_this_step:
                yield sighting
        elif text and not in_this_step and _quotes(message, path, text):
            yield Sighting(content_digest(data), whole=True)


def _stored(message: Message, path: Path) -> Sighting | None:
    try:
        return Sighting(**message.chi["seen"][str(path)])
    except (LookupError, TypeError):
        return None


def _quotes(message: Message, path: Path, text: str) -> bool:
    """Whether the message holds exactly this text, from `@file` or from a command like `cat`."""
    if len(message.content) < len(text):
        return False
    text = text.removesuffix("\n")
    if message.role == USER:
        return f'{path.name}">\n{text}\n</file>' in message.content
    return message.role == TOOL_RESPONSE and f"]\nstdout:\n{text}\nexit: 0" in message.content
