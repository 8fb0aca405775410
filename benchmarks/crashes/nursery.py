"""Real workers that start in a fork, and that kill themselves at a chosen change to the disk.

A kill at a random moment seldom falls between two writes. A fuse that counts them does so always.
"""

import gc
import mmap
import os
import pkgutil
import signal
import socket
import struct
import subprocess
import sys
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from unittest import mock

import chi
from chi.client import launch
from tests.support.harness import eventually

_CHANGES = ("mkdir", "rmdir", "open", "pwrite", "fsync", "fdatasync", "replace", "link", "unlink")
_NOT_IN_A_WORKER = ("chi.cli", "chi.frontends", "chi.models.embedded", "chi.plugin.testing")
_FUSE = struct.Struct("qq")


class Fuse:
    """Shared by all workers: the changes that are left before a kill, and the pid that it hit."""

    def __init__(self, home):
        with open(home / "fuse", "a+b") as file:
            file.truncate(_FUSE.size)
            self._memory = mmap.mmap(file.fileno(), _FUSE.size)

    def light(self, changes):
        _FUSE.pack_into(self._memory, 0, changes, 0)

    def put_out(self):
        """How many changes were left, and the victim, if there was one."""
        state = _FUSE.unpack(self._memory)
        self.light(0)
        return state

    def burn(self):
        left, _ = _FUSE.unpack(self._memory)
        if left:
            _FUSE.pack_into(self._memory, 0, left - 1, os.getpid() * (left == 1))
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


class _ForkedLaunch:
    def __init__(self, session_id):
        with socket.socket(socket.AF_UNIX) as line:
            line.connect(_address())
            line.sendall(session_id.encode())
            self.report = line.detach()

    def go(self):
        pass


def _address():
    return str(Path.home() / "nursery")


@contextmanager
def nursery(home):
    """Meanwhile, this process and its workers start workers by forking one that has loaded."""
    with subprocess.Popen([sys.executable, "-m", __name__], stdin=subprocess.DEVNULL) as process:
        try:
            eventually(Path(_address()).exists, timeout=120)
            with mock.patch.object(launch, "launch", _ForkedLaunch):
                yield Fuse(home)
        finally:
            process.kill()


def _serve():
    for module in pkgutil.walk_packages(chi.__path__, "chi."):
        if not (module.name.startswith(_NOT_IN_A_WORKER) or module.name.endswith("__main__")):
            with suppress(ImportError):
                import_module(module.name)
    for library in ("yaml", "watchdog.observers", "tree_sitter_bash", "wcmatch.glob"):
        import_module(library)
    launch.launch, fuse = _ForkedLaunch, Fuse(Path.home())
    gc.freeze()
    gc.disable()  # No worker lives long here.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(_address() + "~")
        listener.listen()
        os.rename(_address() + "~", _address())
        while True:
            with listener.accept()[0] as line:
                session_id = line.recv(200).decode()
                if not os.fork():
                    listener.close()
                    _become_worker(session_id, line, fuse)


def _become_worker(session_id, line, fuse):
    from chi.worker.detached import run

    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.dup2(line.fileno(), 1)
    os.dup2(line.fileno(), 2)
    line.close()
    for name in filter(vars(os).__contains__, _CHANGES):
        fuse.wire(name)
    os._exit(run(session_id))


if __name__ == "__main__":
    _serve()
