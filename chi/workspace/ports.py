"""Finding which TCP ports are listened on, and by whom, with the standard library alone."""

from __future__ import annotations

import os
import re
import socket
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress
from subprocess import DEVNULL, run
from typing import NamedTuple

_LISTENING = "0A"
_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _REQUEST_DUMP = 4, 20, 0x301
# The wildcard and loopback addresses for IPv4 and IPv6, as /proc writes them.
_ON_LOOPBACK = ("0" * 8, "0100007F", "0" * 32, "0" * 24 + "01000000", "0" * 16 + "FFFF00000100007F")


class ListeningPort(NamedTuple):
    port: int
    is_ipv6: bool
    inode: str


def listeners(pid: int | str = "self") -> set[ListeningPort]:
    """Return the listeners that `localhost` reaches in a process's network. Linux only."""
    found = set()
    for table in ("tcp", "tcp6"):
        for address, port, state, inode in _sockets(pid, table):
            if state != _LISTENING:
                break  # The kernel lists listening sockets first.
            if address in _ON_LOOPBACK:
                found.add(ListeningPort(port, table == "tcp6", inode))
    return found


def socket_counts(pid: int) -> list[str]:
    """Count sockets. This is a far quicker sign that `listeners` may have changed."""
    counts = []
    for name in ("sockstat", "sockstat6"):
        with suppress(OSError), open(f"/proc/{pid}/net/{name}") as file:
            counts += re.findall(r"TCP6?: inuse (\d+)", file.read())
    return counts


def machine_ports() -> set[int]:
    """Return the ports that `localhost` reaches on this machine."""
    if sys.platform != "linux":
        return _from_lsof()
    try:
        return {*_from_netlink(socket.AF_INET), *_from_netlink(socket.AF_INET6)}
    except OSError:
        return {each.port for each in listeners()}


def _from_netlink(family: int) -> Iterator[int]:
    """Ask the kernel directly, since every command waits for this and /proc takes milliseconds."""
    request = struct.pack("=BBxxI48x", family, socket.IPPROTO_TCP, 1 << int(_LISTENING, 16))
    header = struct.pack("=IHH8x", 16 + len(request), _SOCK_DIAG_BY_FAMILY, _REQUEST_DUMP)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(header + request)
        while data := kernel.recv(1 << 16):
            while data:
                length, kind = struct.unpack_from("=IH", data)
                if kind != _SOCK_DIAG_BY_FAMILY:
                    if struct.unpack_from("=i", data, 16)[0]:
                        raise OSError("this kernel doesn't list its sockets")
                    return
                port, *words = struct.unpack_from("!H", data, 20) + struct.unpack_from(
                    "=4I", data, 24
                )
                words = words[:1] if family == socket.AF_INET else words
                if "".join(f"{word:08X}" for word in words) in _ON_LOOPBACK:
                    yield port
                data = data[(length + 3) & ~3 :]


def listeners_below(root: int) -> set[ListeningPort]:
    """Return the listeners of the processes that `root` has started. Linux only."""
    found: set[ListeningPort] = set()
    by_network: dict[str, set[ListeningPort]] = {}
    for pid in _descendants(root):
        with suppress(OSError):
            if inodes := _socket_inodes(pid):
                network = os.readlink(f"/proc/{pid}/ns/net")
                if network not in by_network:
                    by_network[network] = listeners(pid)
                found |= {each for each in by_network[network] if each.inode in inodes}
    return found


def ports_below(leader: int) -> set[int]:
    """Return the ports of the processes under `leader`, which leads a process group."""
    if sys.platform == "linux":
        return {each.port for each in listeners_below(leader)}
    return _from_lsof("-a", "-g", str(leader))


def program_at(port: int) -> str | None:
    """Name the descendant of this process whose connection has the local `port`."""
    for pid in _descendants(os.getpid()) if sys.platform == "linux" else ():
        with suppress(OSError):
            inodes = _socket_inodes(pid)
            rows = _sockets(pid, "tcp") if inodes else ()
            if any(own == port and inode in inodes for _, own, _, inode in rows):
                with open(f"/proc/{pid}/cmdline", errors="replace") as file:
                    return _program_name(file.read().replace("\0", " ").split())
    return None


def _program_name(words: list[str]) -> str | None:
    """Name a program by its command line. An interpreter is named after its script or module."""
    names = [os.path.basename(word) for word in words if not word.startswith("-")]
    is_inline = not {"-c", "-e"}.isdisjoint(words[1:3])
    if names[1:] and re.fullmatch(r"python[\d.]*|node|ruby", names[0]) and not is_inline:
        # pip starts copies of itself through `__pip-runner__.py`.
        return os.path.splitext(names[1])[0].strip("_").removesuffix("-runner")
    return next(iter(names), None)


def _sockets(pid: int | str, table: str) -> Iterator[tuple[str, int, str, str]]:
    """Yield the address, port, state and inode of each socket."""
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
