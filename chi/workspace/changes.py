"""What `write` and `edit` did to each file in a turn, kept in the sidecar for /undo and /diff."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from chi.core.errors import StorageError
from chi.core.files import storing, write_atomic
from chi.sessions.sidecar import Sidecar, is_valid_id
from chi.workspace.disk import missing_folders, replace_file

if TYPE_CHECKING:
    from chi.core.messages import Message
    from chi.sessions.owned import OwnedSession

_SUFFIX = ".change"


class FileChange(NamedTuple):
    path: Path
    # None when the turn created the file.
    before: bytes | None
    after: bytes
    # How many of the folders above it were made for it.
    new_folders: int = 0
    # When the turn first and last wrote it, in nanoseconds.
    first_at: int = 0
    last_at: int = 0

    def save(self, record: Path) -> None:
        """One line of JSON, then both contents."""
        size = None if self.before is None else len(self.before)
        header = {"path": str(self.path), "before_bytes": size, "new_folders": self.new_folders}
        header |= {"first_at": self.first_at, "last_at": self.last_at}
        write_atomic(record, [json.dumps(header).encode(), b"\n", self.before or b"", self.after])

    @classmethod
    def load(cls, record: Path) -> FileChange:
        with storing(record, "read"):
            line, _, contents = record.read_bytes().partition(b"\n")
        try:
            header = json.loads(line)
            size = header["before_bytes"]
            before = None if size is None else contents[:size]
            facts = header["new_folders"], header.get("first_at", 0), header.get("last_at", 0)
            return cls(Path(header["path"]), before, contents[size or 0 :], *facts)
        except (ValueError, LookupError, TypeError) as error:
            raise StorageError(f"{record} is damaged; delete it to go on without it") from error


def last_turn_start(messages: Sequence[Message]) -> int | None:
    return next((at for at in range(len(messages))[::-1] if messages[at].starts_turn), None)


def last_turn_key(messages: Sequence[Message]) -> str:
    """Names the last turn, and with it any turns that continued it past the step limit."""
    start = last_turn_start(messages)
    return "none" if start is None else _key(messages, start)


def turn_starts(messages: Sequence[Message]) -> dict[str, int]:
    """Where each turn starts, by its key, oldest first."""
    return {_key(messages, at): at for at, message in enumerate(messages) if message.starts_turn}


def _key(messages: Sequence[Message], start: int) -> str:
    turn_id = messages[start].turn_id
    return turn_id if turn_id and is_valid_id(turn_id) else f"message-{start}"


def changes_dir(sidecar: Sidecar) -> Path:
    return sidecar.path / "changes"


class TurnChanges:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @classmethod
    def of_last_turn(cls, session: OwnedSession) -> TurnChanges:
        return cls(changes_dir(session.sidecar) / last_turn_key(session.messages))

    def records(self) -> list[FileChange]:
        return list(map(FileChange.load, self.folder.glob("*" + _SUFFIX)))

    def write(self, path: Path, before: bytes | None, after: bytes) -> None:
        """The record comes first, so that a crash can't leave a change that nothing can undo."""
        record = self.folder / (sha256(os.fsencode(path)).hexdigest()[:16] + _SUFFIX)
        earlier = FileChange.load(record) if record.exists() else None
        first = earlier or FileChange(path, before, after, missing_folders(path), time.time_ns())
        first._replace(after=after, last_at=time.time_ns()).save(record)
        try:
            replace_file(path, after)
        except StorageError:
            with suppress(OSError, StorageError):
                if earlier:
                    earlier.save(record)
                else:
                    record.unlink()
            raise
