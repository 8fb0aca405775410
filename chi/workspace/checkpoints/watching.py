"""Learning from Linux which folders a command touched, so that only those are read after it."""

from __future__ import annotations

import ctypes
import os
import struct
import sys
import threading
from collections.abc import Sequence
from pathlib import Path

# inotify: MODIFY, ATTRIB, CLOSE_WRITE, MOVED_FROM, MOVED_TO, CREATE, DELETE, DELETE_SELF, MOVE_SELF
_CHANGES = 0xFCE
_MOVE_SELF, _OVERFLOW = 0x800, 0x4000
# A watch's number, the event's kind, a cookie, and the length of the name that follows.
_EVENT = struct.Struct("iIII")
# Watches are rationed for each user, and editors need them too.
_MOST_FOLDERS = 30_000


class FolderWatch:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._folders: dict[int, bytes] = {}

    @classmethod
    def start(cls, root: Path, folders: Sequence[bytes]) -> FolderWatch | None:
        """None if not all of them can be watched."""
        if sys.platform != "linux" or len(folders) > _MOST_FOLDERS:
            return None
        libc = ctypes.CDLL(None)
        if (descriptor := libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)) < 0:
            return None
        watch, top = cls(descriptor), os.fsencode(root) + b"/"
        for folder in folders:
            number = libc.inotify_add_watch(descriptor, top + folder, _CHANGES)
            if number < 0 or number in watch._folders:
                watch.close()
                return None
            watch._folders[number] = folder
        return watch

    def touched(self) -> set[bytes] | None:
        """None if any folder may have changed."""
        touched: set[bytes] = set()
        while True:
            try:
                events, offset = os.read(self._descriptor, 1 << 16), 0
            except BlockingIOError:
                return touched
            while offset < len(events):
                number, kind, _, name_bytes = _EVENT.unpack_from(events, offset)
                offset += _EVENT.size + name_bytes
                # The folders inside one that has moved report nothing.
                if kind & (_MOVE_SELF | _OVERFLOW):
                    return None
                touched.add(self._folders[number])

    def close(self) -> None:
        # The kernel takes some milliseconds over it, which nobody need wait for.
        threading.Thread(target=os.close, args=(self._descriptor,), daemon=True).start()
