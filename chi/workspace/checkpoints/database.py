"""A SQLite file that several processes share, and that is set aside when it is found damaged."""

from __future__ import annotations

import fcntl
import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from chi.core.errors import StorageError
from chi.core.files import make_dir, storing
from chi.core.paths import abbreviate

Value = TypeVar("Value")
Connection = sqlite3.Connection

SUFFIX, DAMAGED_SUFFIX = ".sqlite", ".damaged"
_WAIT_SECONDS = 120
# SQLite errors that are about the disk or other processes, and don't mean a damaged file.
_NOT_DAMAGE = {
    *(sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR),
    *(sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_PERM, sqlite3.SQLITE_NOMEM),
}


class DamagedError(StorageError):
    """A database doesn't hold what was written to it."""


class Database:
    """For one thread at a time."""

    def __init__(
        self,
        path: Path,
        schema: str,
        verify: Callable[[Connection], None],
        warn: Callable[[str], None],
    ) -> None:
        """`verify` reads all that matters, and raises `DamagedError`."""
        self.path, self._schema, self._verify, self._warn = path, schema, verify, warn
        self._connection: Connection | None = None
        self._inode = 0

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def remove(self) -> None:
        """Only while no other process can be using it."""
        self.close()
        for path in (self.path, Path(f"{self.path}-journal"), self.path.with_suffix(".lock")):
            path.unlink(missing_ok=True)

    def read(self, work: Callable[[Connection], Value]) -> Value:
        try:
            return self._transaction(work, "begin")
        except DamagedError:
            return self.write(work)

    def write(self, work: Callable[[Connection], Value]) -> Value:
        """One transaction, so a kill or a full disk leaves all of it or none.

        If the file is damaged, `work` runs again on an empty one.
        """
        with self._write_lock() as was_touched:
            try:
                if was_touched:
                    self._transaction(self._verify, "begin")
                return self._transaction(work, "begin immediate")
            except DamagedError as error:
                self._set_aside(error)
                return self._transaction(work, "begin immediate")

    def read_set_aside(self, work: Callable[[Connection], Value]) -> Value | None:
        """Whatever can still be read in the file that was set aside."""
        address = f"{self.path.with_suffix(DAMAGED_SUFFIX).as_uri()}?immutable=1&mode=ro"
        with suppress(sqlite3.Error, DamagedError), closing(Connection(address, uri=True)) as db:
            return work(db)
        return None

    @contextmanager
    def _write_lock(self) -> Iterator[bool]:
        """Yields True if the file has changed since chi's last finished write.

        The lock file holds the database's size and time as the last writer left them.
        """
        with storing(self.path):
            make_dir(self.path.parent)
            lock = os.open(self.path.with_suffix(".lock"), os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            stamp = self._stamp()
            yield bool(stamp) and os.pread(lock, len(stamp), 0) != stamp
            with suppress(OSError):
                os.pwrite(lock, self._stamp(), 0)
        finally:
            os.close(lock)

    def _stamp(self) -> bytes:
        try:
            status = os.stat(self.path)
        except OSError:
            return b""
        return b"%d %d\n" % (status.st_size, status.st_mtime_ns)

    def _transaction(self, work: Callable[[Connection], Value], begin: str) -> Value:
        try:
            db = self._connected()
            db.execute(begin)
            try:
                value = work(db)
                db.execute("commit")
            except BaseException:
                self.close()  # Closing rolls the transaction back.
                raise
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF in _NOT_DAMAGE:
                raise StorageError(f"could not use {abbreviate(self.path)}: {error}") from error
            raise DamagedError(str(error)) from error
        return value

    def _connected(self) -> Connection:
        with storing(self.path):
            try:
                inode = os.stat(self.path).st_ino
            except FileNotFoundError:
                make_dir(self.path.parent)
                self.path.touch(0o600)
                inode = os.stat(self.path).st_ino
        # Another process may have set the file aside.
        if self._connection is None or inode != self._inode:
            self.close()
            self._connection = db = Connection(self.path, _WAIT_SECONDS, isolation_level=None)
            self._inode = inode
            db.execute("pragma journal_mode = truncate")
            db.execute("pragma synchronous = normal")
            if not db.execute("select 1 from sqlite_master").fetchone():
                setup = "pragma page_size = 8192; pragma auto_vacuum = full;"
                db.executescript(f"{setup} begin immediate; {self._schema} commit;")
        return self._connection

    def _set_aside(self, error: DamagedError) -> None:
        self.close()
        aside = self.path.with_suffix(DAMAGED_SUFFIX)
        with storing(self.path, "set aside"):
            os.replace(self.path, aside)
            Path(f"{self.path}-journal").unlink(missing_ok=True)
        self._warn(
            f"a checkpoint store was damaged ({error}), and is set aside as {abbreviate(aside)}; "
            "/undo will name what it can no longer restore"
        )


def check_pages(db: Connection) -> None:
    if (verdict := db.execute("pragma quick_check(1)").fetchone()[0]) != "ok":
        raise DamagedError(str(verdict).rpartition("\n")[2])
