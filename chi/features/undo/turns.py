"""Taking turns out of a session's history, and putting them back.

A move is put on record before it touches a file, and leaves the record in the same step as the
messages move. So after a kill the next owner finds it, and does it again.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from chi.core.errors import ChiError
from chi.core.files import read_json_object, write_json
from chi.core.messages import USER, Message
from chi.sessions.journal import RecordChange as SessionChange
from chi.sessions.owned import OwnedSession
from chi.sessions.sidecar import Sidecar
from chi.workspace.changes import changes_dir, last_turn_key, last_turn_start, turn_starts

RESTORING = "restoring"
# In a turn's folder. The first holds its messages; the second says its files alone were taken back.
UNDONE, REVERTED = "undone.json", "reverted.json"


class Move(NamedTuple):
    back: bool
    # The turns' keys, oldest first.
    turns: Sequence[str]
    chat: bool = True
    files: bool = True
    # Leave the files that have changed since, and move the others.
    skip_changed: bool = False
    # Also take back the changes that someone else may have made.
    with_unsure: bool = False


def taken_back(sidecar: Sidecar, *names: str) -> dict[Path, dict[str, Any]]:
    """The session's files of these names, with what they hold."""
    folder = changes_dir(sidecar)
    found = {path: read_json_object(path) for name in names for path in folder.glob(f"*/{name}")}
    return {path: facts for path, facts in found.items() if "follows" in facts}


def next_redo(session: OwnedSession) -> Move:
    """Only what followed the turn that is now the last can come back."""
    follows, stored = last_turn_key(session.messages), taken_back(session.sidecar, UNDONE, REVERTED)
    candidates = [path for path, facts in stored.items() if facts["follows"] == follows]
    if not candidates:
        has_branches = any(path.name == UNDONE for path in stored)
        hint = "; /branches has the turns that were taken back earlier" if has_branches else ""
        raise ChiError(f"nothing to redo{hint}")
    path = max(candidates, key=lambda path: stored[path]["undone_at"])
    if path.name == REVERTED:
        return Move(False, stored[path]["turns"], chat=False)
    return Move(False, [path.parent.name], files=not stored[path]["files_kept"])


def finish_move(session: OwnedSession, move: Move) -> list[Message]:
    """Move the messages, after the files. Returns those that went or came."""
    folders = [changes_dir(session.sidecar) / key for key in move.turns]
    if move.chat:
        return _take_messages(session, move) if move.back else _return_messages(session, folders[0])
    if move.back:
        keys = [folder.name for folder in folders if not (folder / REVERTED).exists()]
        mark_reverted(session.sidecar, keys, last_turn_key(session.messages))
    else:
        for folder in folders:
            (folder / REVERTED).unlink(missing_ok=True)
    session.keep(RESTORING, None)
    return []


def mark_reverted(sidecar: Sidecar, keys: Sequence[str], follows: str) -> None:
    """While `follows` is the last turn, /redo brings back the files of these turns."""
    facts = {"follows": follows, "undone_at": _next_number(sidecar), "turns": list(keys)}
    for key in keys:
        write_json(changes_dir(sidecar) / key / REVERTED, facts)


def _next_number(sidecar: Sidecar) -> int:
    """Moves are ordered by a count, since the clock may go back."""
    stored = taken_back(sidecar, UNDONE, REVERTED).values()
    return 1 + max((int(facts["undone_at"]) for facts in stored), default=0)


def _take_messages(session: OwnedSession, move: Move) -> list[Message]:
    record, messages, number = session.record, session.messages, _next_number(session.sidecar)
    all_starts = turn_starts(messages)
    starts = [all_starts[key] for key in move.turns]
    ends = [*starts[1:], len(messages)]
    for key, start, end in zip(move.turns, starts, ends, strict=True):
        folder = changes_dir(session.sidecar) / key
        # Notes came from outside, so they aren't the turn's to take along.
        own = [message for message in messages[start:end] if message.kind != "note"]
        facts = {"last_turn": record.last_turn, "last_prompt": record.last_prompt}
        undone = {
            "follows": last_turn_key(messages[:start]),
            "undone_at": number,
            "messages": [message.to_json() for message in own],
            "record": facts if end == len(messages) else _ending(messages[:end]),
            "files_kept": not move.files or (folder / REVERTED).exists(),
        }
        write_json(folder / UNDONE, undone)
    taken = messages[starts[0] :]
    splice = starts[0], len(messages), [message for message in taken if message.kind == "note"]
    update = _ending(messages[: starts[0]])
    session.change(SessionChange(splice=splice, update=update, keep={RESTORING: None}))
    return taken


def _return_messages(session: OwnedSession, folder: Path) -> list[Message]:
    undone = read_json_object(path := folder / UNDONE)
    messages = [Message.from_json(data) for data in undone["messages"]]
    session.change(SessionChange(append=messages, update=undone["record"], keep={RESTORING: None}))
    with suppress(OSError):
        path.unlink()
    return messages


def _ending(messages: Sequence[Message]) -> dict[str, Any]:
    """The record's keys for a history that ends with these."""
    start = last_turn_start(messages)
    prompt = messages[start] if start is not None else None
    return {
        "last_turn": None,
        "last_prompt": prompt.content if prompt and prompt.role == USER else "",
    }
