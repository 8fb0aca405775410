"""A DuckDB connection with bounded memory, which stops when its work is no longer wanted."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias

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
    check()
    with _Watcher(check, seconds) as watcher:
        # It takes a quarter of a second to load, which a question about prose needn't wait for.
        import duckdb

        try:
            with duckdb.connect(config=_config(scratch)) as db:
                db.execute(
                    "SET enable_progress_bar = false; SET enable_external_file_cache = false"
                )
                watcher.stop = db.interrupt
                yield db
        except duckdb.InterruptException as error:
            check()
            raise QueryError(f"the query took more than {seconds:g} s") from error
        except duckdb.Error as error:
            raise QueryError(one_line(str(error).partition("\n\nLINE")[0], 300)) from error


@contextmanager
def passing_over_faults() -> Iterator[None]:
    """Pass over a faulty query within a connection, but not over the end of its time."""
    import duckdb

    try:
        yield
    except duckdb.InterruptException:
        raise
    except (QueryError, duckdb.Error):
        pass


def _config(scratch: Path) -> dict[str, Any]:
    return {
        "threads": min(4, os.cpu_count() or 1),
        "memory_limit": "1GB",
        "temp_directory": str(scratch / "spill"),
        "max_temp_directory_size": "8GB",
        # DuckDB would otherwise download code, and read this process's variables as tables.
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "python_enable_replacements": False,
    }


class _Watcher(threading.Thread):
    """Stops a query that is late or unwanted.

    It is no daemon, so Python's exit waits for it, and thus for the connection to be closed. A
    thread that is still inside DuckDB at the exit would abort the process.
    """

    def __init__(self, check: Check, seconds: float) -> None:
        super().__init__(daemon=False)
        self.stop: Callable[[], None] = lambda: None
        self._check, self._deadline = check, time.monotonic() + seconds
        self._done = threading.Event()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()

    def run(self) -> None:
        while not self._done.wait(_POLL_SECONDS):
            if self._is_unwanted() or time.monotonic() > self._deadline:
                with suppress(Exception):  # The connection may have just been closed.
                    self.stop()

    def _is_unwanted(self) -> bool:
        try:
            self._check()
        except Exception:
            return True
        return False
