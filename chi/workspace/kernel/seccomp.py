"""seccomp: the kernel refuses this thread some system calls, for what Landlock leaves open."""

from __future__ import annotations

import ctypes
import errno
import os
import struct
import sys
from collections.abc import Mapping
from typing import NamedTuple

from . import libc

# Each machine's place in a call's numbers, and its AUDIT_ARCH value.
_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER_AT, _MACHINE_AT, _ARGUMENTS_AT = 0, 4, 16
# x32 has a second number for each call, from here up.
_X32 = 0x40000000
_PR_SET_SECCOMP, _FILTER_MODE = 22, 2

ALLOW, REFUSE, UNKNOWN = 0x7FFF0000, 0x00050000 | errno.EPERM, 0x00050000 | errno.ENOSYS


class Only(NamedTuple):
    """Allows a call when one argument, under a mask, has one of a few values."""

    argument: int
    values: tuple[int, ...]
    mask: int = 0xFFFFFFFF


# One end of a datagram pair could still send to any address.
STREAM_PAIRS = Only(1, (1,), 0xF)


def available() -> bool:
    return sys.platform == "linux" and os.uname().machine in _MACHINES and sys.maxsize > 2**32


def restrict(calls: Mapping[str, int | Only], otherwise: int) -> None:
    """For good, for this thread and all that it starts.

    A call is written `open=2/-`: its name, then its numbers on x86_64 and on aarch64.
    """
    code = b"".join(_program(calls, otherwise))
    buffer = ctypes.create_string_buffer(code)
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(buffer))
    libc.call("prctl", _PR_SET_SECCOMP, _FILTER_MODE, program, 0, 0)


def _program(calls: Mapping[str, int | Only], otherwise: int) -> list[bytes]:
    column, machine = _MACHINES[os.uname().machine]
    refuse = _step(_RETURN, REFUSE)
    steps = [_step(_LOAD, _MACHINE_AT), _step(_IF_EQUAL, machine, 1), refuse]
    steps += [_step(_LOAD, _NUMBER_AT), _step(_IF_AT_LEAST, _X32, 0, 1), refuse]
    for call, rule in calls.items():
        number = call.partition("=")[2].split("/")[column]
        if number == "-":
            continue
        if isinstance(rule, Only):
            verdict = [_step(_LOAD, _ARGUMENTS_AT + 8 * rule.argument), _step(_AND, rule.mask)]
            verdict += [
                _step(_IF_EQUAL, value, len(rule.values) - at)
                for at, value in enumerate(rule.values)
            ]
            verdict += [refuse, _step(_RETURN, ALLOW)]
        else:
            verdict = [_step(_RETURN, rule)]
        steps += [_step(_IF_EQUAL, int(number), 0, len(verdict)), *verdict]
    return [*steps, _step(_RETURN, otherwise)]


def _step(code: int, value: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, skip_if_true, skip_if_false, value)
