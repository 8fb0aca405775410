"""Being told of each system call by which a process is about to change a file.

This is seccomp's user notification: the process waits until the call has been allowed or refused.
"""

from __future__ import annotations

import errno
import fcntl
import os
import re
import select
import stat
import struct
import threading
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum, auto
from functools import cache
from typing import NamedTuple

from . import libc, seccomp


class Effect(Enum):
    """What a call does to one path."""

    READ = auto()
    # It opens the file for writing, which may create it.
    WRITE = auto()
    # It makes a folder, a link or a pipe.
    CREATE = auto()
    REMOVE = auto()
    MOVE_FROM = auto()
    MOVE_TO = auto()
    # It changes the mode, owner, times, attributes, size or number of links.
    ADJUST = auto()


class Access(NamedTuple):
    effect: Effect
    # Absolute and real.
    path: str
    # What is there before the call.
    status: os.stat_result | None


class _Operand(NamedTuple):
    """A path that a call takes. The numbers are positions among the call's arguments."""

    # None for a call that opens, whose flags decide.
    effect: Effect | None
    # The descriptor that the name is relative to; without a name, the file itself.
    folder: int | None
    name: int | None
    follows_link: bool = False
    flags: int | None = None


_OPENAT2, _SET_TIMES = "openat2=437/437", "utimensat=280/88"
_OPENS = {
    "open=2/-": _Operand(None, None, 0, flags=1),
    "openat=257/56": _Operand(None, 0, 1, flags=2),
}
_ADJUSTS_FILE = [_Operand(Effect.ADJUST, None, 0, follows_link=True)]
_ADJUSTS_LINK = [_Operand(Effect.ADJUST, None, 0)]
_ADJUSTS_OPEN_FILE = [_Operand(Effect.ADJUST, 0, None)]
# Each call is written as `seccomp.restrict` takes it.
_CHANGES = {
    _OPENAT2: [_Operand(None, 0, 1, flags=2)],
    "creat=85/-": [_Operand(Effect.WRITE, None, 0, follows_link=True)],
    "truncate=76/45": _ADJUSTS_FILE,
    "mkdir=83/-": [_Operand(Effect.CREATE, None, 0)],
    "mkdirat=258/34": [_Operand(Effect.CREATE, 0, 1)],
    "mknod=133/-": [_Operand(Effect.CREATE, None, 0)],
    "mknodat=259/33": [_Operand(Effect.CREATE, 0, 1)],
    "symlink=88/-": [_Operand(Effect.CREATE, None, 1)],
    "symlinkat=266/36": [_Operand(Effect.CREATE, 1, 2)],
    "link=86/-": [*_ADJUSTS_LINK, _Operand(Effect.CREATE, None, 1)],
    "linkat=265/37": [_Operand(Effect.ADJUST, 0, 1, flags=4), _Operand(Effect.CREATE, 2, 3)],
    "rmdir=84/-": [_Operand(Effect.REMOVE, None, 0)],
    "unlink=87/-": [_Operand(Effect.REMOVE, None, 0)],
    "unlinkat=263/35": [_Operand(Effect.REMOVE, 0, 1)],
    "rename=82/-": [_Operand(Effect.MOVE_FROM, None, 0), _Operand(Effect.MOVE_TO, None, 1)],
    "renameat=264/38": [_Operand(Effect.MOVE_FROM, 0, 1), _Operand(Effect.MOVE_TO, 2, 3)],
    "renameat2=316/276": [
        _Operand(Effect.MOVE_FROM, 0, 1),
        _Operand(Effect.MOVE_TO, 2, 3, flags=4),
    ],
    "chmod=90/-": _ADJUSTS_FILE,
    "fchmod=91/52": _ADJUSTS_OPEN_FILE,
    "fchmodat=268/53": [_Operand(Effect.ADJUST, 0, 1, follows_link=True)],
    "fchmodat2=452/452": [_Operand(Effect.ADJUST, 0, 1, follows_link=True, flags=3)],
    _SET_TIMES: [_Operand(Effect.ADJUST, 0, 1, follows_link=True, flags=3)],
}
# These change a file's owner, times or attributes, which no checkpoint holds.
_OTHER_METADATA = {
    "chown=92/-": _ADJUSTS_FILE,
    "lchown=94/-": _ADJUSTS_LINK,
    "fchown=93/55": _ADJUSTS_OPEN_FILE,
    "fchownat=260/54": [_Operand(Effect.ADJUST, 0, 1, follows_link=True, flags=4)],
    "utime=132/-": _ADJUSTS_FILE,
    "utimes=235/-": _ADJUSTS_FILE,
    "futimesat=261/-": [_Operand(Effect.ADJUST, 0, 1, follows_link=True)],
    "setxattr=188/5": _ADJUSTS_FILE,
    "lsetxattr=189/6": _ADJUSTS_LINK,
    "fsetxattr=190/7": _ADJUSTS_OPEN_FILE,
    "setxattrat=463/463": [_Operand(Effect.ADJUST, 0, 1, follows_link=True, flags=2)],
    "removexattr=197/14": _ADJUSTS_FILE,
    "lremovexattr=198/15": _ADJUSTS_LINK,
    "fremovexattr=199/16": _ADJUSTS_OPEN_FILE,
    "removexattrat=466/466": [_Operand(Effect.ADJUST, 0, 1, follows_link=True, flags=2)],
}

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _AT_SYMLINK_FOLLOW = -100, 0x100, 0x400
_RENAME_NOREPLACE = 1
_MAX_PATH_LENGTH = 4096
_RECEIVE, _SEND, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082104
_CONTINUE = _WAKE_ON_SAME_CPU = 1
# A call's id, the thread's id, flags, the call's number, the machine, its address, its arguments.
_NOTICE = struct.Struct("=QIIiIQ6Q")
_ANSWER = struct.Struct("=QqiI")
# From here on, a listener learns when its last process has ended.
_OLDEST_KERNEL = (5, 8)
_PROCESS_OWN = re.compile(r"^(?:/proc/(?:self|thread-self)(?=/)|/dev(?=/fd/))")
_STREAMS = {"/dev/stdin": "/dev/fd/0", "/dev/stdout": "/dev/fd/1", "/dev/stderr": "/dev/fd/2"}


