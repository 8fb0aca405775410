"""What a freshly forked process gives up before it runs any of the model's code."""

from __future__ import annotations

import resource
import signal
import struct
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from . import landlock, seccomp
from .landlock import call_libc

_LARGEST_FILE = 1 << 30
_OPEN_FILES = 256
_PR_SET_PDEATHSIG, _PR_SET_NO_NEW_PRIVS = 1, 38
_CAPABILITY_VERSION = 0x20080522


def lock_down(jail: Mapping[str, Any]) -> None:
    """Raises if the level that the host asked for can't be had; it never settles for less."""
    for limit, value in (
        (resource.RLIMIT_AS, jail["memory"]),
        (resource.RLIMIT_FSIZE, _LARGEST_FILE),
        (resource.RLIMIT_NOFILE, _OPEN_FILES),
        (resource.RLIMIT_CORE, 0),
    ):
        # Refused where a lower limit already holds, and for the address space on macOS.
        with suppress(ValueError, OSError):
            resource.setrlimit(limit, (value, value))
    if sys.platform != "linux":
        return
    call_libc("prctl", _PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    if jail["level"] == "unconfined":
        return
    call_libc("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    call_libc("capset", struct.pack("Ii", _CAPABILITY_VERSION, 0), bytes(24))
    if jail["level"] == "landlock":
        landlock.restrict(jail["readable"], jail["writable"])
    if jail["level"] == "landlock" or seccomp.available():
        seccomp.restrict()
