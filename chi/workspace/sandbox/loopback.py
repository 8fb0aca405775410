"""A network of nothing but loopback, which all of a worker's confined commands share.

So a command can reach the server that a task runs. As a program, it makes that network, and
holds it until its input ends.
"""

from __future__ import annotations

import os
import sys
from functools import cache
from typing import NamedTuple

_NEW_USER, _NEW_NET = 0x10000000, 0x40000000
_SET_FLAGS, _UP = 0x8914, 1


class Entrance(NamedTuple):
    # They go before a command's own, and need the descriptors.
    words: tuple[str, ...]
    descriptors: tuple[int, ...]


@cache
def entrance(nsenter: str | None) -> Entrance | None:
    """None where a user may not make namespaces, or `nsenter` is missing."""
    from subprocess import DEVNULL, PIPE, Popen, run

    if not nsenter:
        return None
    program = [sys.executable, "-I", "-S", __file__]
    with Popen(program, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, cwd="/") as maker:
        if not (maker.stdout and maker.stdout.readline()):
            return None
        try:
            user, net = (os.open(f"/proc/{maker.pid}/ns/{at}", 0) for at in ("user", "net"))
        except OSError:
            return None
    places = f"--user=/proc/self/fd/{user}", f"--net=/proc/self/fd/{net}"
    words = (nsenter, *places, "--preserve-credentials", "--")
    trial = run([*words, "/bin/sh", "-c", ""], pass_fds=(user, net), stderr=DEVNULL, cwd="/")
    return None if trial.returncode else Entrance(words, (user, net))


def _make() -> None:
    import ctypes
    import fcntl
    import socket
    import struct

    uid, gid = os.getuid(), os.getgid()
    if ctypes.CDLL(None).unshare(_NEW_USER | _NEW_NET):
        return
    maps = {"setgroups": "deny", "uid_map": f"{uid} {uid} 1", "gid_map": f"{gid} {gid} 1"}
    for name, text in maps.items():
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    print(flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    _make()
