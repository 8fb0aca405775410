"""Confinement by bubblewrap: the command gets its own view of files, processes and the network."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from subprocess import DEVNULL, Popen, SubprocessError, run

from chi.core.text import one_line
from chi.workspace.process import Command, Spawn
from chi.workspace.sandbox import loopback
from chi.workspace.sandbox.bounds import HIDE, WRITE, Bounds

NAME = "bubblewrap"
# No --new-session: a command has no terminal as it is, and is stopped by its session.
_ALWAYS = (
    *("--unshare-user-try", "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL"),
    *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
)
# /run is where daemons listen. These parts of it are only files.
_KEPT_IN_RUN = ("current-system", "booted-system", "opengl-driver", "media")


def obstacle(bounds: Bounds) -> str | None:
    program = bounds.program("bwrap")
    return _trial(program, ()) if program else "bubblewrap is not installed"


@cache
def _trial(
    program: str, entrance: tuple[str, ...], descriptors: tuple[int, ...] = ()
) -> str | None:
    words = [*entrance, program, *_ALWAYS, *([] if entrance else ["--unshare-net"])]
    try:
        done = run(
            [*words, "/bin/sh", "-c", ""],
            stdin=DEVNULL,
            capture_output=True,
            pass_fds=descriptors,
            cwd="/",
            timeout=30,
        )
    except (OSError, SubprocessError) as error:
        return f"bubblewrap does not start ({error})"
    said = one_line(os.fsdecode(done.stderr), 200)
    return f"bubblewrap does not work here ({said})" if done.returncode else None


def _entrance(bounds: Bounds) -> loopback.Entrance | None:
    found, program = loopback.entrance(bounds.program("nsenter")), bounds.program("bwrap")
    return found if found and program and not _trial(program, *found) else None


def lacks(bounds: Bounds) -> list[str]:
    if bounds.network or _entrance(bounds):
        return []
    return ["a command can't reach a task's server"]


def start(bounds: Bounds, command: Command, spawn: Spawn) -> Popen[bytes]:
    program = bounds.program("bwrap") or "/usr/bin/bwrap"
    words = [program, *_ALWAYS, *_mounts(bounds), "--chdir", os.path.realpath(command.cwd)]
    descriptors: tuple[int, ...] = ()
    if not bounds.network and (entrance := _entrance(bounds)):
        words, descriptors = [*entrance.words, *words], entrance.descriptors
    elif not bounds.network:
        words.append("--unshare-net")
    return spawn([*words, "--", *command.words], command.env, descriptors)


def _mounts(bounds: Bounds) -> Iterator[str]:
    emptied = ["/run"] * os.path.isdir("/run")
    if emptied:
        yield from ("--tmpfs", "/run")
        for path in (*(f"/run/{name}" for name in _KEPT_IN_RUN), _resolver()):
            if path.startswith("/run/") and os.path.exists(path):
                yield from ("--ro-bind", path, path)
    for path, access in _with_pins(bounds):
        if access != HIDE:
            yield from ("--bind" if access == WRITE else "--ro-bind", path, path)
        elif os.path.isdir(path):
            emptied.append(path)
            yield from ("--tmpfs", path)
        else:
            yield from ("--ro-bind", os.devnull, path)
    for path in _listening(bounds):
        yield from ("--ro-bind", os.devnull, path)
    for path in emptied:
        yield from ("--remount-ro", path)


def _resolver() -> str:
    return os.path.realpath("/etc/resolv.conf")


def _with_pins(bounds: Bounds) -> list[tuple[str, str]]:
    """A folder above a protected place is a mount too, or it could be swapped for a copy."""
    pins = {}
    for path, access in bounds.places.items():
        while access != WRITE and bounds.around(path) == WRITE and path != "/":
            pins[path := os.path.dirname(path)] = WRITE
            if path in bounds.places:
                break
    return bounds._replace(places=pins | bounds.places).outermost_first()


def _listening(bounds: Bounds) -> Iterator[str]:
    """Other programs' Unix sockets, such as tmux's. A read-only mount doesn't keep one closed."""
    with suppress(OSError), open("/proc/net/unix", errors="surrogateescape") as table:
        names = {row.rstrip("\n").split(None, 7)[-1] for row in table if " /" in row}
        for path in {os.path.realpath(name) for name in names if not name.startswith("/proc/")}:
            if not path.startswith(("/run/", "/dev/")) and bounds.access(path) not in (HIDE, WRITE):
                with suppress(OSError):
                    if stat.S_ISSOCK(os.stat(path).st_mode):
                        yield path
