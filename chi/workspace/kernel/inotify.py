"""inotify: the kernel tells what happens to the entries of some folders."""

from __future__ import annotations

import os
import struct
import threading
from collections.abc import Iterator
from typing import NamedTuple

from . import libc

MODIFY, ATTRIB, CLOSE_WRITE, MOVED_FROM, MOVED_TO = 0x2, 0x4, 0x8, 0x40, 0x80
CREATE, DELETE, DELETE_SELF, MOVE_SELF = 0x100, 0x200, 0x400, 0x800
OVERFLOW, IGNORED, IS_FOLDER = 0x4000, 0x8000, 0x40000000

# A watch's number, the event's kind, a cookie, and the length of the name that follows.
_HEADER = struct.Struct("iIII")


class InotifyEvent(NamedTuple):
    watch: int
    kind: int
    name: bytes


class Inotify:
    """Raises `OSError` once the user has no instance or watch left."""

    def __init__(self) -> None:
        self._descriptor = libc.call("inotify_init1", os.O_NONBLOCK | os.O_CLOEXEC)

    def watch(self, folder: bytes, kinds: int) -> int:
        return libc.call("inotify_add_watch", self._descriptor, folder, kinds)

    def events(self) -> Iterator[InotifyEvent]:
        """Those that have come so far."""
        while True:
            try:
                data, offset = os.read(self._descriptor, 1 << 16), 0
            except BlockingIOError:
                return
            while offset < len(data):
                number, kind, _, length = _HEADER.unpack_from(data, offset)
                offset += _HEADER.size + length
                yield InotifyEvent(number, kind, data[offset - length : offset].rstrip(b"\0"))

    def close(self) -> None:
        # The kernel takes some milliseconds over it, which nobody need wait for.
        threading.Thread(target=os.close, args=(self._descriptor,), daemon=True).start()
