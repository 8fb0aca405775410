"""Making the ports that a confined task listens on reachable from the user's loopback."""

from __future__ import annotations

import socket
from contextlib import suppress
from functools import partial

from chi.workspace.ports import (
    ListeningPort,
    listeners,
    listeners_below,
    machine_ports,
    socket_counts,
)
from chi.workspace.sandbox.namespaces import Namespaces
from chi.workspace.sandbox.relay import Stream, StreamServer, connected, join, listening

_LOOKS_BETWEEN_FULL_ONES = 10


class TaskPorts:
    def __init__(self, namespaces: Namespaces, runner: int, command: int) -> None:
        """`runner` and `command` are pids: this process's, and one in the sandbox's network."""
        self._namespaces, self._runner, self._command = namespaces, runner, command
        self._in_network: set[ListeningPort] = set()
        self._counts: list[str] = []
        self._looks = 0
        self._own: set[ListeningPort] = set()
        # By the task's port. They stay when it closes, as a server restarts at each edit.
        self._servers: dict[int, list[StreamServer]] = {}

    @property
    def outside(self) -> dict[int, int]:
        """The user's port for each of the task's: the same, unless that was taken."""
        return {port: servers[0].port for port, servers in self._servers.items()}

    def update(self) -> bool:
        """Forward the task's new ports, and return whether there were any."""
        counts, self._looks = socket_counts(self._command), self._looks + 1
        if counts == self._counts and self._looks % _LOOKS_BETWEEN_FULL_ONES:
            return False
        self._counts = counts
        if (now := listeners(self._command)) == self._in_network:
            return False
        self._in_network, self._own = now, listeners_below(self._runner)
        new = {each.port for each in self._own} - self._servers.keys()
        for port in new:
            self._servers[port] = [
                StreamServer(at, partial(self._pass_on, port)) for at in _bind(port)
            ]
        return bool(new)

    async def _pass_on(self, port: int, client: Stream) -> None:
        # A server on IPv6 may or may not take IPv4 too.
        on_ipv6 = all(each.is_ipv6 for each in self._own if each.port == port)
        for family in (socket.AF_INET6, socket.AF_INET) if on_ipv6 else (socket.AF_INET,):
            with suppress(OSError):
                server = await connected(self._namespaces.new_socket(family), port)
                await join(client, server)
                return


def _bind(port: int) -> list[socket.socket]:
    """On both addresses of `localhost`, so that a browser can't reach another server instead."""
    is_taken = port in machine_ports()
    try:
        bound = [listening(socket.socket(), 0 if is_taken else port)]
    except OSError:
        bound = [listening(socket.socket())]
    with suppress(OSError):
        bound.append(listening(socket.socket(socket.AF_INET6), bound[0].getsockname()[1]))
    return bound
