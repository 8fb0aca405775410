"""Landlock: the kernel lets this thread open only the files that it is granted."""

from __future__ import annotations

import os
import stat
import struct
import sys
from collections.abc import Mapping

from . import libc

# Earlier versions can't stop a process from truncating a file that it may read.
_OLDEST_ABI, _ABI_WITH_SCOPES = 3, 6
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_QUERY_VERSION = _PATH_BENEATH = 1
_SCOPE_SIGNALS = 2

RUN, _WRITE_FILE, _READ_FILE, LIST = 1 << 0, 1 << 1, 1 << 2, 1 << 3
_REMOVE_DIR, _REMOVE_FILE, _MAKE_DIR, _MAKE_FILE = 1 << 4, 1 << 5, 1 << 7, 1 << 8
_MAKE_FIFO, _MAKE_LINK, _MOVE, _TRUNCATE = 1 << 10, 1 << 12, 1 << 13, 1 << 14
_EVERY_RIGHT = (1 << 15) - 1
_FILE_RIGHTS = RUN | _READ_FILE | _WRITE_FILE | _TRUNCATE
READ = _READ_FILE | LIST
WRITE = READ | _WRITE_FILE | _TRUNCATE | _REMOVE_DIR | _REMOVE_FILE | _MAKE_DIR | _MAKE_FILE | _MOVE
LINKS_AND_PIPES = _MAKE_LINK | _MAKE_FIFO


def _version() -> int:
    try:
        return libc.call("syscall", _CREATE_RULESET, None, 0, _QUERY_VERSION)
    except OSError:
        return 0


def available() -> bool:
    return sys.platform == "linux" and _version() >= _OLDEST_ABI


def holds_signals() -> bool:
    """Whether `restrict` also blocks signals to processes outside the sandbox."""
    return _version() >= _ABI_WITH_SCOPES


def restrict(grants: Mapping[str, int]) -> None:
    """Restrict this thread and all that it starts, permanently. A missing path gets no rights."""
    handled = struct.pack("=QQQ", _EVERY_RIGHT, 0, _SCOPE_SIGNALS if holds_signals() else 0)
    ruleset = libc.call("syscall", _CREATE_RULESET, handled, len(handled), 0)
    try:
        for path, rights in grants.items():
            _grant(ruleset, path, rights)
        libc.call("syscall", _RESTRICT_SELF, ruleset, 0)
    finally:
        os.close(ruleset)


def _grant(ruleset: int, path: str, rights: int) -> None:
    try:
        descriptor = os.open(path, os.O_PATH)
    except OSError:
        return
    try:
        if not stat.S_ISDIR(os.fstat(descriptor).st_mode):
            rights &= _FILE_RIGHTS
        rule = struct.pack("=Qi", rights, descriptor)
        libc.call("syscall", _ADD_RULE, ruleset, _PATH_BENEATH, rule, 0)
    finally:
        os.close(descriptor)
