"""The program behind a background task: `task_runner.py LOCK LOG EXIT_CODE COMMAND...`.

It outlives the worker, keeps the log within bounds and records the exit code. It imports nothing
of chi, as it runs in whatever environment the task was given, and it is handed its files as
descriptors, as it may be confined. Its input is the mask and then the keys to hide, one a line.
"""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress
from subprocess import DEVNULL, PIPE, STDOUT, Popen
from typing import IO

LOG_BYTES = 16 << 20
_READ_BYTES = 1 << 16
_PR_SET_DUMPABLE = 4


def run(descriptors: list[int], command: list[str]) -> None:
    # The command gets the same signal; stay to record how it ended.
    signal.signal(signal.SIGTERM, lambda *_: None)
    mask, *keys = sys.stdin.buffer.read().split(b"\n")
    if keys and sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0)  # Or the command could read them from here.
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    with (
        open(descriptors[1], "r+b", buffering=0) as log,
        # Any other descriptor is the sandbox's.
        Popen(command, 0, stdin=DEVNULL, stdout=PIPE, stderr=STDOUT, close_fds=False) as process,
    ):
        assert process.stdout
        for data in masked(process.stdout, keys, mask):
            # A full disk costs output, not the task.
            with suppress(OSError):
                log.write(data)
                if log.tell() > LOG_BYTES:
                    _drop_middle(log)
    code = process.returncode
    os.write(descriptors[2], b"%d\n" % (code if code >= 0 else 128 - code))


def masked(output: IO[bytes], keys: list[bytes], mask: bytes) -> Iterator[bytes]:
    """What may be the start of a key waits for the next read."""
    starts = {key[:length] for key in keys for length in range(1, len(key))}
    held = b""
    while data := output.read(_READ_BYTES):
        data = held + data
        for key in keys:
            data = data.replace(key, mask)
        held = max(filter(data.endswith, starts), key=len, default=b"")
        yield data.removesuffix(held)
    yield held


def _drop_middle(log: IO[bytes]) -> None:
    log.seek(-_READ_BYTES, os.SEEK_END)
    tail = log.read(_READ_BYTES)
    log.seek(LOG_BYTES // 2)
    log.write(b"\n[... output omitted: the log keeps its start and its end ...]\n" + tail)
    log.truncate()


if __name__ == "__main__":
    run(list(map(int, sys.argv[1:4])), sys.argv[4:])
