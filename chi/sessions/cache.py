"""An SQLite cache with a row per session file, brought up to date before each use."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

from chi.core import paths
from chi.core.errors import StorageError
from chi.core.files import make_dir, storing
from chi.sessions.sidecar import is_valid_id

Result = TypeVar("Result")

LISTING, SEARCH = "listing-2", "search-2"
_DELETE_STATEMENTS = {
    LISTING: ["DELETE FROM sessions WHERE id = ?"],
    SEARCH: [
        "DELETE FROM texts WHERE rowid IN (SELECT rowid FROM pieces WHERE id = ?)",
        "DELETE FROM pieces WHERE id = ?",
        "DELETE FROM files WHERE id = ?",
    ],
}


def file_versions() -> dict[str, str]:
    """Map each session id to a value that changes whenever its record does."""
    versions = {}
    folder = paths.sessions_dir()
    with storing(folder, "read"), suppress(FileNotFoundError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.endswith(".json") and is_valid_id(entry.name[:-5]):
                with suppress(FileNotFoundError):
                    stat = entry.stat()
                    versions[entry.name[:-5]] = f"{stat.st_ino}:{stat.st_ctime_ns}:{stat.st_size}"
    return versions


def forget(session_id: str) -> None:
    """Remove a deleted session's text from each cache now, rather than at the cache's next use."""
    for name, statements in _DELETE_STATEMENTS.items():
        if _path(name).exists():
            try:
                with closing(sqlite3.connect(_path(name), timeout=2)) as database, database:
                    database.execute("PRAGMA synchronous = OFF")
                    database.execute("PRAGMA secure_delete = ON")
                    for statement in statements:
                        database.execute(statement, (session_id,))
            except sqlite3.Error:
                _path(name).unlink(missing_ok=True)


def _path(name: str) -> Path:
    return paths.state_dir() / "index" / f"{name}.sqlite"


def with_cache(name: str, work: Callable[[sqlite3.Connection], Result]) -> Result:
    """Run `work` on the cache. If that is damaged, delete it and use a database in memory."""
    path = _path(name)
    try:
        make_dir(path.parent)
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
        with closing(sqlite3.connect(path, timeout=2)) as database, database:
            database.execute("PRAGMA synchronous = OFF")
            # Otherwise deleted text would stay in the file's free pages.
            database.execute("PRAGMA secure_delete = ON")
            return work(database)
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", None) != sqlite3.SQLITE_BUSY:
            with suppress(OSError):
                path.unlink()
    except (OSError, StorageError):
        pass
    with closing(sqlite3.connect(":memory:")) as database:
        return work(database)
