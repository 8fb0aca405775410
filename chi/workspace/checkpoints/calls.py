"""The log of the calls that may have changed files, in all sessions, and of what each changed."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from chi.workspace.checkpoints import contents
from chi.workspace.checkpoints.database import Connection, DamagedError, Database, check_pages
from chi.workspace.checkpoints.versions import FileChange, Version

NAME = "calls"
# In `Call.tool`: chi's own changes to files, and changes found between two calls.
UNDO, REDO, PUT_BACK, RESTORE, OUTSIDE = "/undo", "/redo", "a new attempt", "chi restore", ""
RESTORES = (UNDO, REDO, PUT_BACK, RESTORE)

_SCHEMA = f"""{contents.SCHEMA}
create table if not exists ticks (last integer);
create table if not exists calls (id integer primary key, began, ended, tool, facts);
create index if not exists calls_by_end on calls (ended);
create table if not exists turns (turn, call, primary key (turn, call)) without rowid;
create table if not exists changes (call, path blob, before, after, repository blob, claim);
create index if not exists changes_by_call on changes (call);
"""


class Claim(IntEnum):
    """How sure it is that a change seen during a call was made by that call."""

    # The call can't have made it.
    NONE = 0
    # Someone else may have made it.
    UNSURE = 1
    # Only in checkpoints of the first format, which put all of a turn's changes down to it.
    LIKELY = 2
    # The call names the path as one that it changes.
    NAMED = 3
    # chi made the change itself, for a file tool or a restore, or saw the command make it.
    CERTAIN = 4


class Claimed(NamedTuple):
    change: FileChange
    claim: Claim


@dataclass(frozen=True)
class Reach:
    """What a call says that it changes. Paths are absolute and real."""

    paths: Sequence[str] = ()
    # Paths that it may change along with everything inside them.
    trees: Sequence[str] = ()
    # True if the call can change no path but those listed here.
    is_complete: bool = False
    runs_git: bool = False
    # Paths that it removes, or removes something from.
    removed_from: Sequence[str] = ()
    # The `paths` that the line is done with before its slow part begins.
    early: Sequence[str] = ()

    def names(self, change: FileChange) -> bool:
        if change.repository and self.runs_git:
            return True
        path = str(change.path)
        if path in self._named or (change.is_folder and path in self._folders_above):
            return True
        if change.after is None and self._is_within(path, self._removed_from):
            return True
        return self._is_within(path, self._trees)

    @staticmethod
    def _is_within(path: str, folders: frozenset[str]) -> bool:
        while folders and path not in folders and path != "/":
            path = os.path.dirname(path)
        return path in folders

    @cached_property
    def _named(self) -> set[str]:
        return {*self.paths, *self.trees}

    @cached_property
    def _trees(self) -> frozenset[str]:
        return frozenset(self.trees)

    @cached_property
    def _removed_from(self) -> frozenset[str]:
        return frozenset(self.removed_from)

    @cached_property
    def _folders_above(self) -> set[str]:
        return {str(folder) for path in self._named for folder in Path(path).parents}


@dataclass
class LoggedCall:
    tool: str
    session: str = ""
    # The id that the model gave the call.
    call_id: str = ""
    # Its own turn, then those of the sessions that delegated it.
    turns: Sequence[str] = ()
    reach: Reach = field(default_factory=Reach)
    # Why its changes are not known, if they aren't.
    gap: str = ""
    # How things stood when it began: each root's path, whether it is a git folder, and its tree;
    # and single files.
    snapshots: list[tuple[str, bool, str]] = field(default_factory=list)
    files: dict[str, Version | None] = field(default_factory=dict)
    id: int = field(default_factory=lambda: int.from_bytes(os.urandom(7)))
    pid: int = field(default_factory=os.getpid)
    # For people. Order rests on `began` and `ended`, which are ticks of a counter in the log.
    time: float = field(default_factory=time.time)
    began: int = 0
    ended: int | None = None

    def overlaps(self, other: LoggedCall) -> bool:
        return all(
            one.ended is None or one.ended > another.began
            for one, another in ((self, other), (other, self))
        )


class CallLog:
    def __init__(self, path: Path, warn: Callable[[str], None]) -> None:
        # Its `objects` hold what the file tools and restores replaced.
        self.database = Database(path, _SCHEMA, check_pages, warn)

    def now(self) -> int:
        return self.database.read(last_tick)

    def of_turn(self, turn: str) -> list[LoggedCall]:
        return self._calls("id in (select call from turns where turn = ?)", turn)

    def still_open(self) -> list[LoggedCall]:
        return self._calls("ended is null")

    def during(self, began: int, ended: int) -> list[LoggedCall]:
        return self._calls("(ended > ? or ended is null) and began < ?", began, ended)

    def all(self) -> list[LoggedCall]:
        return self._calls("true")

    def _calls(self, condition: str, *values: object) -> list[LoggedCall]:
        """In the order in which they ended."""
        query = f"select * from calls where {condition} order by ended is null, ended, began"
        return self.database.read(lambda db: list(map(_call, db.execute(query, values))))

    def changes(self, call: LoggedCall) -> list[Claimed]:
        query = "select * from changes where call = ? order by rowid"
        return self.database.read(lambda db: list(map(_claimed, db.execute(query, (call.id,)))))

    def changes_under(self, path: Path) -> list[tuple[LoggedCall, list[Claimed]]]:
        """Those of `path` and of all that it holds, call by call."""
        top = os.fsencode(path).rstrip(b"/")
        # "0" is the character after "/".
        inside, bounds = "path = ? or path between ? and ?", (top, top + b"/", top + b"0")
        by_call: dict[int, list[Claimed]] = {}

        def read(db: Connection) -> list[tuple[int, Claimed]]:
            rows = db.execute(f"select * from changes where {inside} order by rowid", bounds)
            return [(row[0], _claimed(row)) for row in rows if row[1] != bounds[2]]

        for call_id, claimed in self.database.read(read):
            by_call.setdefault(call_id, []).append(claimed)
        calls = self._calls(f"id in (select call from changes where {inside})", *bounds)
        return [(call, by_call[call.id]) for call in calls if call.id in by_call]


def last_tick(db: Connection) -> int:
    return int(db.execute("select coalesce(max(last), 0) from ticks").fetchone()[0])


def save(db: Connection, call: LoggedCall, changes: Iterable[Claimed] = (), *, end: bool) -> None:
    """Replaces what the log had of the call."""
    if end:
        call.ended, call.snapshots, call.files = last_tick(db) + 1, [], {}
        call.reach = Reach()
        db.execute("replace into ticks (rowid, last) values (1, ?)", (call.ended,))
    facts = {name: getattr(call, name) for name in _FACTS}
    facts["reach"] = [getattr(call.reach, name) for name in Reach.__dataclass_fields__]
    row = call.id, call.began, call.ended, call.tool, json.dumps(facts)
    db.execute("replace into calls values (?, ?, ?, ?, ?)", row)
    db.executemany("replace into turns values (?, ?)", [(turn, call.id) for turn in call.turns])
    db.execute("delete from changes where call = ?", (call.id,))
    rows = (_row(call, claimed) for claimed in changes)
    db.executemany("insert into changes values (?, ?, ?, ?, ?, ?)", rows)


def delete(db: Connection, calls: Sequence[LoggedCall]) -> None:
    ids = [(call.id,) for call in calls]
    db.executemany("delete from calls where id = ?", ids)
    db.executemany("delete from changes where call = ?", ids)
    pairs = [(turn, call.id) for call in calls for turn in call.turns]
    db.executemany("delete from turns where turn = ? and call = ?", pairs)


def all_versions(db: Connection) -> list[Version]:
    rows = db.execute("select before from changes union select after from changes")
    return [version for (text,) in rows if (version := _version(_parsed(text)))]


_FACTS = ("session", "call_id", "turns", "gap", "snapshots", "files", "pid", "time")


def _row(call: LoggedCall, claimed: Claimed) -> tuple[object, ...]:
    (path, before, after, repository), claim = claimed
    versions = json.dumps(before), json.dumps(after)
    return call.id, os.fsencode(path), *versions, repository and os.fsencode(repository), claim


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, TypeError) as error:
        raise DamagedError("a record can't be read") from error


def _version(fields: list[Any] | None) -> Version | None:
    return Version(*fields) if fields else None


def _call(row: tuple[Any, ...]) -> LoggedCall:
    number, began, ended, tool, text = row
    facts = _parsed(text)
    facts["reach"] = Reach(*facts["reach"])
    facts["files"] = {path: _version(fields) for path, fields in facts["files"].items()}
    return LoggedCall(tool, **facts, id=number, began=began, ended=ended)


def _claimed(row: tuple[Any, ...]) -> Claimed:
    _, path, before, after, repository, claim = row
    versions = _version(_parsed(before)), _version(_parsed(after))
    git_folder = Path(os.fsdecode(repository)) if repository else None
    return Claimed(FileChange(Path(os.fsdecode(path)), *versions, git_folder), Claim(claim))
