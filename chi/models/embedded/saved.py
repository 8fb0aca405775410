"""The engine's prompt cache on disk, so that a restart doesn't mean reading prompts again.

A file holds a prefix that sessions share, or one session's conversation. Its name is
`PREFIX[-SESSION].CHECKSUM.bin`, where PREFIX stands for the model, the build, the prompt and tools.
"""

from __future__ import annotations

import json
import os
import time
import zlib
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from chi.core import paths
from chi.models.loose_json import count, mapping, parse

_PARTIAL = ".partial"
_ABANDONED_SECONDS = 3600
# The slot may hold up to this many tokens fewer than were counted, as it lacks the reply's last
# one.
_SLACK_TOKENS = 2


class SavedCaches(NamedTuple):
    """Saves and restores the engine's cache files.

    The methods block. None raises, because a lost cache only costs time.
    """

    url: str
    key: str
    most_bytes: int

    def find(self, name: str) -> Path | None:
        """Find a saved cache.

        A damaged one is deleted, as llama.cpp would load it and talk nonsense.
        """
        for file in paths.prompt_cache_dir().glob(f"{name}.*.bin"):
            with suppress(OSError):
                if file.name == f"{name}.{_checksum(file)}.bin":
                    file.touch()
                    return file
                file.unlink()
        return None

    def restore(self, file: Path, *, keep_slot: bool) -> bool:
        """Load a file into the slot.

        With `keep_slot`, what is there first moves to the memory cache.
        """
        if keep_slot:
            self._post("/completion", {"prompt": [0], "n_predict": 1})
        return bool(self._post("/slots/0?action=restore", {"filename": file.name}))

    def save(self, name: str, tokens: int, seconds: float = 60) -> bool:
        """Save the slot, if it holds `tokens` tokens. If not, another request has used it since."""
        folder = paths.prompt_cache_dir()
        partial = folder / f"{name}.{os.getpid()}{_PARTIAL}"
        saved = self._post("/slots/0?action=save", {"filename": partial.name}, seconds)
        is_ours = 0 <= tokens - (count(saved.get("n_saved")) or -_SLACK_TOKENS) <= _SLACK_TOKENS
        with suppress(OSError):
            if is_ours:
                forget(name)
                partial.rename(folder / f"{name}.{_checksum(partial)}.bin")
            partial.unlink(missing_ok=True)
            self._prune(folder)
        return is_ours

    def _prune(self, folder: Path) -> None:
        for file in folder.glob(f"*{_PARTIAL}"):
            if file.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                file.unlink()
        room = self.most_bytes
        for file in sorted(folder.glob("*.bin"), key=lambda each: -each.stat().st_mtime):
            if (size := file.stat().st_size) <= room:
                room -= size
            else:
                file.unlink()

    def _post(self, path: str, body: object, seconds: float = 600) -> dict[str, Any]:
        headers = {"Authorization": f"Bearer {self.key}", "Content-Type": "application/json"}
        connection = HTTPConnection(urlsplit(self.url).netloc, timeout=seconds)
        with closing(connection), suppress(OSError, HTTPException):
            connection.request("POST", path, json.dumps(body), headers)
            if (response := connection.getresponse()).status == 200:
                return mapping(parse(response.read().decode(errors="replace")))
        return {}


def forget(name: str) -> None:
    for file in paths.prompt_cache_dir().glob(f"{name}.*.bin"):
        file.unlink(missing_ok=True)


def _checksum(file: Path) -> str:
    checksum = 0
    with file.open("rb") as opened:
        while block := opened.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return f"{checksum:08x}"
