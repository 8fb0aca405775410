"""What was typed, kept across runs: one JSON string a line, shared by all terminals."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from prompt_toolkit.history import History

from chi.config.load import Config
from chi.config.secrets import mask
from chi.core import paths
from chi.core.errors import StorageError
from chi.core.files import make_dir, storing, to_json

# Only the end of the file is read, so years of history don't slow the start.
_TAIL_BYTES = 1024 * 1024


class LastingHistory(History):
    def __init__(self, config: Config, warn: Callable[[str], None]) -> None:
        super().__init__()
        self._config = config
        chosen = os.path.expanduser(config.text("history.file"))
        self._path = Path(chosen) if chosen else paths.state_dir() / "history.jsonl"
        self._warn: Callable[[str], None] | None = warn

    def load_history_strings(self) -> Iterator[str]:
        lines: list[bytes] = []
        with suppress(OSError), self._path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
            lines = file.read().split(b"\n")
        for line in reversed(lines):
            if line.startswith(b'"'):
                with suppress(ValueError):
                    yield json.loads(line)

    def store_string(self, string: str) -> None:
        entry = f"{to_json(mask(string, self._config))}\n".encode()
        if len(entry) > _TAIL_BYTES // 8:
            return
        try:
            make_dir(self._path.parent)
            with storing(self._path), open(self._path, "ab", 0, opener=_private) as file:
                file.write(entry)
        except StorageError as error:
            if self._warn:
                self._warn(f"history is not being saved: {error}")
            self._warn = None


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
