"""The Linux namespaces that all of a session's confined commands share.

Their network has only loopback, so a command reaches a task's server and nothing else. A socket
stays in the network that it was made in, whichever process holds it: that is how chi listens and
connects in there from outside. Their mounts hold the overlays of `caches.py`.
"""

from __future__ import annotations

import os
import socket
import threading
from collections.abc import Mapping, Sequence
from subprocess import DEVNULL, run

from chi.workspace.process import own_program

HELPER = own_program("chi.workspace.sandbox.namespace_helper")
_MAX_DESCRIPTORS = 64


class Namespaces:
    def __init__(self, nsenter: str, descriptors: Sequence[int], overlaid: Sequence[str]) -> None:
        self.nsenter = nsenter
        # Descriptors of the user, network and mount namespaces. They keep those alive.
        self.descriptors = tuple(descriptors)
        # The folders that have an overlay.
        self.overlaid = list(overlaid)
        self._spare_sockets: dict[int, list[int]] = {}
        self._lock = threading.Lock()

    @classmethod
    def make(cls, nsenter: str, overlays: Mapping[str, tuple[str, str]]) -> Namespaces | None:
        """None where a user may not make any. `overlays` gives each folder's two work folders."""
        layers = [path for folder, own in overlays.items() for path in (folder, *own)]
        mounted, descriptors = _ask_helper("make", *layers)
        if not descriptors:
            return None
        overlaid = [folder for folder, said in zip(overlays, mounted, strict=True) if said == "y"]
        made = cls(nsenter, descriptors[:3], overlaid)
        made._spare_sockets[socket.AF_INET] = descriptors[3:]
        return made

    def entry_command(self, *, network: bool) -> tuple[list[str], list[int]]:
        """The words that go before a command's own, and the descriptors that they need."""
        user, net, mount = self.descriptors
        entered = {"user": user}
        if network:
            entered["net"] = net
        if self.overlaid:
            entered["mount"] = mount
        options = [f"--{name}=/proc/self/fd/{at}" for name, at in entered.items()]
        return [self.nsenter, *options, "--preserve-credentials", "--"], list(entered.values())

    def new_socket(self, family: int = socket.AF_INET) -> socket.socket:
        with self._lock:
            spare, entered = self._spare_sockets.setdefault(family, []), self.descriptors[:2]
            if not spare:
                spare += _ask_helper("sockets", *map(str, (*entered, int(family))), fds=entered)[1]
            if not spare:
                raise OSError("no socket could be made in the sandbox's network")
            return socket.socket(fileno=spare.pop())

    def refresh_overlays(self) -> None:
        """An overlay remembers that a file is missing, even once it has been made outside."""
        if self.overlaid:
            entered = self.descriptors[::2]
            _ask_helper("remount", *map(str, entered), *self.overlaid, fds=entered)

    def close(self) -> None:
        with self._lock:
            spare = (one for same in self._spare_sockets.values() for one in same)
            for descriptor in (*self.descriptors, *spare):
                os.close(descriptor)
            self.descriptors, self._spare_sockets = (), {}


def _ask_helper(*arguments: str, fds: Sequence[int] = ()) -> tuple[str, list[int]]:
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            words = [*HELPER, str(theirs.fileno()), *arguments]
            run(words, stdin=DEVNULL, stderr=DEVNULL, pass_fds=(theirs.fileno(), *fds), cwd="/")
        return receive_descriptors(ours)


def receive_descriptors(channel: socket.socket) -> tuple[str, list[int]]:
    text, descriptors, _, _ = socket.recv_fds(channel, 4096, _MAX_DESCRIPTORS)
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return text.decode().strip(), descriptors