@cache
def available() -> bool:
    """It isn't where a container or WSL listens already, or where Yama closes processes' memory."""
    if not seccomp.available():
        return False
    if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < _OLDEST_KERNEL:
        return False
    with suppress(OSError), open("/proc/sys/kernel/yama/ptrace_scope") as scope:
        if int(scope.read()) > 1:
            return False
    listeners = []

    def try_to_listen() -> None:
        with suppress(OSError):
            libc.forbid_new_privileges()
            listeners.append(seccomp.listen({}))

    # A filter stays with its thread for good.
    trial = threading.Thread(target=try_to_listen)
    trial.start()
    trial.join()
    for listener in listeners:
        os.close(listener)
    return bool(listeners)


def listen(*, strict: bool, reads: bool) -> int:
    """From now on, this thread and all that it starts wait for whoever reads the descriptor.

    They do so for each change; with `strict` also for other metadata and for listing a folder; and
    with `reads` for every file that they open.
    """
    watched = {**_CHANGES, **_OTHER_METADATA} if strict else _CHANGES
    calls: dict[str, seccomp.Rule] = dict.fromkeys([*watched, *_OPENS], seccomp.NOTIFY)
    if not reads:
        bits = _WRITING | os.O_DIRECTORY if strict else _WRITING
        calls |= {call: seccomp.NotifyIf(at.flags or 0, bits) for call, at in _OPENS.items()}
    if not strict:
        # A filter can't see its flags, few programs write with it, and bubblewrap calls it often.
        del calls[_OPENAT2]
        # Only with a name, as git does to its objects. An unpacker sets those of each open file.
        calls[_SET_TIMES] = seccomp.NotifyIf(1, 0xFFFFFFFF)
    libc.forbid_new_privileges()
    listener = seccomp.listen(calls)
    with suppress(OSError):  # Linux 6.6 has it. It saves most of the time of a round trip.
        fcntl.ioctl(listener, _SET_FLAGS, _WAKE_ON_SAME_CPU)
    return listener


@cache
def _operands_by_number() -> dict[int | None, list[_Operand]]:
    calls = {**_CHANGES, **_OTHER_METADATA, **{call: [at] for call, at in _OPENS.items()}}
    return {seccomp.number_of(call): operands for call, operands in calls.items()}


def waiting_calls(listener: int) -> Iterator[FileCall]:
    """Until the last process that the listener hears has ended. Each must get an answer."""
    poll = select.poll()
    poll.register(listener, select.POLLIN)
    while poll.poll()[0][1] & select.POLLIN:
        notice = bytearray(_NOTICE.size)
        try:
            fcntl.ioctl(listener, _RECEIVE, notice)
        except (FileNotFoundError, InterruptedError):
            continue  # A signal has ended the call.
        yield FileCall(listener, notice)


