"""Moving a turn's records of the first format into the call log.

That format kept them in the turn's folder: a `.change` for each file that `write` or `edit` had
changed, and a `.span` that names two snapshots in `checkpoints/HASH.db`.
"""

from __future__ import annotations

import json
import os
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from chi.core.files import read_json_object
from chi.workspace.checkpoints import calls, contents, coverage
from chi.workspace.checkpoints.calls import UNDO, Claim, Claimed, LoggedCall
from chi.workspace.checkpoints.database import Connection
from chi.workspace.checkpoints.store import Checkpoints, keep_file
from chi.workspace.checkpoints.versions import (
    FILE,
    FOLDER,
    LEFT_OUT,
    LINK,
    PIECE_BYTES,
    FileChange,
    Version,
    digest,
    same,
)

# The `call_id` of the one call that stands for all of such a turn's.
WHOLE_TURN = "*"
_UNREADABLE = (OSError, sqlite3.Error, zlib.error, ValueError, LookupError, TypeError)


class _TimedChange(NamedTuple):
    started: int
    ended: int
    claimed: Claimed


def migrate_turn(checkpoints: Checkpoints, folder: Path, turn: str) -> None:
    records = [*folder.glob("*.span"), *folder.glob("*.change")]
    if not records:
        return
    undone = read_json_object(folder / "undone.json")
    is_undone = undone.get("files_kept") is False or (folder / "reverted.json").exists()

    def migrate(db: Connection) -> None:
        call = LoggedCall(
            "a turn", folder.parents[1].name, WHOLE_TURN, [turn], began=calls.last_tick(db)
        )
        # The same turn always gets the same id, so migrating twice does no harm.
        call.id, timed = int(digest(turn.encode())[:14], 16), list[_TimedChange]()
        for record in records:
            try:
                if record.suffix == ".span":
                    timed += _of_span(db, checkpoints.folder, json.loads(record.read_bytes()))
                else:
                    timed += _of_write(db, record, undone.get("modes", {}))
            except _UNREADABLE:
                call.gap = "its checkpoint was pruned or is damaged"
        calls.save(db, call, changes := _net(timed), end=True)
        if is_undone:
            undo = LoggedCall(
                UNDO, call.session, turns=[turn], id=call.id + 1, began=calls.last_tick(db)
            )
            restorable = [one.change for one in changes if LEFT_OUT not in _kinds(one.change)]
            calls.save(
                db, undo, [Claimed(one.reversed(), Claim.NAMED) for one in restorable], end=True
            )

    checkpoints.log.database.write(migrate)
    for record in records:
        record.unlink(missing_ok=True)


def _kinds(change: FileChange) -> set[str]:
    return {version.kind for version in (change.before, change.after) if version}


def _net(timed: list[_TimedChange]) -> list[Claimed]:
    """Spans and writes may overlap, so the earliest start and the latest end count."""
    by_path: dict[Path, list[_TimedChange]] = {}
    for one in timed:
        by_path.setdefault(one.claimed.change.path, []).append(one)
    net = []
    for path, own in sorted(by_path.items()):
        own = [one for one in own if LEFT_OUT not in _kinds(one.claimed.change)] or own
        before = min(own, key=lambda one: one.started).claimed.change.before
        last = max(own, key=lambda one: one.ended).claimed
        if not same(before, last.change.after):
            net.append(Claimed(FileChange(path, before, last.change.after), last.claim))
    return net


def _file(db: Connection, data: bytes, mode: int | None) -> Version:
    pieces = (data[at : at + PIECE_BYTES] for at in range(0, max(len(data), 1), PIECE_BYTES))
    return Version(FILE, contents.put_pieces(db, pieces)[0], mode, len(data), store=calls.NAME)


def _of_write(db: Connection, record: Path, modes: dict[str, int]) -> Iterator[_TimedChange]:
    """The record is a line of JSON, and then both contents."""
    line, _, data = record.read_bytes().partition(b"\n")
    header = json.loads(line)
    path, size = Path(header["path"]), header["before_bytes"]
    before = None if size is None else _file(db, data[:size], None)
    after = _file(db, data[size or 0 :], modes.get(str(path)))
    made = [
        FileChange(folder, None, Version(FOLDER))
        for folder in path.parents[: header["new_folders"]]
    ]
    for change in (*made, FileChange(path, before, after)):
        times = header.get("first_at", 0), header.get("last_at", 0)
        yield _TimedChange(*times, Claimed(change, Claim.NAMED))


def _of_span(db: Connection, folder: Path, span: dict[str, Any]) -> list[_TimedChange]:
    store = folder / f"{digest(os.fsencode(span['root']))[:16]}.db"
    # A span whose worker was killed has no second snapshot, so the disk stands in.
    is_open = not span["after"]
    with closing(sqlite3.connect(f"{store.as_uri()}?mode=ro", uri=True)) as old_db:

        def get(name: str) -> bytes:
            query = "select data from objects where id = ?"
            return zlib.decompress(old_db.execute(query, [name]).fetchone()[0])

        def version(entry: list[Any] | None, *, is_gone: bool = False) -> Version | None:
            if entry is None:
                return None
            kind, ref, mode, stamp = entry
            if kind == FILE:
                return _file(db, get(ref), mode)
            if kind == LEFT_OUT:
                is_loss = is_gone and ref != "installed"
                return Version(LEFT_OUT, ref if is_loss else coverage.BUILD_OUTPUT, identity=stamp)
            return Version(LINK, ref) if kind == LINK else Version(FOLDER, "", mode)

        def entries(entry: list[Any] | None) -> dict[str, list[Any]]:
            return json.loads(get(entry[1])) if entry and entry[0] == FOLDER else {}

        def walk(path: Path, old: list[Any] | None, new: list[Any] | None) -> Iterator[FileChange]:
            before, after = entries(old), entries(new)
            for name in sorted((before | after).keys() - {".git", "__pycache__"}):
                first, second = before.get(name), after.get(name)
                if first == second or (is_open and first and first[0] == LEFT_OUT):
                    continue
                now = keep_file(db, path / name) if is_open else version(second)
                yield FileChange(path / name, version(first, is_gone=now is None), now)
                if LEFT_OUT not in (first and first[0], second and second[0]):
                    yield from walk(path / name, first, second)

        last = None if is_open else [FOLDER, span["after"]]
        changes = list(walk(Path(span["root"]), [FOLDER, span["before"]], last))
    claim = Claim.UNSURE if is_open else Claim.LIKELY
    return [
        _TimedChange(span["started"], span["ended"] or span["started"], Claimed(change, claim))
        for change in changes
        if str(change.path) not in span["foreign"] and not same(change.before, change.after)
    ]
