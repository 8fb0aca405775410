"""One work tree's snapshots, in SQLite: each content and each folder once, under its hash."""

from __future__ import annotations

import json
import os
import sqlite3
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from chi.core import paths
from chi.core.errors import StorageError
from chi.core.files import make_dir, storing

FILE, LINK, FOLDER, LEFT_OUT = "file", "link", "folder", "left out"

_SCHEMA = """
pragma auto_vacuum = full;
create table if not exists objects (id text primary key, data blob);
create table if not exists folders
    (path blob primary key, stamp, rules, names, stamps, inner, tree);
create table if not exists pins (record blob primary key, at real, before text, after text);
"""
# Larger files are mostly compressed as they are.
_COMPRESSED_BYTES = 1 << 20
_WAIT_SECONDS = 120


class Entry(NamedTuple):
    kind: str
    # An object's id, a link's target, or why it is left out.
    ref: str
    mode: int = 0
    # In bytes, with all that a folder holds. For what is left out, a stamp that changes with it.
    size: int = 0


Tree = dict[str, Entry]


def digest(data: bytes) -> str:
    return sha256(data).hexdigest()[:32]


def stores_dir() -> Path:
    return paths.state_dir() / "checkpoints"


def store_path(root: Path) -> Path:
    return stores_dir() / f"{digest(os.fsencode(root))[:16]}.db"


@contextmanager
def opened(path: Path, *, write: bool = False) -> Iterator[Store]:
    """One transaction, so a kill leaves all of it or none."""
    make_dir(path.parent)
    # Only then: closing any descriptor of a file drops this process's locks on it.
    if not path.exists():
        with storing(path):
            path.touch(0o600)
    try:
        with closing(sqlite3.connect(path, timeout=_WAIT_SECONDS, isolation_level=None)) as db:
            if not db.execute("select 1 from sqlite_master where name = 'pins'").fetchone():
                db.executescript(_SCHEMA)
            db.execute("begin immediate" if write else "begin")
            yield Store(db)
            db.execute("commit")
    except sqlite3.OperationalError as error:
        raise StorageError(f"could not use {path}: {error}") from error
    except (sqlite3.Error, zlib.error) as error:
        raise StorageError(f"{path} is damaged ({error}); delete it to go on without it") from error


class Store:
    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db

    def put(self, data: bytes) -> str:
        name = digest(data)
        if not self.db.execute("select 1 from objects where id = ?", [name]).fetchone():
            packed = zlib.compress(data, int(len(data) <= _COMPRESSED_BYTES))
            self.db.execute("insert into objects values (?, ?)", [name, packed])
        return name

    def get(self, name: str) -> bytes:
        if not (row := self.db.execute("select data from objects where id = ?", [name]).fetchone()):
            raise StorageError("the checkpoint has been pruned")
        return zlib.decompress(row[0])

    def put_tree(self, tree: Tree) -> str:
        return self.put(json.dumps(tree, sort_keys=True, separators=(",", ":")).encode())

    def tree(self, name: str) -> Tree:
        return {key: Entry(*fields) for key, fields in json.loads(self.get(name)).items()}

    def inside(self, entry: Entry | None) -> Tree:
        return self.tree(entry.ref) if entry and entry.kind == FOLDER else {}

    def pin(self, record: Path, before: str, after: str | None) -> None:
        """Keep both snapshots for the sake of `record`."""
        row = os.fsencode(record), time.time(), before, after
        self.db.execute("replace into pins values (?, ?, ?, ?)", row)

    def pins(self) -> dict[Path, float]:
        rows = self.db.execute("select record, at from pins")
        return {Path(os.fsdecode(record)): at for record, at in rows}

    def holds(self, snapshot: str) -> bool:
        return bool(self.db.execute("select 1 from pins where before = ?", [snapshot]).fetchone())

    def unpin(self, records: Iterable[Path]) -> None:
        """And drop all that no other pin needs, nor the next snapshot."""
        self.db.executemany("delete from pins where record = ?", [[bytes(at)] for at in records])
        roots = (
            "select before from pins union select after from pins union select tree from folders"
        )
        waiting = [name for (name,) in self.db.execute(roots) if name]
        trees, files = set(waiting), set()
        while waiting:
            for entry in self.tree(waiting.pop()).values():
                if entry.kind == FILE:
                    files.add(entry.ref)
                elif entry.kind == FOLDER and entry.ref not in trees:
                    trees.add(entry.ref)
                    waiting.append(entry.ref)
        unused = {name for (name,) in self.db.execute("select id from objects")} - trees - files
        self.db.executemany("delete from objects where id = ?", [[name] for name in unused])
