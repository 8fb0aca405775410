"""Real workers that start in a fork, and that kill themselves at a chosen change to the disk.

A kill at a random moment seldom falls between two writes. Counting the writes always does.
"""

import fcntl
import mmap
import os
import pkgutil
import signal
import struct
import threading
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path

import chi
from tests.support import forker

_CHANGES = ("mkdir", "rmdir", "open", "pwrite", "fsync", "fdatasync", "replace", "link", "unlink")
_NOT_IN_A_WORKER = ("chi.cli", "chi.frontends", "chi.models.embedded", "chi.plugin.testing")
_STATE = struct.Struct("qq")


class KillCountdown:
    """Shared memory that holds the disk changes left before a kill, and the pid that was killed."""

    def __init__(self, home):
        self._descriptor = os.open(home / "countdown", os.O_RDWR | os.O_CREAT)
        os.ftruncate(self._descriptor, _STATE.size)
        self._memory = mmap.mmap(self._descriptor, _STATE.size)
        self._threads = threading.Lock()

    @contextmanager
    def _locked(self):
        """Lock the counter, or a worker could write it back just after it was disarmed."""
        with self._threads:
            fcntl.lockf(self._descriptor, fcntl.LOCK_EX)
            try:
                yield _STATE.unpack(self._memory)
            finally:
                fcntl.lockf(self._descriptor, fcntl.LOCK_UN)

    def arm(self, changes):
        """Kill a worker after this many changes. Returns the previous state."""
        with self._locked() as state:
            _STATE.pack_into(self._memory, 0, changes, 0)
        return state

    def disarm(self):
        """Return how many changes were left, and the killed pid or 0."""
        return self.arm(0)

    def tick(self):
        with self._locked() as (left, _):
            if left:
                _STATE.pack_into(self._memory, 0, left - 1, os.getpid() if left == 1 else 0)
            if left == 1:
                os.kill(os.getpid(), signal.SIGKILL)

    def patch(self, name):
        """Wrap an `os` function, so that a kill may come just before it or just after."""
        change, worker = getattr(os, name), os.getpid()

        def counted(*arguments, **options):
            if os.getpid() != worker or (name == "open" and not arguments[1] & os.O_CREAT):
                return change(*arguments, **options)
            self.tick()
            result = change(*arguments, **options)
            self.tick()
            return result

        setattr(os, name, counted)


@contextmanager
def killable_workers(home):
    with forker.forked_workers(dict(os.environ), __name__):
        yield KillCountdown(home)


def _serve():
    for module in pkgutil.walk_packages(chi.__path__, "chi."):
        if not (module.name.startswith(_NOT_IN_A_WORKER) or module.name.endswith("__main__")):
            with suppress(ImportError):
                import_module(module.name)
    countdown = KillCountdown(Path.home())

    def patch():
        for name in filter(vars(os).__contains__, _CHANGES):
            countdown.patch(name)

    forker.serve(("watchdog.observers", "tree_sitter_bash", "wcmatch.glob"), patch)


if __name__ == "__main__":
    _serve()
