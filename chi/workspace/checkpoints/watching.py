"""Learning from Linux which folders a command touched, so that only those are read after it."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from chi.workspace.kernel import inotify

_CHANGES = (
    (inotify.MODIFY | inotify.ATTRIB | inotify.CLOSE_WRITE | inotify.CREATE | inotify.DELETE)
    | (inotify.MOVED_FROM | inotify.MOVED_TO)
    | (inotify.DELETE_SELF | inotify.MOVE_SELF)
)
# Watches are rationed for each user, and editors need them too.
_MAX_FOLDERS = 30_000


class FolderWatch:
    def __init__(self) -> None:
        self._inotify = inotify.Inotify()
        self._folders: dict[int, bytes] = {}

    @classmethod
    def start(cls, root: Path, folders: Sequence[bytes]) -> FolderWatch | None:
        """None if not all of them can be watched."""
        if sys.platform != "linux" or len(folders) > _MAX_FOLDERS:
            return None
        try:
            watch, top = cls(), os.fsencode(root) + b"/"
        except OSError:
            return None
        with suppress(OSError):
            for folder in folders:
                watch._folders[watch._inotify.watch(top + folder, _CHANGES)] = folder
        if len(watch._folders) == len(folders):
            return watch
        watch.close()
        return None

    def touched(self) -> set[bytes] | None:
        """None if any folder may have changed."""
        touched: set[bytes] = set()
        for number, kind, _ in self._inotify.events():
            # The folders inside one that has moved report nothing.
            if kind & (inotify.MOVE_SELF | inotify.OVERFLOW):
                return None
            touched.add(self._folders[number])
        return touched

    def close(self) -> None:
        self._inotify.close()
