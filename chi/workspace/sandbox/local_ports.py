"""This machine's own servers, such as a database, as confined commands reach them.

A database's client knows nothing of proxies. So chi listens on the same ports in the sandbox's
network, and passes a connection on once it is allowed.
"""

from __future__ import annotations

import asyncio
from collections.abc import Collection
from contextlib import suppress
from functools import partial

from chi.core.errors import ChiError
from chi.workspace.hosts import LOCALHOST, NetworkHost
from chi.workspace.sandbox.namespaces import Namespaces
from chi.workspace.sandbox.proxy import Broker
from chi.workspace.sandbox.relay import Stream, StreamServer, join, listening

# The lowest are kept, as a server that people name has a low number.
_MAX_PORTS = 100


class LocalPorts:
    def __init__(self, namespaces: Namespaces) -> None:
        self._namespaces = namespaces
        self._servers: dict[int, StreamServer] = {}
        # The brokers of the running commands and tasks. The newest decides on a connection.
        self.brokers: list[Broker] = []

    def offer(self, ports: Collection[int]) -> None:
        """Listen on exactly these ports, except any that a command is using."""
        wanted = set(sorted(ports)[:_MAX_PORTS])
        for port in self._servers.keys() - wanted:
            self._servers.pop(port).close()
        for port in wanted - self._servers.keys():
            with suppress(OSError):
                listener = listening(self._namespaces.new_socket(), port)
                self._servers[port] = StreamServer(listener, partial(self._pass_on, port))

    def close(self) -> None:
        self.offer(())

    async def _pass_on(self, port: int, client: Stream) -> None:
        if self.brokers:
            with suppress(ChiError):
                client_port = client[1].get_extra_info("peername")[1]
                await self.brokers[-1].admit(NetworkHost(LOCALHOST, port), client_port)
                await join(client, await asyncio.open_connection(LOCALHOST, port))
