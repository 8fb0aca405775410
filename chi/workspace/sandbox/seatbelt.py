"""Confinement by macOS's Seatbelt. It has never been run on a Mac."""

from __future__ import annotations

import os
from functools import cache
from subprocess import DEVNULL, run

from chi.workspace.process import CommandSpec, Launch
from chi.workspace.sandbox.bounds import HIDE, READ, WRITE, Bounds
from chi.workspace.sandbox.namespaces import Namespaces

NAME = "seatbelt"
_PROGRAM = "/usr/bin/sandbox-exec"
# Of the rules that match, the last decides.
_START = """(version 1) (allow default) (deny file-write* network* appleevent-send lsopen signal)
(allow signal (target same-sandbox))
(allow file-write* (regex #"^/dev/(null|zero|ptmx|ttys[0-9]+|dtracehelper|fd/[0-9]+)$"))"""
_RULES = {
    WRITE: "(allow file-read* file-write* network-bind network-outbound {0})",
    READ: "(allow file-read* {0}) (deny file-write* {0})",
    HIDE: "(deny file-read-data file-write* network-bind network-outbound {0})",
}
_LOOPBACK = """(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))"""
_NETWORK = """(allow network-bind network-inbound (local ip)) (allow network-outbound (remote ip))
(allow network-outbound (literal "/private/var/run/mDNSResponder"))"""


def obstacle(bounds: Bounds) -> str | None:
    return None if _works() else "Seatbelt needs macOS, outside any other sandbox"


@cache
def _works() -> bool:
    trial = [_PROGRAM, "-p", _START, "/usr/bin/true"]
    return os.path.exists(_PROGRAM) and not run(trial, stderr=DEVNULL).returncode


def works_in(bounds: Bounds, shared: Namespaces) -> bool:
    return False


def lacks(bounds: Bounds, *, shares_network: bool) -> list[str]:
    return ["it is untested"]


def supervisor(bounds: Bounds) -> None:
    """macOS tells only privileged programs what another is doing."""


def words(bounds: Bounds) -> list[str]:
    """Paths go in as parameters, so that none can be read as part of the profile."""
    places = [*bounds.outermost_first(), *((str(path), READ) for path in bounds.absent)]
    # `mktemp -d` and Apple's tools use the user's own temp folder, whatever $TMPDIR says.
    if (users_temp := str(bounds.temp.parents[1])).startswith("/private/var/folders/"):
        places.insert(0, (users_temp, WRITE))
    rules = [
        _RULES[access].format(f'(subpath (param "P{at}"))') for at, (_, access) in enumerate(places)
    ]
    rules += [f'(deny network-outbound (remote ip "localhost:{at}"))' for at in bounds.closed_ports]
    profile = "\n".join([_START, _NETWORK if bounds.network else _LOOPBACK, *rules])
    return [_PROGRAM, "-p", profile, *(f"-DP{at}={path}" for at, (path, _) in enumerate(places))]


def launch(bounds: Bounds, command: CommandSpec, shared: Namespaces | None) -> Launch:
    return Launch([*words(bounds), "--", *command.words], command.env)
