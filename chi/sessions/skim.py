"""Reading a long session's ends without parsing its middle.

chi and samagotchi both indent a record by two spaces, and JSON has no raw newline in a string, so
a line's indent says what it belongs to. A file in any other shape is read whole.
"""

from __future__ import annotations

import json
import mmap
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, cast

from chi.core.errors import SessionError
from chi.core.files import read_json_object
from chi.core.messages import Message
from chi.sessions import journal, store
from chi.sessions.record import Record
from chi.sessions.sidecar import Sidecar

_SMALL_BYTES, _TOTALS_BYTES = 1 << 12, 1 << 16
_OPENING, _CLOSING, _NEXT = b'\n  "messages": [', b'\n  ],\n  "created_at": ', b"\n    {"


class _RewrittenError(Exception):
    """The journal does more than add messages."""


class _Messages(Sequence[Message]):
    """A record's messages, each parsed on first use. Those near the end are cheapest to reach."""

    def __init__(self, sidecar: Sidecar, data: mmap.mmap, start: int, end: int) -> None:
        self._sidecar, self._data, self._start, self._end = sidecar, data, start, end
        # The offsets at which messages start, from the last one backwards.
        self._offsets = [end]
        self._parsed: dict[int, Message] = {}
        self._added: list[Message] = []

    @cached_property
    def _count(self) -> int:
        return self._data[self._start : self._end].count(_NEXT)

    def __len__(self) -> int:
        return self._count + len(self._added)

    def extend(self, messages: Sequence[Message]) -> None:
        self._added += messages

    def __setitem__(self, index: object, value: object) -> None:
        raise _RewrittenError

    def __iter__(self) -> Iterator[Message]:
        start = self._start
        while start < self._end:
            end = self._data.find(_NEXT, start + 1, self._end)
            yield self._parse(start, start := self._end if end < 0 else end)
        yield from self._added

    def __getitem__(self, index: Any) -> Any:
        at = range(len(self))[index]
        if isinstance(at, range):
            return [self[one] for one in at]
        if at >= self._count:
            return self._added[at - self._count]
        back, offsets = self._count - at, self._offsets
        while len(offsets) <= back:
            offsets.append(self._data.rfind(_NEXT, self._start, offsets[-1]))
        if at not in self._parsed:
            self._parsed[at] = self._parse(offsets[back], offsets[back - 1])
        return self._parsed[at]

    def _parse(self, start: int, end: int) -> Message:
        try:
            text = self._data[start:end].decode(errors="replace")
            return Message.from_json(json.loads(text.removesuffix(",")))
        except (ValueError, RecursionError) as error:
            # This raises an error that says what is wrong with the file.
            store.load_saved(self._sidecar)
            raise SessionError(f"{self._sidecar.record_path} is oddly indented") from error


def skim(sidecar: Sidecar) -> Record:
    """Like `store.load`, but faster on a long session. The `messages` can't be changed."""
    with suppress(OSError, ValueError, RecursionError, _RewrittenError):
        if sidecar.record_path.stat().st_size > _SMALL_BYTES:
            # Read the journal first, for the reason given in `store.load_checked`.
            changes = sidecar.journal.read_bytes() if sidecar.journal.exists() else b""
            with sidecar.record_path.open("rb") as file:
                data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            start, end = data.find(_OPENING + _NEXT) + len(_OPENING), data.rfind(_CLOSING)
            if len(_OPENING) <= start < end:
                record = Record.from_json(json.loads(data[:start] + data[end:]))
                record.messages = cast("list[Message]", _Messages(sidecar, data, start, end))
                if record.id == sidecar.id and not journal.replay(changes, record):
                    return record
    return store.load(sidecar)


def analytics_totals(sidecar: Sidecar) -> dict[str, Any]:
    """Read the totals in `analytics.json`, skipping its long list of turn records if possible."""
    path = sidecar.path / "analytics.json"
    try:
        with path.open("rb") as file:
            head, found, _ = file.read(_TOTALS_BYTES).partition(b',\n  "turn_records": [')
    except OSError:
        return {}
    with suppress(ValueError):
        if found and "tokens" in (totals := json.loads(head + b"}")):
            return dict(totals)
    return read_json_object(path)
