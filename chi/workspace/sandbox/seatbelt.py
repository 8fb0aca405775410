"""Confinement by macOS's Seatbelt. It has never been run on a Mac."""

from __future__ import annotations

import os
from functools import cache
from subprocess import DEVNULL, Popen, run

from chi.workspace.process import Command, Spawn
from chi.workspace.sandbox.bounds import HIDE, READ, WRITE, Bounds

NAME = "seatbelt"
_PROGRAM = "/usr/bin/sandbox-exec"
# Of the rules that match, the last decides.
_START = """(version 1) (allow default) (deny file-write* network* appleevent-send lsopen signal)
(allow signal (target same-sandbox))
(deny mach-lookup (global-name "com.apple.SecurityServer"))
(allow file-write* (regex #"^/dev/(null|zero|ptmx|dtracehelper|fd/[0-9]+)$"))"""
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


def lacks(bounds: Bounds) -> list[str]:
    return ["it is untested", *["this machine's own ports can be reached"] * (not bounds.network)]


def words(bounds: Bounds) -> list[str]:
    """Paths go in as parameters, so that none can be read as part of the profile."""
    places = [*bounds.outermost_first(), *((str(path), READ) for path in bounds.absent)]
    rules = [
        _RULES[access].format(f'(subpath (param "P{at}"))') for at, (_, access) in enumerate(places)
    ]
    profile = "\n".join([_START, _NETWORK if bounds.network else _LOOPBACK, *rules])
    return [_PROGRAM, "-p", profile, *(f"-DP{at}={path}" for at, (path, _) in enumerate(places))]


def start(bounds: Bounds, command: Command, spawn: Spawn) -> Popen[bytes]:
    return spawn([*words(bounds), "--", *command.words], command.env, ())
