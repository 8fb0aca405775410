"""An allow-list of system calls, for all that Landlock leaves open.

Without it, code could still send UDP, reach a worker's Unix socket, start and signal
processes, and change the mode or the times of any of the user's files.
"""

from __future__ import annotations

import os

from kernel import seccomp  # type: ignore[import-not-found]

# Each call is listed with its numbers on x86_64 and on aarch64.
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
_CLONE_THREAD, _FIONBIO, _FIOCLEX = 0x10000, 0x5421, 0x5451


def restrict() -> None:
    myself = seccomp.Only(0, (os.getpid(),))
    special = {
        "clone": seccomp.Only(0, (_CLONE_THREAD,), _CLONE_THREAD),
        # A filter can't read clone3's flags. Calling it unknown makes the C library use clone.
        "clone3": seccomp.UNKNOWN,
        "kill": myself,
        "tgkill": myself,
        "prlimit64": seccomp.Only(0, (0,)),
        "ioctl": seccomp.Only(1, (_FIONBIO, _FIOCLEX)),
        # Allow duplicating, flags and locks, but not F_SETOWN, which can signal any process.
        "fcntl": seccomp.Only(1, (*range(8), 1030)),
        "socketpair": seccomp.STREAM_PAIRS,
    }
    calls = {call: special.get(call.partition("=")[0], seccomp.ALLOW) for call in _CALLS.split()}
    seccomp.restrict(calls, seccomp.REFUSE)
