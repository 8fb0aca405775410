"""What a session is called: the name that the user gave it, or else its first real request."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import islice

from chi.core.errors import UsageError
from chi.core.messages import USER, Message
from chi.core.text import one_line, printable
from chi.sessions.record import Record, preview

_DERIVED_CHARS, _GIVEN_CHARS = 60, 120
# A message made only of these words would make a useless title.
_SMALL_TALK = """again ahead all anyone are awesome bye cheers chi continue cool do done evening
fine go going good got great hello hey hi hiya hmm how is it k keep lgtm looks lot me morning much n
next nice no nope now oh ok okay on perfect ping please proceed right s so sounds stop sure test
testing thank thanks that there thx try ty up very what works y yeah yep yes yo you a"""


def title_of(record: Record) -> str:
    """Return a session's title. A fork has its parent's until it gets a request of its own."""
    kept = record.kept("title")
    if isinstance(given := kept.get("given"), str):
        return given
    start = kept["from"] if type(kept.get("from")) is int else 0
    inherited = kept.get("inherited")
    own = islice(record.messages, max(start, 0), None)
    found = _first_request(own) or (isinstance(inherited, str) and inherited)
    return found or _shortened(record.first_preview or str(kept.get("command") or ""))


def checked_title(text: str) -> str:
    title = one_line(printable(text))
    if not 0 < len(title) <= _GIVEN_CHARS:
        raise UsageError(f"a title has 1 to {_GIVEN_CHARS} characters, not {len(title)}")
    return title


def _first_request(messages: Iterable[Message]) -> str:
    small_talk = set(_SMALL_TALK.split())
    for message in messages:
        if message.role == USER and message.starts_turn and message.kind is None:
            # Leave out the files that were attached to the message.
            line = preview(message.content[:4000].partition("\n\n<file ")[0])
            if set(re.findall(r"[^\W\d]+", line.casefold())) - small_talk:
                return _shortened(line)
    return ""


def _shortened(line: str) -> str:
    return one_line(printable(line), _DERIVED_CHARS)
