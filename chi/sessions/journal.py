"""Changes since the record was last saved: one synced JSON line each.

The first line names the record that the journal extends, so a journal left beside a newer
record is ignored. A line counts whole or not at all.
"""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from chi.core.files import storing, sync_dir, to_json
from chi.core.messages import Message
from chi.sessions.record import Record


class Change(NamedTuple):
    """Applied in the order of its fields."""

    # Messages `start:stop` give way to others: (start, stop, messages).
    splice: tuple[int, int, Sequence[Message]] | None = None
    replace: Mapping[int, Message] = {}
    append: Sequence[Message] = ()
    # Keys of the record.
    update: Mapping[str, Any] = {}
    # Keys of its `chi` object; None removes one.
    keep: Mapping[str, Any] = {}

    def apply(self, record: Record) -> None:
        if self.splice:
            start, stop, messages = self.splice
            record.messages[start:stop] = messages
        for index, message in self.replace.items():
            record.messages[index] = message
        record.messages.extend(self.append)
        for key, value in self.update.items():
            setattr(record, key, value)
        for key, value in self.keep.items():
            if value is None:
                record.chi.pop(key, None)
            else:
                record.chi[key] = value

    def to_json(self) -> dict[str, Any]:
        data = self._asdict() | {"append": [message.to_json() for message in self.append]}
        data["replace"] = {index: message.to_json() for index, message in self.replace.items()}
        if self.splice:
            start, stop, messages = self.splice
            data["splice"] = [start, stop, [message.to_json() for message in messages]]
        return {key: value for key, value in data.items() if value}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Change:
        splice = None
        if "splice" in data:
            start, stop, items = data["splice"]
            splice = int(start), int(stop), [Message.from_json(item) for item in items]
        append = [Message.from_json(item) for item in data.get("append", ())]
        replace = {int(at): Message.from_json(item) for at, item in data.get("replace", {}).items()}
        update, keep = dict(data.get("update", {})), dict(data.get("keep", {}))
        return cls(splice, replace, append, update, keep)


def _header(record: Record) -> dict[str, Any]:
    return {"extends": record.updated_at, "revision": record.chi.get("revision")}


def replay(content: bytes, record: Record) -> None:
    """Apply a journal to the record that it extends, up to a torn line."""
    lines = content.split(b"\n")[:-1]
    with suppress(ValueError, TypeError, AttributeError, IndexError):
        if lines and json.loads(lines[0]) == _header(record):
            for line in lines[1:]:
                Change.from_json(json.loads(line)).apply(record)


class Journal:
    """The writing end, for the session's owner."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor: int | None = None
        self._size = 0

    def write(self, change: Change, record: Record) -> None:
        """Return once the change is on disk. After a failure the journal is as it was."""
        entries = [change.to_json()] if self._size else [_header(record), change.to_json()]
        data = "".join(to_json(entry) + "\n" for entry in entries).encode()
        with storing(self._path):
            if self._descriptor is None:
                flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
                self._descriptor = os.open(self._path, flags, 0o600)
                sync_dir(self._path.parent)
            try:
                written = 0
                while written < len(data):
                    written += os.pwrite(self._descriptor, data[written:], self._size + written)
                getattr(os, "fdatasync", os.fsync)(self._descriptor)
            except OSError:
                os.ftruncate(self._descriptor, self._size)
                raise
        self._size += len(data)

    def discard(self) -> None:
        """The record now holds everything."""
        self.close()
        with storing(self._path, "remove"):
            self._path.unlink(missing_ok=True)

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
        self._descriptor, self._size = None, 0
