"""Confinement by Landlock and seccomp, for a Linux on which bubblewrap can't be had."""

from __future__ import annotations

import os
import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from subprocess import Popen

from chi.core import paths
from chi.workspace.kernel import landlock, libc, seccomp
from chi.workspace.kernel.support import has_landlock
from chi.workspace.process import Command, Spawn
from chi.workspace.sandbox import loopback
from chi.workspace.sandbox.bounds import HIDE, READ, WRITE, Bounds

NAME = "landlock"
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/ptmx", "/dev/shm")
_READ = landlock.READ | landlock.RUN
_WRITE = landlock.WRITE | landlock.RUN | landlock.LINKS_AND_PIPES
_NETLINK = 16
# io_uring opens sockets without `socket`.
_REFUSED = "io_uring_setup=425/425 keyctl=250/219 add_key=248/217 request_key=249/218"


def obstacle(bounds: Bounds) -> str | None:
    if not has_landlock():
        return "Landlock needs Linux 6.2 or later, with it switched on"
    if bounds.around(os.path.realpath(paths.state_dir())) == WRITE:
        return "Landlock can't hide chi's state inside a writable folder"
    return None


def lacks(bounds: Bounds) -> list[str]:
    inner = {access for path, access in bounds.places.items() if bounds.around(path) == WRITE}
    gaps = {
        "git's hooks and config can be changed": READ in inner,
        "what is hidden inside a writable folder can be read": HIDE in inner,
        "modes and times of files outside can be changed": True,
        "names in hidden folders show": True,
        "other processes can be signalled": not landlock.holds_signals(),
        "Unix sockets don't work": True,
        "loopback doesn't work": not (
            bounds.network or loopback.entrance(bounds.program("nsenter"))
        ),
    }
    return [gap for gap, applies in gaps.items() if applies]


def start(bounds: Bounds, command: Command, spawn: Spawn) -> Popen[bytes]:
    entrance = None if bounds.network else loopback.entrance(bounds.program("nsenter"))
    words, descriptors = entrance or ((), ())
    families = (socket.AF_INET, socket.AF_INET6, _NETLINK) if bounds.network or entrance else ()
    calls: dict[str, int | seccomp.Only] = {
        **dict.fromkeys(_REFUSED.split(), seccomp.REFUSE),
        "socket=41/198": seccomp.Only(0, families),
        "socketpair=53/199": seccomp.Only(1, (socket.SOCK_STREAM, socket.SOCK_SEQPACKET), 0xF),
    }

    def confine_and_spawn() -> Popen[bytes]:
        libc.drop_privileges()
        landlock.restrict(_grants(bounds))
        seccomp.restrict(calls, seccomp.ALLOW)
        return spawn([*words, *command.words], command.env, descriptors)

    # Both bind only the calling thread and its children, so no program has to start in between.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(confine_and_spawn).result()


def _grants(bounds: Bounds) -> dict[str, int]:
    hidden = [path for path, access in bounds.places.items() if access == HIDE]
    above = {str(folder) for path in hidden for folder in Path(path).parents}
    roots = ["/", *(path for path, access in bounds.places.items() if access == READ)]
    grants = {"/": landlock.LIST}
    grants |= {path: _READ for root in roots for path in _beside(root, hidden, above)}
    writable = (path for path, access in bounds.places.items() if access == WRITE)
    return grants | dict.fromkeys([*_DEVICES, *writable], _WRITE)


def _beside(path: str, hidden: list[str], above: set[str]) -> Iterator[str]:
    """Landlock only grants. So to hide a place is to grant all that lies beside the way to it."""
    if path in above:
        with suppress(OSError), os.scandir(path) as entries:
            for entry in entries:
                if not entry.is_symlink():
                    yield from _beside(entry.path, hidden, above)
    elif path not in hidden:
        yield path
