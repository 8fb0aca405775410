"""Confinement by Landlock and seccomp, for a Linux on which bubblewrap can't be had."""

from __future__ import annotations

import os
import socket
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from subprocess import DEVNULL, run

from chi.core import paths
from chi.workspace.kernel import commands, file_calls, landlock
from chi.workspace.kernel.support import has_landlock
from chi.workspace.process import CommandSpec, Launch
from chi.workspace.sandbox.bounds import GPU_DEVICES, HIDE, READ, WRITE, Bounds
from chi.workspace.sandbox.namespaces import Namespaces
from chi.workspace.sandbox.supervisor import Supervisor

NAME = "landlock"
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/ptmx", "/dev/pts", "/dev/shm")
_READ = landlock.READ | landlock.RUN
_WRITE = landlock.WRITE | landlock.RUN | landlock.LINKS_AND_PIPES
_NETLINK = 16


def obstacle(bounds: Bounds) -> str | None:
    if not has_landlock():
        return "Landlock needs Linux 6.2 or later, with it switched on"
    if not file_calls.available():
        return "Landlock needs chi to watch a command's system calls, which this system forbids"
    if bounds.around(os.path.realpath(paths.state_dir())) == WRITE:
        return "Landlock can't hide chi's state inside a writable folder"
    return None


def works_in(bounds: Bounds, shared: Namespaces) -> bool:
    words, descriptors = shared.entry_command(network=True)
    trial = run([*words, "/bin/sh", "-c", ""], pass_fds=descriptors, stderr=DEVNULL, cwd="/")
    return trial.returncode == 0


def lacks(bounds: Bounds, *, shares_network: bool) -> list[str]:
    gaps = {
        "other processes can be signalled": not landlock.holds_signals(),
        "Unix sockets don't work": True,
        "no host can be reached, nor loopback": not (bounds.network or shares_network),
    }
    return [gap for gap, applies in gaps.items() if applies]


def launch(bounds: Bounds, command: CommandSpec, shared: Namespaces | None) -> Launch:
    joined = None if bounds.network else shared
    words, descriptors = joined.entry_command(network=True) if joined else ((), ())
    families = (socket.AF_INET, socket.AF_INET6, _NETLINK) if bounds.network or joined else ()
    restrict = partial(commands.restrict, _grants(bounds), families)
    return Launch([*words, *command.words], command.env, descriptors, restrict)


def supervisor(bounds: Bounds) -> Supervisor:
    return Supervisor(bounds, enforces=True)


def _grants(bounds: Bounds) -> dict[str, int]:
    hidden = [path for path, access in bounds.places.items() if access == HIDE]
    above = {str(folder) for path in hidden for folder in Path(path).parents}
    roots = ["/", *(path for path, access in bounds.places.items() if access == READ)]
    grants = {"/": landlock.LIST}
    grants |= {path: _READ for root in roots for path in _all_but_hidden(root, hidden, above)}
    writable = (path for path, access in bounds.places.items() if access == WRITE)
    gpus = (f"/dev/{name}" for name in os.listdir("/dev") if name.startswith(GPU_DEVICES))
    return grants | dict.fromkeys([*_DEVICES, *gpus, *writable], _WRITE)


def _all_but_hidden(path: str, hidden: list[str], above: set[str]) -> Iterator[str]:
    """Landlock only grants. So to hide a place is to grant all that lies beside the way to it."""
    if path in above:
        with suppress(OSError), os.scandir(path) as entries:
            for entry in entries:
                if not entry.is_symlink():
                    yield from _all_but_hidden(entry.path, hidden, above)
    elif path not in hidden:
        yield path
