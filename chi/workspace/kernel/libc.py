"""System calls that Python has no function for."""

from __future__ import annotations

import ctypes
import os
import struct

_PR_SET_NO_NEW_PRIVS = 38
_CAPABILITY_VERSION = 0x20080522
_LIBC = ctypes.CDLL(None, use_errno=True)


def call(name: str, *arguments: int | bytes | None) -> int:
    function = getattr(_LIBC, name)
    result: int = function(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments))
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{name}: {os.strerror(code)}")
    return result


def forbid_new_privileges() -> None:
    """Drop privileges permanently, as Landlock and seccomp require. Children inherit that."""
    call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)


def drop_privileges() -> None:
    """As `forbid_new_privileges`, and root loses its capabilities."""
    forbid_new_privileges()
    call("capset", struct.pack("Ii", _CAPABILITY_VERSION, 0), bytes(24))
