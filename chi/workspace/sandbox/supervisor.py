"""Looking at each change that a confined command is about to make to a file. Linux only.

That tells undo which changes are the command's, and shows the refusals that a program keeps to
itself. Under Landlock it also refuses what Landlock can't: a change to a file's mode or times, the
listing of a hidden folder, and anything inside a writable one. It prevents accidents: a program
that swaps a path between the look and the call gets past it.

A task's runner has one too, so it needs only the standard library.
"""

from __future__ import annotations

import os
import re
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from pathlib import Path

from chi.workspace.kernel import file_calls
from chi.workspace.kernel.file_calls import Access, Effect, FileCall
from chi.workspace.sandbox.bounds import HIDE, READ, WRITE, Bounds

_MAX_REFUSED = 20
# Programs try to write these on most runs, and work as well without: Python's byte code, the index
# that `git status` refreshes, Java's counters, and the system's caches.
_ONLY_SAVES_TIME = r"/__pycache__|/index\.lock$|/hsperfdata_|^/var/cache/"
# These hold no files, and each mechanism says for itself what can be opened there.
_DEVICES = ("/dev/", "/proc/", "/sys/")
_OWN_DEVICES = ("/dev/shm/", "/dev/pts/")


class Supervisor:
    """For one command. It can be pickled until it starts."""

    def __init__(self, bounds: Bounds, *, enforces: bool) -> None:
        """Without `enforces` it only looks, as the mechanism itself refuses."""
        absent = dict.fromkeys(map(str, bounds.absent), READ)
        self._bounds = bounds._replace(places=absent | bounds.places)
        self._enforces = enforces
        # Set only while the command is being started: chi's thread, and bubblewrap's process.
        self._spawning_thread = self._bubblewrap = 0
        inner = {
            path: access
            for path, access in self._bounds.places.items()
            if enforces and access != WRITE and bounds.around(path) == WRITE
        }
        self._checks_reads = HIDE in inner.values()
        # Moving one of these would take a guarded path out from under its guard.
        self._pinned = {str(folder) for path in inner for folder in Path(path).parents}
        self._thread: threading.Thread | None = None
        # The first few paths that the command was kept from.
        self.refused: list[str] = []
        # Called on the supervisor's thread before each allowed change, while the command waits.
        self.observer: Callable[[Sequence[Access]], object] | None = None

    @contextmanager
    def starting(self) -> Iterator[Callable[[], None]]:
        """Gives a function that puts the thread that calls it, and all that it starts, under watch.

        The supervisor's own thread starts first, or it would be under watch itself.
        """
        listener: Future[int] = Future()
        if self._enforces and sys.version_info < (3, 11, 7):
            # These hold the GIL during a vfork, so the child would wait for an answer for ever.
            subprocess._USE_VFORK = False  # type: ignore[misc]

        def watch_this_thread() -> None:
            self._spawning_thread = threading.get_native_id()
            listener.set_result(file_calls.listen(strict=self._enforces, reads=self._checks_reads))

        self._thread = threading.Thread(target=self._serve, args=(listener,), daemon=True)
        self._thread.start()
        try:
            yield watch_this_thread
        finally:
            listener.cancel()
            # Their ids may go to the command's processes.
            self._spawning_thread = self._bubblewrap = 0

    def wait_for_background(self) -> None:
        """Wait for what the command left running, as it can't write once its supervisor is gone.

        Only Landlock needs this. bubblewrap holds the command's output until all have ended.
        """
        if self._enforces and self._thread:
            self._thread.join()

    def _serve(self, coming: Future[int]) -> None:
        try:
            listener = coming.result()
        except CancelledError:
            return
        try:
            for call in file_calls.waiting_calls(listener):
                if self._is_starting(call) or self._allows(call):
                    call.allow()
                else:
                    call.refuse()
        finally:
            os.close(listener)

    def _is_starting(self, call: FileCall) -> bool:
        """Whether the call is one of the hundreds with which the sandbox is built."""
        if call.thread in (self._spawning_thread, self._bubblewrap):
            return True
        if self._spawning_thread and not self._enforces and call.program() == "bwrap":
            self._bubblewrap = call.thread
            return True
        return False

    def _allows(self, call: FileCall) -> bool:
        try:
            accesses = call.accesses()
        except OSError:
            # Until it has started the command, the child is as closed as chi's own process.
            return not self._enforces or bool(self._spawning_thread)
        if barred := [access for access in accesses if self._is_barred(access)]:
            self._note_refusal(barred[-1].path)
            return not self._enforces
        if self.observer and accesses and accesses[0].effect is not Effect.READ:
            self.observer(accesses)
        return True

    def _is_barred(self, access: Access) -> bool:
        effect, path, _ = access
        if path.startswith(_DEVICES) and self._bounds.access(path) != HIDE:
            is_device = not path.startswith(_OWN_DEVICES) and self._bounds.access(path) != WRITE
            return effect is Effect.ADJUST and is_device
        if effect is Effect.READ:
            return self._bounds.access(path) == HIDE
        if effect in (Effect.MOVE_FROM, Effect.MOVE_TO) and path in self._pinned:
            return True
        return self._bounds.access(path) != WRITE

    def _note_refusal(self, path: str) -> None:
        if path in self.refused or len(self.refused) >= _MAX_REFUSED:
            return
        if not re.search(_ONLY_SAVES_TIME, path):
            self.refused.append(path)
