"""Telling which folders are as they were. As a program, it checks its share of a large tree.

The time goes into `lstat`, which git spreads over threads. Python's threads would only queue.
"""

from __future__ import annotations

import marshal
import os
import sys
from array import array
from collections.abc import Sequence
from operator import attrgetter

# A folder's path, its own stamp, its names with NULs between, and their stamps.
Folder = tuple[bytes, int, bytes, bytes]

_STAMPED = attrgetter("st_ctime_ns", "st_mtime_ns", "st_size", "st_ino")
# A process takes as long to start as some thousands of entries take to check.
_ENTRIES_PER_PROCESS, _MAX_PROCESSES = 15_000, 8


def stamp_of(status: os.stat_result) -> int:
    return hash(_STAMPED(status))


def unchanged(root: bytes, folders: Sequence[Folder]) -> set[bytes]:
    """The paths of those in which every entry has the stamp that it had."""
    from contextlib import ExitStack, suppress
    from subprocess import DEVNULL, PIPE, Popen
    from tempfile import TemporaryFile

    entries = sum(len(folder[3]) for folder in folders) // 8
    count = max(min(entries // _ENTRIES_PER_PROCESS, os.cpu_count() or 1, _MAX_PROCESSES), 1)
    program, found = [sys.executable, "-I", "-S", __file__], set()
    # A share that fails counts as changed, and is looked at again.
    with suppress(OSError, EOFError, ValueError), ExitStack() as stack:
        others = []
        for at in range(1, count):
            # Through a file, since writing to a pipe would wait for the process to start.
            with TemporaryFile() as share:
                marshal.dump((root, list(folders[at::count])), share)
                share.seek(0)
                other = Popen(program, stdin=share, stdout=PIPE, stderr=DEVNULL)
                others.append(stack.enter_context(other))
        found.update(_check(root, folders[::count]))
        for other in others:
            assert other.stdout
            found.update(marshal.loads(other.stdout.read()))
    return found


def _check(root: bytes, folders: Sequence[Folder]) -> list[bytes]:
    return [at for at, own, names, stamps in folders if _stamps(root + at, names) == (own, stamps)]


def _stamps(folder: bytes, names: bytes) -> tuple[int, bytes] | None:
    try:
        descriptor, lstat = os.open(folder, os.O_RDONLY | os.O_DIRECTORY), os.lstat
        try:
            found = [lstat(name, dir_fd=descriptor) for name in names.split(b"\0") if name]
            stamps = array("q", map(hash, map(_STAMPED, found))).tobytes()
            return stamp_of(os.fstat(descriptor)), stamps
        finally:
            os.close(descriptor)
    except OSError:
        return None


if __name__ == "__main__":
    sys.stdout.buffer.write(marshal.dumps(_check(*marshal.loads(sys.stdin.buffer.read()))))
