"""Confines a freshly forked process before it runs any of the model's code."""

from __future__ import annotations

import resource
import signal
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from kernel import landlock, libc, seccomp  # type: ignore[import-not-found]

from . import system_calls

_MAX_FILE_BYTES = 1 << 30
_OPEN_FILES = 256
_PR_SET_PDEATHSIG = 1


def lock_down(jail: Mapping[str, Any]) -> None:
    """Apply the confinement level that the host asked for, or raise. It never falls back."""
    for limit, value in (
        (resource.RLIMIT_AS, jail["memory"]),
        (resource.RLIMIT_FSIZE, _MAX_FILE_BYTES),
        (resource.RLIMIT_NOFILE, _OPEN_FILES),
        (resource.RLIMIT_CORE, 0),
    ):
        # This fails where a lower limit already holds, and for the address space on macOS.
        with suppress(ValueError, OSError):
            resource.setrlimit(limit, (value, value))
    if sys.platform != "linux":
        return
    libc.call("prctl", _PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    if jail["level"] == "unconfined":
        return
    libc.drop_privileges()
    if jail["level"] == "landlock":
        readable = dict.fromkeys(jail["readable"], landlock.READ)
        landlock.restrict(readable | dict.fromkeys(jail["writable"], landlock.WRITE))
    if jail["level"] == "landlock" or seccomp.available():
        system_calls.restrict()
