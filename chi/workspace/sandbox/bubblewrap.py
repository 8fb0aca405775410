"""Confinement by bubblewrap: the command gets its own view of files, processes and the network."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from subprocess import DEVNULL, SubprocessError, run

from chi.core.text import one_line
from chi.workspace.kernel import file_calls
from chi.workspace.process import CommandSpec, Launch
from chi.workspace.sandbox.bounds import GPU_DEVICES, HIDE, WRITE, Bounds
from chi.workspace.sandbox.bubblewrap_start import BubblewrapStart, Mount
from chi.workspace.sandbox.namespaces import Namespaces
from chi.workspace.sandbox.supervisor import Supervisor

NAME = "bubblewrap"
# No --new-session: a command has no terminal as it is, and is stopped by its session.
_ALWAYS = (
    *("--unshare-user-try", "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL"),
    *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
)
# /run is where daemons listen. These parts of it are only files.
_KEPT_IN_RUN = ("current-system", "booted-system", "opengl-driver", "media")
_KERNEL_SETTINGS = "/proc/sys"
_APPARMOR_SWITCH = "kernel.apparmor_restrict_unprivileged_userns"


def obstacle(bounds: Bounds) -> str | None:
    if not (program := bounds.program("bwrap")):
        return "bubblewrap is not installed (`apt install bubblewrap`)"
    if problem := _trial_without_namespaces(program):
        return _apparmor_restriction() or problem
    return None


def _apparmor_restriction() -> str | None:
    """A message if AppArmor forbids user namespaces, as Ubuntu does from 24.04 on."""
    with suppress(OSError):
        if Path(_KERNEL_SETTINGS, *_APPARMOR_SWITCH.split(".")).read_text().strip() == "1":
            return (
                "AppArmor forbids the user namespaces that bubblewrap needs "
                f"(`sudo sysctl {_APPARMOR_SWITCH}=0` allows them)"
            )
    return None


@cache
def _trial_without_namespaces(program: str) -> str | None:
    return _trial([program, *_ALWAYS, "--unshare-net"])


def _trial(words: list[str], descriptors: Sequence[int] = ()) -> str | None:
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


def works_in(bounds: Bounds, shared: Namespaces) -> bool:
    program = bounds.program("bwrap") or "/usr/bin/bwrap"
    words, descriptors = shared.entry_command(network=True)
    return not _trial([*words, program, *_ALWAYS], descriptors)


def lacks(bounds: Bounds, *, shares_network: bool) -> list[str]:
    if bounds.network or shares_network:
        return []
    why = _apparmor_restriction() or "that needs `nsenter` and user namespaces"
    return [f"a task's server can't be reached: {why}"]


def launch(bounds: Bounds, command: CommandSpec, shared: Namespaces | None) -> Launch:
    program = bounds.program("bwrap") or "/usr/bin/bwrap"
    words = [program, *_ALWAYS, "--chdir", os.path.realpath(command.cwd)]
    nsenter_words, descriptors = (
        shared.entry_command(network=not bounds.network) if shared else ((), ())
    )
    if not (shared or bounds.network):
        words.append("--unshare-net")
    wrapper = BubblewrapStart([*nsenter_words, *words], list(_mounts(bounds))).start
    return Launch(command.words, command.env, descriptors, wrapper=wrapper)


def supervisor(bounds: Bounds) -> Supervisor | None:
    """Under watch, a bubblewrap that is installed setuid would lose the rights that it needs."""
    is_setuid = os.stat(bounds.program("bwrap") or "/usr/bin/bwrap").st_mode & stat.S_ISUID
    return Supervisor(bounds, enforces=False) if file_calls.available() and not is_setuid else None


def _mounts(bounds: Bounds) -> Iterator[Mount]:
    for name in os.listdir("/dev"):
        if name.startswith(GPU_DEVICES):
            yield ("--dev-bind-try", f"/dev/{name}", f"/dev/{name}")
    emptied = ["/run"] if os.path.isdir("/run") else []
    if emptied:
        yield ("--tmpfs", "/run")
        for path in (*(f"/run/{name}" for name in _KEPT_IN_RUN), _resolver()):
            if path.startswith("/run/") and os.path.exists(path):
                yield ("--ro-bind", path, path)
    for path, access in _places_with_parents(bounds):
        if access != HIDE:
            yield ("--bind" if access == WRITE else "--ro-bind", path, path)
        elif os.path.isdir(path):
            emptied.append(path)
            yield ("--tmpfs", path)
        else:
            yield ("--ro-bind", os.devnull, path)
    for path in _other_programs_sockets(bounds):
        yield ("--ro-bind", os.devnull, path)
    for path in emptied:
        yield ("--remount-ro", path)


def _resolver() -> str:
    return os.path.realpath("/etc/resolv.conf")


def _places_with_parents(bounds: Bounds) -> list[tuple[str, str]]:
    """A folder above a protected place is a mount too, or it could be swapped for a copy."""
    pins = {}
    for path, access in bounds.places.items():
        while access != WRITE and bounds.around(path) == WRITE and path != "/":
            pins[path := os.path.dirname(path)] = WRITE
            if path in bounds.places:
                break
    return bounds._replace(places=pins | bounds.places).outermost_first()


def _other_programs_sockets(bounds: Bounds) -> Iterator[str]:
    """Other programs' Unix sockets, such as tmux's. A read-only mount doesn't keep one closed."""
    with suppress(OSError), open("/proc/net/unix", errors="surrogateescape") as table:
        names = {row.rstrip("\n").split(None, 7)[-1] for row in table if " /" in row}
        for path in {os.path.realpath(name) for name in names if not name.startswith("/proc/")}:
            if not path.startswith(("/run/", "/dev/")) and bounds.access(path) not in (HIDE, WRITE):
                with suppress(OSError):
                    if stat.S_ISSOCK(os.stat(path).st_mode):
                        yield path
