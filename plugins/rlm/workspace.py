"""The engine's temporary folders, and the caches that outlast it."""

from __future__ import annotations

import fcntl
import os
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from chi.plugin.helpers import locked, make_dir

_UNUSED_SECONDS = 30 * 86_400
_INDEXES_KEPT, _PACKS_KEPT, _TABLE_FILES_KEPT = 32, 4, 512
# Beyond its newest few files, a cache keeps this much.
_CACHE_BYTES, _ALWAYS_KEPT = 4 << 30, 2


class Workspace:
    def __init__(self, cache: Path) -> None:
        self.kept_packs = cache / "packs-3"
        self.indexes = cache / "index-3"
        self.tables = cache / "tables-6"
        outdated = ["index-1", "index-2", "packs-1", "packs-2", "documents"]
        outdated += ["tables-1", "tables-2", "tables-3", "tables-4", "tables-5"]
        self._outdated = [cache / name for name in outdated]
        runs = make_dir(cache / "runs").resolve()
        with locked(runs):
            for folder in runs.iterdir():
                _remove_if_abandoned(folder)
            self.root = Path(tempfile.mkdtemp(dir=runs))
            # This lock marks the folder as in use, and is released however the process ends.
            self._claim = os.open(self.root, os.O_RDONLY)
            fcntl.flock(self._claim, fcntl.LOCK_EX)
        self.packs = make_dir(self.root / "packs")
        self.scratch = make_dir(self.root / "scratch")

    def close(self) -> None:
        _remove(self.root)
        os.close(self._claim)
        _prune(self.indexes, _INDEXES_KEPT)
        _prune(self.kept_packs, _PACKS_KEPT)
        _prune(self.tables, _TABLE_FILES_KEPT)
        for folder in self._outdated:
            _prune(folder, 0)


def _remove_if_abandoned(folder: Path) -> None:
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _remove(folder)
        finally:
            os.close(descriptor)


def _remove(folder: Path) -> None:
    # The model's code may have made folders that even their owner can't enter, or endless ones.
    with suppress(RecursionError):
        for parent, names, _ in os.walk(folder):
            for path in (os.path.join(parent, name) for name in names):
                if not os.path.islink(path):
                    with suppress(OSError):
                        os.chmod(path, 0o700)
        shutil.rmtree(folder, ignore_errors=True)


def _prune(cache: Path, keep: int) -> None:
    with suppress(OSError):
        newest_first = sorted(((f.stat().st_mtime, f) for f in cache.iterdir()), reverse=True)
        size = 0
        for rank, (used, file) in enumerate(newest_first):
            size += file.stat().st_size
            is_over = rank >= keep or (size > _CACHE_BYTES and rank >= _ALWAYS_KEPT)
            if is_over or time.time() - used > _UNUSED_SECONDS:
                file.unlink()
