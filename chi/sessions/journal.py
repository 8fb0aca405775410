"""The journal, which holds the changes since the record was last saved, one JSON line each.

The first line names the record that the journal extends, so a journal left beside a newer
record is ignored. A line counts whole or not at all.
"""

from __future__ import annotations

import json
import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from chi.core.files import storing, sync_dir, sync_file, to_json
from chi.core.messages import Message
from chi.sessions.record import Record

# A journal with an unreadable line is kept as a copy, whose name starts with this.
DAMAGED_JOURNAL = "journal.damaged-"


class RecordChange(NamedTuple):
    """One atomic change to a session. Its parts are applied in the order of the fields."""

    # As (start, stop, messages): replace `messages[start:stop]` with these.
    splice: tuple[int, int, Sequence[Message]] | None = None
    replace: Mapping[int, Message] = {}
    append: Sequence[Message] = ()
    # New values for keys of the record.
    update: Mapping[str, Any] = {}
    # New values for keys of the record's `chi` object. None removes a key.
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

    def within(self, count: float) -> RecordChange:
        """Return this change without its edits to messages past the first `count`. Appends stay."""
        splice = self.splice if self.splice and self.splice[1] <= count else None
        kept = {index: message for index, message in self.replace.items() if index < count}
        return self._replace(splice=splice, replace=kept)

    def to_json(self) -> dict[str, Any]:
        data = self._asdict() | {"append": [message.to_json() for message in self.append]}
        data["replace"] = {index: message.to_json() for index, message in self.replace.items()}
        if self.splice:
            start, stop, messages = self.splice
            data["splice"] = [start, stop, [message.to_json() for message in messages]]
        return {key: value for key, value in data.items() if value}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> RecordChange:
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


def replay(content: bytes, record: Record) -> list[int]:
    """Apply a journal to the record that it extends. Returns the numbers of its damaged lines.

    A last line with no newline was cut by a crash. It is ignored, as nobody was told of its change.
    """
    lines = [(n, line) for n, line in enumerate(content.split(b"\n")[:-1], 1) if line.strip()]
    damaged: list[int] = []
    # The number of messages before the first damaged line. Later indexes can't be trusted.
    in_place = math.inf
    for number, line in lines:
        try:
            data = json.loads(line)
            if number > lines[0][0]:
                RecordChange.from_json(data).within(in_place).apply(record)
            elif {key: data[key] for key in _header(record)} != _header(record):
                break
        except (ValueError, TypeError, AttributeError, LookupError, RecursionError):
            damaged.append(number)
            in_place = min(in_place, len(record.messages))
            # Without the header, the record may already have these changes.
            if number == lines[0][0]:
                break
    return damaged


class Journal:
    """Writes the journal. Only the session's owner has one."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor: int | None = None
        self._size = 0
        self._synced = True

    def write(self, change: RecordChange, record: Record, *, sync: bool = True) -> None:
        """Append a change. If that fails, the journal is left as it was."""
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
                if sync:
                    sync_file(self._descriptor, data_only=True)
            except OSError:
                os.ftruncate(self._descriptor, self._size)
                raise
        self._size, self._synced = self._size + len(data), sync

    def sync(self) -> None:
        if self._descriptor is not None and not self._synced:
            with storing(self._path):
                sync_file(self._descriptor, data_only=True)
            self._synced = True

    def discard(self) -> None:
        """Delete the journal, once the saved record holds all its changes."""
        self.close()
        with storing(self._path, "remove"):
            self._path.unlink(missing_ok=True)

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
        self._descriptor, self._size = None, 0
