"""Landlock: the kernel lets this process open only the files that it is granted."""

from __future__ import annotations

import ctypes
import os
import struct
import sys
from collections.abc import Iterable

# Earlier versions can't stop a process from truncating a file that it may read.
_OLDEST_ABI = 3
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_QUERY_VERSION = _PATH_BENEATH = 1

_WRITE_FILE, _READ_FILE, _READ_DIR = 1 << 1, 1 << 2, 1 << 3
_REMOVE_DIR, _REMOVE_FILE, _MAKE_DIR, _MAKE_FILE = 1 << 4, 1 << 5, 1 << 7, 1 << 8
_MOVE, _TRUNCATE = 1 << 13, 1 << 14
_EVERY_RIGHT = (1 << 15) - 1
_FILE_RIGHTS = _READ_FILE | _WRITE_FILE | _TRUNCATE
_READ = _READ_FILE | _READ_DIR
_WRITE = _READ | _FILE_RIGHTS | _REMOVE_DIR | _REMOVE_FILE | _MAKE_DIR | _MAKE_FILE | _MOVE


def call_libc(name: str, *arguments: int | bytes | None) -> int:
    function = getattr(ctypes.CDLL(None, use_errno=True), name)
    result: int = function(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments))
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{name}: {os.strerror(code)}")
    return result


def available() -> bool:
    if sys.platform != "linux":
        return False
    try:
        return call_libc("syscall", _CREATE_RULESET, None, 0, _QUERY_VERSION) >= _OLDEST_ABI
    except OSError:
        return False


def restrict(readable: Iterable[str], writable: Iterable[str]) -> None:
    """For good, for this thread and those that it starts. Needs `no_new_privs`."""
    handled = struct.pack("=Q", _EVERY_RIGHT)
    ruleset = call_libc("syscall", _CREATE_RULESET, handled, len(handled), 0)
    for paths, rights in ((readable, _READ), (writable, _WRITE)):
        for path in paths:
            descriptor = os.open(path, os.O_PATH)
            granted = rights if os.path.isdir(path) else rights & _FILE_RIGHTS
            rule = struct.pack("=Qi", granted, descriptor)
            call_libc("syscall", _ADD_RULE, ruleset, _PATH_BENEATH, rule, 0)
            os.close(descriptor)
    call_libc("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)
