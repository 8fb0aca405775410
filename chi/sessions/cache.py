"""An SQLite cache with a row per session file, brought up to date before each use."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from typing import TypeVar

from chi.core import paths
from chi.core.errors import StorageError
from chi.core.files import make_dir, storing
from chi.sessions.sidecar import is_valid_id

Result = TypeVar("Result")


def file_versions() -> dict[str, str]:
    """For each session id, a value that changes when its record does."""
    versions = {}
    folder = paths.sessions_dir()
    with storing(folder, "read"), suppress(FileNotFoundError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.endswith(".json") and is_valid_id(entry.name[:-5]):
                with suppress(FileNotFoundError):
                    stat = entry.stat()
                    versions[entry.name[:-5]] = f"{stat.st_ino}:{stat.st_ctime_ns}:{stat.st_size}"
    return versions


def with_cache(name: str, work: Callable[[sqlite3.Connection], Result]) -> Result:
    """Run `work` on the cache. A damaged one is dropped, and memory stands in for it."""
    path = paths.state_dir() / "index" / f"{name}.sqlite"
    try:
        make_dir(path.parent)
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
        with closing(sqlite3.connect(path, timeout=2)) as database, database:
            database.execute("PRAGMA synchronous = OFF")
            return work(database)
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", None) != sqlite3.SQLITE_BUSY:
            with suppress(OSError):
                path.unlink()
    except (OSError, StorageError):
        pass
    with closing(sqlite3.connect(":memory:")) as database:
        return work(database)