class FileCall:
    def __init__(self, listener: int, notice: bytearray) -> None:
        self._listener = listener
        self._id, self.thread, _, self._number, _, _, *self._arguments = _NOTICE.unpack(notice)

    def allow(self) -> None:
        self._answer(0, _CONTINUE)

    def refuse(self) -> None:
        self._answer(-errno.EACCES, 0)

    def _answer(self, error: int, flags: int) -> None:
        with suppress(FileNotFoundError):  # The process has been killed meanwhile.
            fcntl.ioctl(self._listener, _SEND, _ANSWER.pack(self._id, 0, error, flags))

    def program(self) -> str:
        with suppress(OSError), open(f"/proc/{self.thread}/comm", errors="replace") as name:
            return name.read().strip()
        return ""

    def accesses(self) -> list[Access]:
        """Empty for a call that will fail by itself, such as removing what isn't there.

        Raises `OSError` if the process can't be looked into.
        """
        accesses = []
        for operand in _operands_by_number()[self._number]:
            if access := self._access(operand):
                accesses.append(access)
            elif operand.effect is not Effect.ADJUST:  # A file with no name can still be linked.
                return []
        return accesses

    def _access(self, operand: _Operand) -> Access | None:
        flags = 0 if operand.flags is None else self._arguments[operand.flags]
        if effect := operand.effect:
            may_create = effect in (Effect.WRITE, Effect.CREATE, Effect.MOVE_TO)
            spares_target = effect is Effect.MOVE_TO and bool(flags & _RENAME_NOREPLACE)
            must_create = effect is Effect.CREATE or spares_target
            follows = operand.follows_link and not flags & _AT_SYMLINK_NOFOLLOW
            follows = follows or bool(flags & _AT_SYMLINK_FOLLOW)
        else:
            if self._number == seccomp.number_of(_OPENAT2):
                flags = int.from_bytes(self._memory(flags, 8), "little")
            # Neither reaches the content of anything that has a name.
            if flags & os.O_PATH or flags & os.O_TMPFILE == os.O_TMPFILE:
                return None
            effect = Effect.WRITE if flags & _WRITING else Effect.READ
            may_create = bool(flags & os.O_CREAT)
            must_create = may_create and bool(flags & os.O_EXCL)
            follows = not (must_create or flags & os.O_NOFOLLOW)
        if (path := self._path(operand)) is None:
            return None
        status = _status(path)
        if follows and status and stat.S_ISLNK(status.st_mode):
            path = os.path.realpath(path)
            status = _status(path)
        will_fail = must_create if status else not may_create
        return None if will_fail else Access(effect, path, status)

    def _path(self, operand: _Operand) -> str | None:
        """With its folder's links resolved; None if there is no such folder."""
        name = ""
        if operand.name is not None and (address := self._arguments[operand.name]):
            name = os.fsdecode(self._memory(address, _MAX_PATH_LENGTH).partition(b"\0")[0])
        if name.startswith(("/proc/", "/dev/")):
            # Here, these names would lead to chi's own files.
            name = _PROCESS_OWN.sub(f"/proc/{self.thread}", _STREAMS.get(name, name))
        try:
            if not name.startswith("/"):
                start = self._start(operand.folder)
                if not start.startswith("/"):
                    return None  # A pipe or a socket.
                if "/" not in name and name not in (".", ".."):
                    return f"{start.rstrip('/')}/{name}" if name else start
                name = f"{start}/{name}"
            folder, _, last = name.rstrip("/").rpartition("/")
            if last in ("", ".", ".."):
                return _real_folder(name)
            return f"{_real_folder(folder or '/').rstrip('/')}/{last}"
        except (FileNotFoundError, NotADirectoryError):
            return None

    def _start(self, argument: int | None) -> str:
        """The folder that a relative name starts from."""
        descriptor = _AT_FDCWD
        if argument is not None:
            (descriptor,) = struct.unpack("<i4x", self._arguments[argument].to_bytes(8, "little"))
        place = "cwd" if descriptor == _AT_FDCWD else f"fd/{descriptor}"
        return os.readlink(f"/proc/{self.thread}/{place}")

    def _memory(self, address: int, most: int) -> bytes:
        memory = os.open(f"/proc/{self.thread}/mem", os.O_RDONLY)
        try:
            return os.pread(memory, most, address & (1 << 56) - 1)  # ARM may tag the top byte.
        finally:
            os.close(memory)


def _real_folder(path: str) -> str:
    """As `os.path.realpath`, in a fraction of its time."""
    folder = os.open(path, os.O_PATH | os.O_DIRECTORY)
    try:
        return os.readlink(f"/proc/self/fd/{folder}")
    finally:
        os.close(folder)


def _status(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError:
        return None
