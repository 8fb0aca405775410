"""The worker's socket: its address, however deep the state folder lies, and its framing."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from chi.core.files import to_json
from chi.sessions.sidecar import Sidecar

# A command's reply names this turn to tell the client to wait for whichever turn ends next.
ANY_TURN = "*"
_MAX_ADDRESS_LENGTH = 100


@contextmanager
def socket_address(sidecar: Sidecar) -> Iterator[str]:
    """Yield an address for the socket that is short enough for `sockaddr_un`.

    It is valid only inside the block.
    """
    socket = sidecar.socket
    if len(os.fsencode(socket)) <= _MAX_ADDRESS_LENGTH:
        yield str(socket)
    elif os.path.isdir("/proc/self/fd"):
        descriptor = os.open(sidecar.path, os.O_RDONLY)
        try:
            yield f"/proc/self/fd/{descriptor}/{socket.name}"
        finally:
            os.close(descriptor)
    else:
        link = f"/tmp/chi-{os.urandom(8).hex()}"
        os.symlink(sidecar.path, link)
        try:
            yield f"{link}/{socket.name}"
        finally:
            os.unlink(link)


def frame(data: Mapping[str, Any]) -> bytes:
    """Encode one message for the socket, which carries one JSON object a line in each direction."""
    return (to_json(data) + "\n").encode()
