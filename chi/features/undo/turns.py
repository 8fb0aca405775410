"""Taking back the last turn, its messages and its file changes together, and bringing it back."""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from chi.core.errors import ChiError, StorageError
from chi.core.files import read_json_object, storing, write_json
from chi.core.messages import USER, Message
from chi.sessions.journal import Change
from chi.sessions.owned import OwnedSession
from chi.workspace.changes import (
    FileChange,
    TurnChanges,
    changes_dir,
    last_turn_key,
    last_turn_start,
)
from chi.workspace.disk import replace_file

_UNDONE = "undone.json"


class Moved(NamedTuple):
    """A turn that was taken back or brought back."""

    messages: Sequence[Message]
    files: Sequence[FileChange]


class ConflictError(ChiError):
    """Files changed after the turn, or after /undo, and would be overwritten."""

    def __init__(self, paths: Sequence[Path]) -> None:
        super().__init__(f"changed since: {', '.join(map(str, paths))}")
        self.paths = paths


def undo(session: OwnedSession, *, keep_files: bool = False) -> Moved:
    """Files go first: after a crash the turn is still there, and a second /undo finishes."""
    start = last_turn_start(session.messages)
    if start is None:
        raise ChiError("nothing to undo")
    changes = TurnChanges.of_last_turn(session)
    files = [] if keep_files else changes.files()
    _check(files)
    # Notes came from outside, so they aren't the turn's to take along.
    notes = [message for message in session.messages[start:] if message.kind == "note"]
    taken = [message for message in session.messages[start:] if message.kind != "note"]
    record, earlier = session.record, session.messages[:start]
    undone = {
        "follows": last_turn_key(earlier),
        "undone_at": time.time_ns(),
        "messages": [message.to_json() for message in taken],
        "record": {"last_turn": record.last_turn, "last_prompt": record.last_prompt},
        "files_kept": keep_files,
        "modes": read_json_object(changes.folder / _UNDONE).get("modes", {}) | _modes(files),
    }
    write_json(changes.folder / _UNDONE, undone)
    for change in files:
        _put(change.path, change.before)
    _remove_new_folders(files)
    previous = last_turn_start(earlier)
    prompt = earlier[previous] if previous is not None else None
    last_prompt = prompt.content if prompt and prompt.role == USER else ""
    update = {"last_turn": None, "last_prompt": last_prompt}
    session.change(Change(splice=(start, len(session.messages), notes), update=update))
    return Moved(taken, files)


def redo(session: OwnedSession, *, keep_files: bool = False) -> Moved:
    """Only a turn that followed what is now the last one can come back."""
    follows = last_turn_key(session.messages)
    stored = (
        (read_json_object(at), at) for at in changes_dir(session.sidecar).glob(f"*/{_UNDONE}")
    )
    candidates = [(undone, at) for undone, at in stored if undone.get("follows") == follows]
    if not candidates:
        raise ChiError("nothing to redo")
    undone, path = max(candidates, key=lambda candidate: candidate[0]["undone_at"])
    files = [] if keep_files or undone["files_kept"] else TurnChanges(path.parent).files()
    _check(files)
    for change in files:
        _put(change.path, change.after, undone["modes"].get(str(change.path)))
    messages = [Message.from_json(data) for data in undone["messages"]]
    session.change(Change(append=messages, update=undone["record"]))
    with suppress(OSError):
        path.unlink()
    return Moved(messages, files)


def _check(files: Sequence[FileChange]) -> None:
    if changed := [change.path for change in files if not _is_untouched(change)]:
        raise ConflictError(changed)


def _is_untouched(change: FileChange) -> bool:
    """Either version will do, as a move that was cut short leaves some of each."""
    if os.path.realpath(change.path) != str(change.path):
        return False
    with suppress(StorageError):
        return _content(change.path) in (change.before, change.after)
    return False


def _content(path: Path) -> bytes | None:
    with storing(path, "read"):
        if path.exists() and not path.is_file():
            raise StorageError(f"{path} is no longer a file")
        return path.read_bytes() if path.exists() else None


def _modes(files: Sequence[FileChange]) -> Mapping[str, Any]:
    """Of the files that /undo removes, so that a script comes back executable."""
    created = (change.path for change in files if change.before is None and change.path.exists())
    return {str(path): stat.S_IMODE(path.stat().st_mode) for path in created}


def _put(path: Path, content: bytes | None, mode: int | None = None) -> None:
    if content is None:
        with storing(path, "remove"):
            path.unlink(missing_ok=True)
    elif _content(path) != content:
        replace_file(path, content, mode)


def _remove_new_folders(files: Sequence[FileChange]) -> None:
    """Those that are empty now, deepest first."""
    made = {folder for change in files for folder in change.path.parents[: change.new_folders]}
    for folder in sorted(made, reverse=True):
        with suppress(OSError):
            folder.rmdir()
