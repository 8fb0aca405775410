"""Real workers that start in a fork, and that kill themselves at a chosen change to the disk.

A kill at a random moment seldom falls between two writes. A fuse that counts them does so always.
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
_FUSE = struct.Struct("qq")


class Fuse:
    """Shared by all workers: the changes that are left before a kill, and the pid that it hit."""

    def __init__(self, home):
        self._descriptor = os.open(home / "fuse", os.O_RDWR | os.O_CREAT)
        os.ftruncate(self._descriptor, _FUSE.size)
        self._memory = mmap.mmap(self._descriptor, _FUSE.size)
        self._threads = threading.Lock()

    @contextmanager
    def _locked(self):
        """Else a worker that is counting down could light again a fuse that was just put out."""
        with self._threads:
            fcntl.lockf(self._descriptor, fcntl.LOCK_EX)
            try:
                yield _FUSE.unpack(self._memory)
            finally:
                fcntl.lockf(self._descriptor, fcntl.LOCK_UN)

    def light(self, changes):
        """Returns the state that it replaces."""
        with self._locked() as state:
            _FUSE.pack_into(self._memory, 0, changes, 0)
        return state

    def put_out(self):
        """How many changes were left, and the victim, if there was one."""
        return self.light(0)

    def burn(self):
        with self._locked() as (left, _):
            if left:
                _FUSE.pack_into(self._memory, 0, left - 1, os.getpid() if left == 1 else 0)
            if left == 1:
                os.kill(os.getpid(), signal.SIGKILL)

    def wire(self, name):
        """A kill may come just before a change, or just after it."""
        change, worker = getattr(os, name), os.getpid()

        def burning(*arguments, **options):
            if os.getpid() != worker or (name == "open" and not arguments[1] & os.O_CREAT):
                return change(*arguments, **options)
            self.burn()
            result = change(*arguments, **options)
            self.burn()
            return result

        setattr(os, name, burning)


@contextmanager
def nursery(home):
    with forker.forked_workers(dict(os.environ), __name__):
        yield Fuse(home)


def _serve():
    for module in pkgutil.walk_packages(chi.__path__, "chi."):
        if not (module.name.startswith(_NOT_IN_A_WORKER) or module.name.endswith("__main__")):
            with suppress(ImportError):
                import_module(module.name)
    fuse = Fuse(Path.home())

    def wire():
        for name in filter(vars(os).__contains__, _CHANGES):
            fuse.wire(name)

    forker.serve(("watchdog.observers", "tree_sitter_bash", "wcmatch.glob"), wire)


if __name__ == "__main__":
    _serve()
