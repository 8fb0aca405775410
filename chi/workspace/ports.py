"""Which TCP ports are listened on, and by whom. It needs only the standard library."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from subprocess import DEVNULL, run
from typing import NamedTuple

_LISTENING = "0A"
# As /proc writes them: any address, and loopback, for IPv4 and IPv6.
_ON_LOOPBACK = ("0" * 8, "0100007F", "0" * 32, "0" * 24 + "01000000", "0" * 16 + "FFFF00000100007F")


class Listener(NamedTuple):
    port: int
    is_ipv6: bool
    inode: str


def listeners(pid: int | str = "self") -> set[Listener]:
    """Those that `localhost` reaches, in the network of that process. Linux only."""
    found = set()
    for table in ("tcp", "tcp6"):
        for address, port, state, inode in _sockets(pid, table):
            if state != _LISTENING:
                break  # They come first.
            if address in _ON_LOOPBACK:
                found.add(Listener(port, table == "tcp6", inode))
    return found


def machine_ports() -> set[int]:
    return {each.port for each in listeners()} if sys.platform == "linux" else _from_lsof()


def listeners_below(root: int) -> set[Listener]:
    """Those of the processes that `root` has started. Linux only."""
    found: set[Listener] = set()
    by_network: dict[str, set[Listener]] = {}
    for pid in _descendants(root):
        with suppress(OSError):
            if inodes := _socket_inodes(pid):
                network = os.readlink(f"/proc/{pid}/ns/net")
                if network not in by_network:
                    by_network[network] = listeners(pid)
                found |= {each for each in by_network[network] if each.inode in inodes}
    return found


def ports_below(leader: int) -> set[int]:
    """`leader` leads a process group."""
    if sys.platform == "linux":
        return {each.port for each in listeners_below(leader)}
    return _from_lsof("-a", "-g", str(leader))


def program_at(port: int) -> str | None:
    """The name of the process, among those that this one started, whose connection has `port`."""
    for pid in _descendants(os.getpid()) if sys.platform == "linux" else ():
        with suppress(OSError):
            inodes = _socket_inodes(pid)
            rows = _sockets(pid, "tcp") if inodes else ()
            if any(own == port and inode in inodes for _, own, _, inode in rows):
                with open(f"/proc/{pid}/comm", errors="replace") as name:
                    return next(iter(name.read().split()), None)
    return None


def _sockets(pid: int | str, table: str) -> Iterator[tuple[str, int, str, str]]:
    """The address, the port, the state and the inode of each."""
    with suppress(OSError), open(f"/proc/{pid}/net/{table}") as rows:
        next(rows, None)
        for fields in map(str.split, rows):
            address, _, port = fields[1].partition(":")
            yield address, int(port, 16), fields[3], fields[9]


def _socket_inodes(pid: int) -> set[str]:
    inodes = set()
    for number in os.listdir(f"/proc/{pid}/fd"):
        with suppress(OSError):
            if (target := os.readlink(f"/proc/{pid}/fd/{number}")).startswith("socket:["):
                inodes.add(target[8:-1])
    return inodes


def _descendants(root: int) -> list[int]:
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as stat:
            parent = int(stat.read().rpartition(b") ")[2].split()[1])
            children.setdefault(parent, []).append(int(name))
    found = list(children.get(root, ()))
    for pid in found:
        found += children.get(pid, ())
    return found


def _from_lsof(*filters: str) -> set[int]:
    words = ["/usr/sbin/lsof", "-nP", "-Fn", "-iTCP", "-sTCP:LISTEN", *filters]
    with suppress(OSError):
        said = run(words, stdin=DEVNULL, capture_output=True, text=True).stdout
        return set(map(int, re.findall(r"(?m)^n.*:(\d+)$", said)))
    return set()
