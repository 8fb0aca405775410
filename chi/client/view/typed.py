"""The history of typed lines, which all front ends share. Each line is a JSON string."""

from __future__ import annotations

import json
import os
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from chi.config.load import Config
from chi.core import paths
from chi.core.files import make_dir, storing, to_json
from chi.secrets.masking import mask

# Only the end of the file is read, so years of history don't slow the start.
_TAIL_BYTES = 1024 * 1024


class TypedHistory:
    def __init__(self, config: Config) -> None:
        self._config = config
        chosen = os.path.expanduser(config.text("history.file"))
        self._path = Path(chosen) if chosen else paths.state_dir() / "history.jsonl"
        # samagotchi's history is one JSON array, so chi reads it but never appends to it.
        self._earlier = Path(chosen) if chosen else self._path.with_suffix(".json")
        with suppress(OSError), self._path.open("rb") as file:
            if file.read(64).removeprefix(BOM_UTF8).lstrip().startswith(b"["):
                self._path = Path(f"{self._path}.jsonl")

    def newest_first(self) -> Iterator[str]:
        lines: list[bytes] = []
        with suppress(OSError), self._path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
            lines = file.read().split(b"\n")
        for line in reversed(lines):
            if line.startswith(b'"'):
                with suppress(ValueError):
                    yield json.loads(line)
        with suppress(OSError, ValueError, RecursionError):
            entries = json.loads(self._earlier.read_bytes())
            if isinstance(entries, list):
                yield from (entry for entry in reversed(entries) if isinstance(entry, str))

    def add(self, text: str) -> None:
        entry = f"{to_json(mask(text, self._config))}\n".encode()
        if len(entry) <= _TAIL_BYTES // 8:
            make_dir(self._path.parent)
            with storing(self._path), open(self._path, "ab", 0, opener=_private) as file:
                file.write(entry)


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
