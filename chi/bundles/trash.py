"""The trash, which keeps removed and replaced files until the user empties it."""

from __future__ import annotations

import shutil
import time
from pathlib import Path
from typing import NamedTuple

from chi.bundles.catalog import bundles_dir
from chi.core.files import make_dir, storing
from chi.core.stamps import queue_stamp
from chi.sessions.sidecar import names_in


class TrashedBundle(NamedTuple):
    path: Path
    days_old: float
    files: list[str]

    def delete(self) -> None:
        with storing(self.path, "delete"):
            if self.path.is_dir() and not self.path.is_symlink():
                shutil.rmtree(self.path)
            else:
                self.path.unlink()


class TrashFolder:
    """One operation's folder in the trash. It is created when the first file goes in."""

    def __init__(self, bundle: str) -> None:
        self.path = bundles_dir() / ".trash" / f"{bundle}-{queue_stamp()}"

    def take(self, path: Path) -> Path:
        with storing(path, "remove"):
            return Path(shutil.move(path, make_dir(self.path) / path.name))


def entries() -> list[TrashedBundle]:
    trash = bundles_dir() / ".trash"
    paths = (trash / name for name in names_in(trash))
    return [
        TrashedBundle(at, (time.time() - at.lstat().st_mtime) / 86400, names_in(at)) for at in paths
    ]
