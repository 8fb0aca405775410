"""seccomp: the kernel refuses this thread some system calls, or has another thread decide."""

from __future__ import annotations

import ctypes
import errno
import os
import struct
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from typing import NamedTuple

from . import libc

# For each machine: which of a call's two numbers applies, and its AUDIT_ARCH value.
_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x45, 0x06
_NUMBER_AT, _MACHINE_AT, _ARGUMENTS_AT = 0, 4, 16
# x32 has a second number for each call, from here up.
_X32 = 0x40000000
_PR_SET_SECCOMP, _FILTER_MODE = 22, 2
_SECCOMP, _SET_FILTER = "seccomp=317/277", 1
# Without the first, an old kernel would slow the command down to guard against speculation.
_ALLOW_SPECULATION, _NEW_LISTENER, _ONLY_KILL_INTERRUPTS = 4, 8, 32

ALLOW, REFUSE, UNKNOWN = 0x7FFF0000, 0x00050000 | errno.EPERM, 0x00050000 | errno.ENOSYS
# The call waits for the answer of whoever has the filter's listener.
NOTIFY = 0x7FC00000


class Only(NamedTuple):
    """Allows a call when one argument, under a mask, has one of a few values."""

    argument: int
    values: tuple[int, ...]
    mask: int = 0xFFFFFFFF


class NotifyIf(NamedTuple):
    """Notifies of a call when one argument has any of some bits, and else allows it."""

    argument: int
    bits: int


Rule = int | Only | NotifyIf

# Allow only stream pairs, since one end of a datagram pair could still send to any address.
STREAM_PAIRS = Only(1, (1,), 0xF)


def available() -> bool:
    return sys.platform == "linux" and os.uname().machine in _MACHINES and sys.maxsize > 2**32


def restrict(calls: Mapping[str, Rule], otherwise: int) -> None:
    """Restrict this thread and all that it starts, permanently.

    A call is written `open=2/-`: its name, then its numbers on x86_64 and on aarch64.
    """
    with _in_memory(_program(calls, otherwise, foreign=REFUSE)) as program:
        libc.call("prctl", _PR_SET_SECCOMP, _FILTER_MODE, program, 0, 0)


def listen(calls: Mapping[str, Rule]) -> int:
    """As `restrict`, but other calls are allowed. Returns the descriptor that is notified."""
    install = partial(libc.call, "syscall", number_of(_SECCOMP), _SET_FILTER)
    flags = _NEW_LISTENER | _ALLOW_SPECULATION
    with _in_memory(_program(calls, ALLOW, foreign=ALLOW)) as program:
        try:
            return install(flags | _ONLY_KILL_INTERRUPTS, program)
        except OSError:  # That flag came with Linux 5.19.
            return install(flags, program)


@cache
def number_of(call: str) -> int | None:
    """None if this machine has no such call."""
    column, _ = _MACHINES[os.uname().machine]
    number = call.partition("=")[2].split("/")[column]
    return None if number == "-" else int(number)


@contextmanager
def _in_memory(steps: list[bytes]) -> Iterator[bytes]:
    """The kernel's description of a program. It points at memory that lasts for the block."""
    buffer = ctypes.create_string_buffer(b"".join(steps))
    yield struct.pack("HP", len(steps), ctypes.addressof(buffer))


def _program(calls: Mapping[str, Rule], otherwise: int, *, foreign: int) -> list[bytes]:
    """`foreign` is for the calls of a 32-bit program, which have other numbers."""
    _, machine = _MACHINES[os.uname().machine]
    refuse, if_foreign = _step(_RETURN, REFUSE), _step(_RETURN, foreign)
    steps = [_step(_LOAD, _MACHINE_AT), _step(_IF_EQUAL, machine, 1), if_foreign]
    steps += [_step(_LOAD, _NUMBER_AT), _step(_IF_AT_LEAST, _X32, 0, 1), if_foreign]
    for call, rule in calls.items():
        if (number := number_of(call)) is None:
            continue
        if isinstance(rule, Only):
            verdict = [_step(_LOAD, _ARGUMENTS_AT + 8 * rule.argument), _step(_AND, rule.mask)]
            verdict += [
                _step(_IF_EQUAL, value, len(rule.values) - at)
                for at, value in enumerate(rule.values)
            ]
            verdict += [refuse, _step(_RETURN, ALLOW)]
        elif isinstance(rule, NotifyIf):
            verdict = [_step(_LOAD, _ARGUMENTS_AT + 8 * rule.argument)]
            verdict += [_step(_IF_ANY_BIT, rule.bits, 0, 1), _step(_RETURN, NOTIFY)]
            verdict += [_step(_RETURN, ALLOW)]
        else:
            verdict = [_step(_RETURN, rule)]
        steps += [_step(_IF_EQUAL, number, 0, len(verdict)), *verdict]
    return [*steps, _step(_RETURN, otherwise)]


def _step(code: int, value: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, skip_if_true, skip_if_false, value)
