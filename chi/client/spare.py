"""Starts and finds a spare worker, a process that has chi loaded but no session yet.

A spare adopts the environment of the client that claims it. Whatever a running process can't
change, such as its user and limits, is hashed into the socket's name. So a client only finds a
spare that is the same as a worker it would have started itself.
"""

import os
import sys
from _socket import AF_UNIX, socket
from contextlib import suppress
from pathlib import Path
from zlib import crc32

from chi.core import paths, version

# The interpreter or the C library reads these variables once, at start-up.
_FIXED_AT_START = ("PYTHON", "LD_", "LC_", "LANG", "GLIBC_", "MALLOC_", "SSL_", "OPENSSL_", "HOME")
_CREDENTIALS = ("Uid", "Gid", "Groups", "Cap", "NoNewPrivs", "Seccomp", "Cpus_allowed", "Umask")
_MAX_ADDRESS_BYTES = 100
SPARE_LISTENER = 3


def fixed_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith(_FIXED_AT_START)}


def spare_address() -> str | None:
    """Return the spare's socket path. None without /proc, where processes can't be compared."""
    try:
        traits = [line for line in _lines("status") if line.startswith(_CREDENTIALS)]
        traits += [*_lines("limits"), *_lines("cgroup")]
        traits += [os.readlink(f"/proc/self/ns/{kind}") for kind in ("mnt", "net", "pid", "user")]
        traits += [sys.executable, str(os.stat(version.__file__).st_mtime_ns), str(os.nice(0))]
    except OSError:
        return None
    kind = crc32(repr((traits, sorted(fixed_variables().items()))).encode())
    address = str(paths.state_dir() / "spare" / f"{kind:08x}")
    return address if len(os.fsencode(address)) <= _MAX_ADDRESS_BYTES else None


def _lines(name: str) -> list[str]:
    with open(f"/proc/self/{name}") as file:
        return file.readlines()


def claim_spare(session_id: str) -> socket | None:
    """Claim the spare for a session and return a socket to it, or None if there is no spare."""
    if not (address := spare_address()):
        return None
    channel = socket(AF_UNIX)
    try:
        channel.settimeout(1)
        channel.connect(address)
        os.unlink(address)  # If two clients race for the spare, one of them fails here.
        channel.sendall(claim_message(session_id))
        channel.settimeout(None)
    except OSError:
        channel.close()
        return None
    return channel


def claim_message(session_id: str) -> bytes:
    entries = (b"%s=%s" % pair for pair in os.environb.items())
    return b"\0".join((session_id.encode(), os.getcwdb(), *entries))


def start_spare() -> None:
    """Start a spare unless one exists. A pipe left open here tells it when this process exits."""
    from socket import socket

    from chi.core.errors import ChiError
    from chi.core.files import make_dir

    if not (address := spare_address()):
        return
    with suppress(OSError, ChiError), socket(AF_UNIX) as listener:
        make_dir(Path(address).parent)
        with socket(AF_UNIX) as probe:
            probe.setblocking(False)
            with suppress(FileNotFoundError), suppress(ConnectionRefusedError):
                probe.connect(address)
                return
        Path(address).unlink(missing_ok=True)
        listener.bind(address)
        listener.listen()
        os.chmod(address, 0o600)
        parent_pipe, _ = os.pipe()
        redirections = [(parent_pipe, 0), (listener.fileno(), SPARE_LISTENER)]
        pid = os.posix_spawn(
            sys.executable,
            [sys.executable, "-P", "-m", "chi.worker.spare", address],
            fixed_variables(),
            file_actions=[(os.POSIX_SPAWN_DUP2, *pair) for pair in redirections],
        )
        os.close(parent_pipe)
        os.waitpid(pid, 0)
