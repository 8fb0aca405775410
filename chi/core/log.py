"""The debug log: one file for all processes, rotated at 5 MB."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from pathlib import Path

from chi.core import paths
from chi.core.errors import StorageError
from chi.core.files import make_dir
from chi.core.stamps import now
from chi.core.text import printable

_LEVELS = {"debug": 0, "info": 1, "warn": 2, "warning": 2, "error": 3}
_ROTATE_BYTES = 5_000_000


def log_path(configured: str = "") -> Path:
    """Return the log's path. `configured` is the value of the setting `log.file`."""
    if configured:
        return Path(os.path.expanduser(configured))
    return paths.state_dir() / "samagotchi.log"


class Log:
    """Writes the debug log, and never raises. With no `path`, nothing is written to disk."""

    def __init__(self, path: Path | None, level: str, label: str, *, echo: bool = False) -> None:
        self._path, self._least, self._label, self._echo = path, _LEVELS[level], label, echo

    def write(self, level: str, text: str) -> None:
        wanted = self._path is not None and _LEVELS.get(level, 1) >= self._least
        if not (wanted or self._echo):
            return
        line = printable(f"{now()} {level} {self._label} {text}\n")
        with suppress(OSError, StorageError):
            if self._echo:
                sys.stderr.write(line)
            if wanted and self._path:
                append_rotating(self._path, line, _ROTATE_BYTES)


def append_rotating(path: Path, line: str, most_bytes: int) -> None:
    """Append a line.

    A file that has grown too large is renamed to `PATH.1`, replacing any other.
    """
    make_dir(path.parent)
    with open(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "ab") as file:
        file.write(line.encode())
        if file.tell() > most_bytes:
            path.replace(f"{path}.1")
