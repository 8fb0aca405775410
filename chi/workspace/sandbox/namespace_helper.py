"""A program for what only a process of one thread may do: make namespaces, or enter them.

    CHANNEL make [FOLDER UPPER WORK]...    the namespaces, with an overlay on each folder
    CHANNEL sockets USER NET FAMILY        sockets that belong to that network
    CHANNEL remount USER MOUNT FOLDER...   has overlays forget what they know of the folders
    CHANNEL listen PORT COMMAND...         a listening socket; then it becomes the command

It sends descriptors back over the socket CHANNEL. It imports little, as commands wait for it.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import ctypes
import fcntl
import os
import struct
import sys

_NEW_MOUNT, _NEW_USER, _NEW_NET = 0x20000, 0x10000000, 0x40000000
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1
_REMOUNT = 32
_SOCKETS_AT_ONCE = 32
_LIBC = ctypes.CDLL(None, use_errno=True)


def _send(channel: int, text: str, descriptors: list[int]) -> None:
    rights = (
        _socket.SOL_SOCKET,
        _socket.SCM_RIGHTS,
        struct.pack("i" * len(descriptors), *descriptors),
    )
    connection = _socket.socket(fileno=channel)
    connection.sendmsg([f"{text}\n".encode()], [rights])
    connection.close()


def _sockets(family: int) -> list[int]:
    return [_socket.socket(family).detach() for _ in range(_SOCKETS_AT_ONCE)]


def _make(channel: int, overlays: list[str]) -> None:
    """Sends whether each overlay was mounted; the three namespaces; and IPv4 sockets."""
    uid, gid = os.getuid(), os.getgid()
    if _LIBC.unshare(_NEW_USER | _NEW_NET | _NEW_MOUNT):
        return
    maps = {"setgroups": "deny", "uid_map": f"{uid} {uid} 1", "gid_map": f"{gid} {gid} 1"}
    for name, text in maps.items():
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)
    sockets = _sockets(_socket.AF_INET)
    fcntl.ioctl(sockets[0], _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    mounted = [_mount_overlay(*overlays[at : at + 3]) for at in range(0, len(overlays), 3)]
    namespaces = [os.open(f"/proc/self/ns/{name}", os.O_RDONLY) for name in ("user", "net", "mnt")]
    _send(channel, "".join("y" if each else "n" for each in mounted), [*namespaces, *sockets])


def _mount_overlay(folder: str, upper: str, work: str) -> bool:
    # By descriptor, as a comma or a colon in a path would be read as part of the options.
    layers = [f"/proc/self/fd/{os.open(path, os.O_PATH)}" for path in (folder, upper, work)]
    options = "lowerdir={},upperdir={},workdir={},userxattr".format(*layers).encode()
    return bool(_LIBC.mount(b"overlay", os.fsencode(folder), b"overlay", 0, options) == 0)


def _enter(*namespaces: str) -> None:
    if any(_LIBC.setns(int(descriptor), 0) for descriptor in namespaces):
        sys.exit(1)


def _listen(channel: int, port: int, command: list[str]) -> None:
    listener = _socket.socket()
    listener.bind(("127.0.0.1", port))
    listener.listen(128)
    _send(channel, "", [listener.fileno()])
    for ignored in (_signal.SIGPIPE, _signal.SIGXFSZ):  # Python's choice, not the command's.
        _signal.signal(ignored, _signal.SIG_DFL)
    os.execv(command[0], command)


def main() -> None:
    channel, action, *rest = sys.argv[1:]
    if action == "make":
        _make(int(channel), rest)
    elif action == "sockets":
        _enter(*rest[:2])
        _send(int(channel), "", _sockets(int(rest[2])))
    elif action == "remount":
        _enter(*rest[:2])
        for folder in rest[2:]:
            _LIBC.mount(None, os.fsencode(folder), None, _REMOUNT, None)
    else:
        _listen(int(channel), int(rest[0]), rest[1:])
