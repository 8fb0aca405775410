"""Finding the sandboxes that a test started, among this process's own descendants."""

import ctypes
import os
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.harness import is_running

_PR_SET_CHILD_SUBREAPER = 36


@contextmanager
def adopting_orphans():
    """A sandbox stays our descendant, though the command or worker above it ends or detaches."""
    prctl = ctypes.CDLL(None).prctl
    assert prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    try:
        yield
    finally:
        prctl(_PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


def sandbox_pids():
    """The live zygotes and sandboxes."""
    family, found = [os.getpid()], []
    for pid in family:
        for children in _lists_of_children(pid):
            with suppress(OSError):
                family += map(int, children.read_text().split())
        with suppress(OSError):
            if b"guest.zygote" in Path(f"/proc/{pid}/cmdline").read_bytes() and is_running(pid):
                found.append(pid)
    return found


def _lists_of_children(pid):
    try:
        return [thread / "children" for thread in Path(f"/proc/{pid}/task").iterdir()]
    except OSError:
        return []
