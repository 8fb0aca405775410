"""Starting bubblewrap again if it gave up before it ran the command.

bubblewrap fails if a path that it is to cover has just gone away, and other programs' sockets and
lock files come and go all the time. A task's runner does this too, so it needs only the standard
library.
"""

from __future__ import annotations

import os
import socket
from collections.abc import Sequence
from subprocess import Popen
from typing import NamedTuple

from chi.workspace.process import Spawner

_MAX_TRIES = 5
# A set-up that takes longer, as on a slow network mount, goes on without being waited for.
_SET_UP_SECONDS = 10

# An option of bubblewrap's with its arguments, of which the last is a path in the sandbox.
Mount = tuple[str, ...]


class BubblewrapStart(NamedTuple):
    # The program, with the options that come before the mounts.
    bubblewrap: Sequence[str]
    mounts: Sequence[Mount]

    def start(self, spawner: Spawner, command: Sequence[str]) -> Popen[bytes]:
        """If every try fails, the last one is returned, so that its error is seen."""
        process, is_set_up = self._try(spawner, command)
        for _ in range(_MAX_TRIES - 1):
            if is_set_up:
                break
            spawner.discard(process)
            process, is_set_up = self._try(spawner, command)
        return process

    def _try(self, spawner: Spawner, command: Sequence[str]) -> tuple[Popen[bytes], bool]:
        """bubblewrap reads a byte from `--block-fd` once its mounts stand, and then closes it.

        A socket that is closed with the byte unread resets the connection.
        """
        mounts = [word for mount in self.mounts if os.path.lexists(mount[-1]) for word in mount]
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                ours.send(b"\n")
                words = [*self.bubblewrap, *mounts, "--block-fd", str(theirs.fileno())]
                process = spawner.spawn([*words, "--", *command], [theirs.fileno()])
            ours.settimeout(_SET_UP_SECONDS)
            try:
                ours.recv(1)
            except ConnectionResetError:
                return process, False
            except TimeoutError:
                pass
        return process, True
