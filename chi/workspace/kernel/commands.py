"""The restrictions on a command at the sandbox's Landlock level."""

from __future__ import annotations

import socket
from collections.abc import Mapping

from . import landlock, libc, seccomp

# io_uring is refused because it can open sockets without calling `socket`.
_REFUSED = "io_uring_setup=425/425 keyctl=250/219 add_key=248/217 request_key=249/218"


def restrict(grants: Mapping[str, int], socket_families: tuple[int, ...]) -> None:
    """Restrict this thread and all that it starts, permanently."""
    calls: dict[str, int | seccomp.Only] = {
        **dict.fromkeys(_REFUSED.split(), seccomp.REFUSE),
        "socket=41/198": seccomp.Only(0, socket_families),
        "socketpair=53/199": seccomp.Only(1, (socket.SOCK_STREAM, socket.SOCK_SEQPACKET), 0xF),
    }
    libc.drop_privileges()
    landlock.restrict(grants)
    seccomp.restrict(calls, seccomp.ALLOW)
