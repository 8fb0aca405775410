"""A DuckDB connection with bounded memory, which stops when its work is no longer wanted."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from chi.plugin import ChiError
from chi.plugin.helpers import one_line

from ..threads import Check

if TYPE_CHECKING:
    import duckdb

Connection: TypeAlias = "duckdb.DuckDBPyConnection"
_POLL_SECONDS = 0.1


class QueryError(ChiError):
    """Why a query failed, in words that let a model put it right."""


@contextmanager
def connected(scratch: Path, check: Check, seconds: float = float("inf")) -> Iterator[Connection]:
    """Past `seconds`, or once `check` raises, the running query is stopped."""
    # It takes a quarter of a second to load, which a question about prose needn't wait for.
    import duckdb

    config: dict[str, str | bool | int | float | list[str]] = {
        "threads": min(4, os.cpu_count() or 1),
        "memory_limit": "1GB",
        "temp_directory": str(scratch / "spill"),
        "max_temp_directory_size": "8GB",
        # DuckDB would otherwise download code, and read this process's variables as tables.
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "python_enable_replacements": False,
    }
    deadline, done = time.monotonic() + seconds, threading.Event()

    def watch() -> None:
        while not done.wait(_POLL_SECONDS):
            try:
                check()
            except Exception:
                db.interrupt()
            if time.monotonic() > deadline:
                db.interrupt()

    with duckdb.connect(config=config) as db:
        db.execute("SET enable_progress_bar = false; SET enable_external_file_cache = false")
        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield db
        except duckdb.InterruptException as error:
            check()
            raise QueryError(f"the query took more than {seconds:g} s") from error
        except duckdb.Error as error:
            raise QueryError(one_line(str(error).partition("\n\nLINE")[0], 300)) from error
        finally:
            done.set()
            watcher.join()
