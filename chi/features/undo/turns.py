"""Taking back turns, their messages or their files or both, and bringing them back.

A move is put on record before it touches a file, and leaves the record in the same step as the
messages move. So after a kill the next owner finds it, and does it again.
"""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from chi.core.errors import ChiError
from chi.core.files import read_json_object, write_json
from chi.core.messages import USER, Message
from chi.runtime import Runtime
from chi.sessions.journal import Change as SessionChange
from chi.sessions.sidecar import Sidecar
from chi.workspace.changes import changes_dir, last_turn_key, last_turn_start, turn_starts
from chi.workspace.checkpoints import restoring
from chi.workspace.checkpoints.history import REVERTED, UNDONE, Change, History
from chi.workspace.checkpoints.report import in_effect, limits_of
from chi.workspace.checkpoints.store import LEFT_OUT

RESTORING = "restoring"


class Move(NamedTuple):
    back: bool
    # The turns' keys, oldest first.
    turns: Sequence[str]
    chat: bool = True
    files: bool = True
    # Leave the files that have changed since, and move the others.
    skip_changed: bool = False


class Restored(NamedTuple):
    changes: Sequence[Change] = ()
    # What was left as it is, with the reason.
    kept: Mapping[Path, str] = {}
    pruned: bool = False


class ConflictError(ChiError):
    """Files changed after the turn, or after /undo, and would be overwritten."""

    def __init__(self, paths: Sequence[Path]) -> None:
        super().__init__(f"changed since: {', '.join(map(str, paths))}")
        self.paths = paths


def next_redo(runtime: Runtime) -> Move:
    """Only what followed the turn that is now the last can come back."""
    follows, folder = last_turn_key(runtime.session.messages), changes_dir(runtime.session.sidecar)
    stored = (
        (read_json_object(at), at) for name in (UNDONE, REVERTED) for at in folder.glob(f"*/{name}")
    )
    candidates = [(facts, at) for facts, at in stored if facts.get("follows") == follows]
    if not candidates:
        raise ChiError("nothing to redo")
    facts, path = max(candidates, key=lambda candidate: candidate[0]["undone_at"])
    if path.name == REVERTED:
        return Move(False, facts["turns"], chat=False)
    return Move(False, [path.parent.name], files=not facts["files_kept"])


class Mover:
    """`check` and `move_files` block, and may run in a thread. The others change the session."""

    def __init__(self, runtime: Runtime, move: Move) -> None:
        self._session, self._move = runtime.session, move
        self._limits = limits_of(runtime.config)
        self._folders = [changes_dir(self._session.sidecar) / key for key in move.turns]
        if not move.files:
            self._with_files = []
        else:
            self._with_files = in_effect(self._folders) if move.back else self._folders

    def check(self) -> None:
        with History(self._with_files, self._limits) as history:
            for other in history.running - {self._session.id}:
                if Sidecar(other).owner():
                    raise ChiError(
                        f"the delegate {other[:8]} is still changing files; "
                        f"wait for it, or end it with `chi sessions stop {other[:8]}`"
                    )
            if not self._move.skip_changed and (changed := self._conflicts(history)):
                raise ConflictError(changed)

    def begin(self) -> None:
        self._session.keep(RESTORING, self._move._asdict())

    def abandon(self) -> None:
        self._session.keep(RESTORING, None)

    def move_files(self, *, resuming: bool = False) -> Restored:
        with History(self._with_files, self._limits) as history:
            if resuming:
                restoring.remove_leftovers(history.changes)
            kept = dict.fromkeys(self._conflicts(history, resuming), "changed since")
            changes = [change for change in self._directed(history) if change.path not in kept]
            if self._move.back:
                self._remember_modes(changes)
            kept |= dict.fromkeys(restoring.restore(changes), "something is in its way")
            done = [change for change in changes if change.path not in kept]
            moved = {change.path for change in done}
            gaps = {path: why for path, why in history.left_out.items() if path not in moved}
            return Restored(done, gaps | kept, history.pruned)

    def _directed(self, history: History) -> list[Change]:
        changes = (each.reversed() if self._move.back else each for each in history.changes)
        return [each for each in changes if not (each.after and each.after.kind == LEFT_OUT)]

    def _conflicts(self, history: History, resuming: bool = False) -> list[Path]:
        changes = self._directed(history)
        between = history.interleaved.intersection(change.path for change in changes)
        return sorted({*restoring.conflicts(changes, resuming=resuming), *between})

    def _remember_modes(self, changes: Sequence[Change]) -> None:
        """Of the files that `write` made and that go, so that a script comes back executable."""
        modes = {}
        for path, now, then in changes:
            if now and now.mode is None and then is None and path.is_file():
                modes[str(path)] = path.stat().st_mode & 0o7777
        for folder in self._with_files if modes else ():
            undone = read_json_object(folder / UNDONE)
            write_json(folder / UNDONE, undone | {"modes": undone.get("modes", {}) | modes})

    def finish(self) -> list[Message]:
        """Returns the messages that went or came."""
        move = self._move
        if move.chat:
            return self._take_messages() if move.back else self._return_messages()
        facts = {"follows": last_turn_key(self._session.messages), "undone_at": time.time_ns()}
        for folder in self._with_files:
            if move.back:
                write_json(
                    folder / REVERTED, facts | {"turns": [at.name for at in self._with_files]}
                )
            else:
                (folder / REVERTED).unlink(missing_ok=True)
        self.abandon()
        return []

    def _take_messages(self) -> list[Message]:
        session, record, messages = self._session, self._session.record, self._session.messages
        starts = [turn_starts(messages)[key] for key in self._move.turns]
        ends = [*starts[1:], len(messages)]
        for folder, start, end in zip(self._folders, starts, ends, strict=True):
            # Notes came from outside, so they aren't the turn's to take along.
            own = [message for message in messages[start:end] if message.kind != "note"]
            facts = {"last_turn": record.last_turn, "last_prompt": record.last_prompt}
            undone = {
                "follows": last_turn_key(messages[:start]),
                "undone_at": time.time_ns(),
                "messages": [message.to_json() for message in own],
                "record": facts if end == len(messages) else _ending(messages[:end]),
                "files_kept": folder not in self._with_files,
                "modes": read_json_object(folder / UNDONE).get("modes", {}),
            }
            write_json(folder / UNDONE, undone)
        taken = messages[starts[0] :]
        splice = starts[0], len(messages), [message for message in taken if message.kind == "note"]
        update = _ending(messages[: starts[0]])
        session.change(SessionChange(splice=splice, update=update, keep={RESTORING: None}))
        return taken

    def _return_messages(self) -> list[Message]:
        undone = read_json_object(path := self._folders[0] / UNDONE)
        messages = [Message.from_json(data) for data in undone["messages"]]
        change = SessionChange(append=messages, update=undone["record"], keep={RESTORING: None})
        self._session.change(change)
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
