"""An allow-list of system calls, for all that Landlock leaves open.

Without it, code could still send UDP, reach a worker's Unix socket, start and signal
processes, and change the mode or the times of any of the user's files.
"""

from __future__ import annotations

import ctypes
import errno
import os
import struct
import sys

from .landlock import call_libc

# Each machine's column in the table below, and its AUDIT_ARCH value.
_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
_CALLS = """
    read=0/63 write=1/64 readv=19/65 writev=20/66 pread64=17/67 pwrite64=18/68 lseek=8/62
    open=2/- openat=257/56 close=3/57 dup=32/23 dup2=33/- dup3=292/24 pipe2=293/59
    stat=4/- lstat=6/- fstat=5/80 newfstatat=262/79 statx=332/291 getdents64=217/61
    access=21/- faccessat=269/48 faccessat2=439/439 readlink=89/- readlinkat=267/78
    getcwd=79/17 chdir=80/49 fchdir=81/50 umask=95/166 mkdir=83/- mkdirat=258/34 rmdir=84/-
    unlink=87/- unlinkat=263/35 rename=82/- renameat=264/38 renameat2=316/276
    ftruncate=77/46 fsync=74/82 fdatasync=75/83 ioctl=16/29 fcntl=72/25
    mmap=9/222 mprotect=10/226 munmap=11/215 mremap=25/216 madvise=28/233 brk=12/214
    clone=56/220 clone3=435/435 futex=202/98 set_robust_list=273/99 rseq=334/293
    sched_yield=24/124 sched_getaffinity=204/123 exit=60/93 exit_group=231/94
    rt_sigaction=13/134 rt_sigprocmask=14/135 rt_sigreturn=15/139 sigaltstack=131/132
    restart_syscall=219/128 setitimer=38/103 kill=62/129 tgkill=234/131
    poll=7/- ppoll=271/73 select=23/- pselect6=270/72
    epoll_create1=291/20 epoll_ctl=233/21 epoll_wait=232/- epoll_pwait=281/22
    socketpair=53/199 sendto=44/206 recvfrom=45/207 getsockname=51/204
    nanosleep=35/101 clock_nanosleep=230/115 clock_gettime=228/113 clock_getres=229/114
    gettimeofday=96/169 getrusage=98/165 times=100/153 prlimit64=302/261
    getpid=39/172 gettid=186/178 getuid=102/174 geteuid=107/175 getgid=104/176 getegid=108/177
    uname=63/160 sysinfo=99/179 getrandom=318/278
"""
_LOAD, _AND, _IF_EQUAL, _RETURN = 0x20, 0x54, 0x15, 0x06
_ALLOW, _FAIL_WITH = 0x7FFF0000, 0x00050000
_NUMBER_AT, _MACHINE_AT, _ARGUMENTS_AT = 0, 4, 16
_ALL_BITS = 0xFFFFFFFF
_CLONE_THREAD, _FIONBIO, _FIOCLEX, _SOCK_STREAM = 0x10000, 0x5421, 0x5451, 1
_PR_SET_SECCOMP, _FILTER_MODE = 22, 2


def available() -> bool:
    return sys.platform == "linux" and os.uname().machine in _MACHINES and sys.maxsize > 2**32


def restrict() -> None:
    """For good, for this thread and those that it starts. Needs `no_new_privs`."""
    code = b"".join(_program())
    buffer = ctypes.create_string_buffer(code)
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(buffer))
    call_libc("prctl", _PR_SET_SECCOMP, _FILTER_MODE, program, 0, 0)


def _conditions() -> dict[str, tuple[int, int, tuple[int, ...]]]:
    """Calls that pass only when one argument, under a mask, has one of a few values."""
    myself = (0, _ALL_BITS, (os.getpid(),))
    return {
        "clone": (0, _CLONE_THREAD, (_CLONE_THREAD,)),
        "kill": myself,
        "tgkill": myself,
        "prlimit64": (0, _ALL_BITS, (0,)),
        "ioctl": (1, _ALL_BITS, (_FIONBIO, _FIOCLEX)),
        # Duplicating, flags and locks; not F_SETOWN, which has signals sent to any process.
        "fcntl": (1, _ALL_BITS, (*range(8), 1030)),
        # One end of a datagram pair could still send to any address.
        "socketpair": (1, 0xF, (_SOCK_STREAM,)),
    }


def _program() -> list[bytes]:
    column, machine = _MACHINES[os.uname().machine]
    conditions = _conditions()
    allow, refuse = _step(_RETURN, _ALLOW), _step(_RETURN, _FAIL_WITH | errno.EPERM)
    steps = [_step(_LOAD, _MACHINE_AT), _step(_IF_EQUAL, machine, 1), refuse]
    steps.append(_step(_LOAD, _NUMBER_AT))
    for name, numbers in (call.split("=") for call in _CALLS.split()):
        number = numbers.split("/")[column]
        if number == "-":
            continue
        if name == "clone3":
            # A filter can't read its flags. This answer makes the C library use clone.
            verdict = [_step(_RETURN, _FAIL_WITH | errno.ENOSYS)]
        elif name in conditions:
            argument, mask, values = conditions[name]
            verdict = [_step(_LOAD, _ARGUMENTS_AT + 8 * argument), _step(_AND, mask)]
            verdict += [_step(_IF_EQUAL, v, len(values) - n) for n, v in enumerate(values)]
            verdict += [refuse, allow]
        else:
            verdict = [allow]
        steps += [_step(_IF_EQUAL, int(number), 0, len(verdict)), *verdict]
    return [*steps, refuse]


def _step(code: int, value: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, skip_if_true, skip_if_false, value)
