"""Stopping a command and all that it started.

Run as a program, it stops the pids that it is given.
"""

from __future__ import annotations

import os
import signal
import sys
import time
from collections.abc import Collection, Iterator
from contextlib import suppress

GRACE_SECONDS = 1.0
_CHECK_SECONDS = 0.02


def stop(leaders: Collection[int], grace: float = GRACE_SECONDS) -> None:
    """Send TERM, then KILL after `grace`, to the process sessions that these pids lead or led.

    The process group isn't enough: `timeout`, for one, moves its command to a group of its own.
    """
    send(leaders, signal.SIGTERM)
    send(leaders, signal.SIGCONT)
    deadline = time.monotonic() + grace
    while _members(leaders) and time.monotonic() < deadline + GRACE_SECONDS:
        if time.monotonic() >= deadline:
            send(leaders, signal.SIGKILL)
        time.sleep(_CHECK_SECONDS)


def send(leaders: Collection[int], number: int) -> None:
    groups = set()
    for pid in _members(leaders):
        with suppress(OSError):
            groups.add(os.getpgid(pid))
    for group in groups:
        with suppress(OSError):
            os.killpg(group, number)


def _members(leaders: Collection[int]) -> list[int]:
    members = []
    for pid in _living():
        with suppress(OSError):
            if os.getsid(pid) in leaders:
                members.append(pid)
    return members


def _living() -> Iterator[int]:
    """Yield every pid but those of zombies, which in a container may never be collected."""
    if sys.platform == "linux":
        for name in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError), open(f"/proc/{name}/stat", "rb") as stat:
                if not stat.read().rpartition(b") ")[2].startswith(b"Z"):
                    yield int(name)
    else:
        from subprocess import run

        listing = run(["/bin/ps", "-axo", "pid=,stat="], capture_output=True, text=True).stdout
        rows = map(str.split, listing.splitlines())
        yield from (int(row[0]) for row in rows if not row[-1].startswith("Z"))


if __name__ == "__main__":
    stop([int(pid) for pid in sys.argv[1:]])
