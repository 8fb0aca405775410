"""Files' contents and folders' listings in a database, each once, under its digest."""

from __future__ import annotations

import json
import os
import stat
import zlib
from collections.abc import Iterable
from pathlib import Path

from chi.workspace.checkpoints.database import Connection, DamagedError, check_pages
from chi.workspace.checkpoints.versions import (
    FILE,
    FOLDER,
    PIECE_BYTES,
    PIECES,
    Version,
    digest,
    piece_list,
    read_pieces,
)

SCHEMA = "create table if not exists objects (id text primary key, data blob);"
# A smaller file gains nothing from compression, and a larger one is mostly compressed already.
_COMPRESSED_SIZES = range(512, PIECE_BYTES)

# A folder's entries, by name.
Tree = dict[str, Version]


def put(db: Connection, data: bytes) -> str:
    name = digest(data)
    if len(data) not in _COMPRESSED_SIZES:
        db.execute("insert or ignore into objects values (?, ?)", (name, b"=" + data))
    elif not db.execute("select 1 from objects where id = ?", (name,)).fetchone():
        db.execute("insert into objects values (?, ?)", (name, b"z" + zlib.compress(data, 1)))
    return name


def get(db: Connection, name: str) -> bytes | None:
    row = db.execute("select data from objects where id = ?", (name,)).fetchone()
    return _unpacked(name, row[0]) if row else None


def _unpacked(name: str, packed: bytes) -> bytes:
    try:
        data = zlib.decompress(packed[1:]) if packed[:1] == b"z" else packed[1:]
        if digest(data) == name:
            return data
    except (zlib.error, TypeError):
        pass
    raise DamagedError("a content doesn't match its digest")


def put_pieces(db: Connection, pieces: Iterable[bytes]) -> tuple[str, int]:
    """A file's `ref` and size."""
    names, size = [], 0
    for piece in pieces:
        names.append(put(db, piece))
        size += len(piece)
    return (names[0] if len(names) == 1 else PIECES + put(db, piece_list(names))), size


def put_file(db: Connection, path: str | bytes | Path, status: os.stat_result) -> Version:
    ref, size = put_pieces(db, read_pieces(path, status.st_size))
    return Version(FILE, ref, stat.S_IMODE(status.st_mode), size, status.st_ino)


def put_tree(db: Connection, tree: Tree) -> str:
    return put(db, json.dumps(tree, sort_keys=True, separators=(",", ":")).encode())


def get_tree(db: Connection, name: str) -> Tree:
    """Raises `LookupError` if it isn't there."""
    if (data := get(db, name)) is None:
        raise LookupError(name)
    return {key: Version(*fields) for key, fields in json.loads(data).items()}


def is_empty(db: Connection) -> bool:
    return db.execute("select 1 from objects").fetchone() is None


def verify(db: Connection) -> None:
    check_pages(db)
    for name, packed in db.execute("select id, data from objects"):
        _unpacked(name, packed)


def drop_unused(db: Connection, trees: Iterable[str], files: Iterable[str]) -> set[str]:
    """Keep only what these trees and these files' refs need. Returns the refs of all files kept."""
    waiting, refs = list(trees), set(files)
    needed = set(waiting)
    while waiting:
        try:
            entries = get_tree(db, waiting.pop()).values()
        except LookupError:
            continue
        refs.update(entry.ref for entry in entries if entry.kind == FILE)
        folders = {entry.ref for entry in entries if entry.kind == FOLDER} - needed
        needed |= folders
        waiting += folders
    for ref in refs:
        needed.add(name := ref.removeprefix(PIECES))
        if ref.startswith(PIECES):
            needed.update((get(db, name) or b"").decode().split())
    unused = [row for row in db.execute("select id from objects") if row[0] not in needed]
    db.executemany("delete from objects where id = ?", unused)
    return refs
