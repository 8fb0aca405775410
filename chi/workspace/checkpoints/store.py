"""The folder of checkpoints: the call log, and one database of snapshots for each work tree."""

from __future__ import annotations

import fcntl
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Self

from chi.core import paths
from chi.core.errors import StorageError
from chi.core.files import make_dir, storing
from chi.workspace.checkpoints import calls, contents, snapshot
from chi.workspace.checkpoints.calls import CallLog
from chi.workspace.checkpoints.coverage import Limits
from chi.workspace.checkpoints.database import SUFFIX, Connection, Database
from chi.workspace.checkpoints.versions import (
    FILE,
    LINKED,
    PIECES,
    OnDisk,
    Version,
    digest,
    read_pieces,
)


class ContentGoneError(StorageError):
    def __init__(self) -> None:
        super().__init__("its copy is damaged or gone")


def checkpoints_dir() -> Path:
    return paths.state_dir() / "checkpoints"


def call_log_path() -> Path:
    return checkpoints_dir() / (calls.NAME + SUFFIX)


def store_name(root: Path) -> str:
    return f"tree-{digest(os.fsencode(root))[:16]}"


class Checkpoints:
    """Use it in a `with` block, on one thread. Pruning waits until no block is open."""

    def __init__(self, limits: Limits, warn: Callable[[str], None] = lambda _: None) -> None:
        self.limits, self._warn = limits, warn
        self.folder = checkpoints_dir()
        self.links = self.folder / "links"
        self.log = CallLog(call_log_path(), warn)
        self._databases = {calls.NAME: self.log.database}
        self._lock = -1

    def __enter__(self) -> Self:
        with storing(self.folder, "open"):
            self._lock = os.open(make_dir(self.folder), os.O_RDONLY)
        fcntl.flock(self._lock, fcntl.LOCK_SH)
        return self

    def __exit__(self, *problem: object) -> None:
        for database in self._databases.values():
            database.close()
        os.close(self._lock)

    def take_for_itself(self) -> bool:
        """Keep everyone else out until the block ends; False if someone is at work."""
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def database(self, name: str) -> Database:
        if name not in self._databases:
            path = self.folder / (name + SUFFIX)
            self._databases[name] = Database(path, snapshot.SCHEMA, contents.verify, self._warn)
        return self._databases[name]

    def tree_stores(self) -> list[str]:
        """Their names, the least lately changed first."""
        files = sorted(self.folder.glob(f"tree-*{SUFFIX}"), key=lambda file: file.stat().st_mtime)
        return [file.stem for file in files]

    def check(self) -> None:
        """Read everything, and set aside what is damaged."""
        for name in (calls.NAME, *self.tree_stores()):
            database = self.database(name)
            database.write(contents.verify)

    def pieces(self, version: Version) -> Iterator[bytes]:
        """A file's content, checked against its digest."""
        if version.ref.startswith(LINKED):
            if not self.can_read(version):
                raise ContentGoneError
            yield from read_pieces(self.links / version.ref, version.size)
        elif version.ref.startswith(PIECES):
            for name in self._object(version, version.ref.removeprefix(PIECES)).decode().split():
                yield self._object(version, name)
        else:
            yield self._object(version, version.ref)

    def content(self, version: Version | None) -> bytes:
        """Empty for what is no file."""
        return b"".join(self.pieces(version)) if version and version.kind == FILE else b""

    def can_read(self, version: Version) -> bool:
        with suppress(ContentGoneError, FileNotFoundError):
            if version.ref.startswith(LINKED):
                return (self.links / version.ref).stat().st_size == version.size
            return sum(map(len, self.pieces(version))) == version.size
        return False

    def _object(self, version: Version, name: str) -> bytes:
        def get(db: Connection) -> bytes | None:
            return contents.get(db, name)

        for store in dict.fromkeys((version.store or calls.NAME, calls.NAME)):
            database = self.database(store)
            if (data := database.read(get)) is not None:
                return data
            if (data := database.read_set_aside(get)) is not None:
                return data
        raise ContentGoneError


def keep_file(db: Connection, path: Path) -> Version | None:
    """What is at `path` now, with a file's content copied into the call log, which `db` is."""
    found = OnDisk(path)
    if found.status and stat.S_ISREG(found.status.st_mode):
        with storing(path, "read"):
            return contents.put_file(db, path, found.status)._replace(store=calls.NAME)
    return found.version
