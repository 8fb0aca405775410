"""The paths that a half-typed `@path` may stand for."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from pathlib import Path

from chi.workspace.listing import list_files

_MAX_FILES = 1_000_000
_LISTING_SECONDS = 10
_FRESH_SECONDS = 10


class PathFinder:
    def __init__(self) -> None:
        self._files: tuple[Path, float, list[str]] | None = None

    def find(self, cwd: Path, typed: str) -> list[str]:
        """List matches in the typed folder. For a bare name, add matches from the whole project."""
        folder, slash, start = typed.rpartition("/")
        near: list[str] = []
        with (
            suppress(OSError, ValueError),
            os.scandir(cwd / os.path.expanduser(folder + slash)) as entries,
        ):
            near = sorted(
                f"{folder}{slash}{entry.name}{'/' if entry.is_dir() else ''}"
                for entry in entries
                if entry.name.lower().startswith(start.lower()) and (start or entry.name[0] != ".")
            )
        if slash or len(start) < 2:
            return near
        if not self._files or self._files[0] != cwd or self._files[1] < time.monotonic():
            try:
                files = list_files(cwd, seconds=_LISTING_SECONDS, most=_MAX_FILES).paths
            except OSError:
                return near
            self._files = cwd, time.monotonic() + _FRESH_SECONDS, files
        far = (path for path in self._files[2] if start.lower() in os.path.basename(path).lower())
        return list(dict.fromkeys([*near, *sorted(far, key=len)]))
