"""Closing the connections that were replaced, without failing the requests still on them."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .connection import McpConnection


class ConnectionCloser:
    def __init__(self) -> None:
        # A connection is listed once for each request in flight on it.
        self._in_use: list[McpConnection] = []
        self._replaced: set[McpConnection] = set()
        self._closing: set[asyncio.Task[None]] = set()

    @contextmanager
    def keep_open(self, connection: "McpConnection") -> Iterator[None]:
        self._in_use.append(connection)
        try:
            yield
        finally:
            self._in_use.remove(connection)
            self._close(self._replaced.difference(self._in_use))

    def close_when_idle(self, connection: "McpConnection") -> None:
        self._replaced.add(connection)
        self._close(self._replaced.difference(self._in_use))

    async def close_all(self) -> None:
        """Close every replaced connection, in use or not, and wait until they have ended."""
        self._close(self._replaced.copy())
        await asyncio.gather(*self._closing)

    def _close(self, connections: "set[McpConnection]") -> None:
        """Close them in the background, as a hung server takes seconds to end."""
        self._replaced -= connections
        for connection in connections:
            task = asyncio.create_task(connection.close())
            self._closing.add(task)
            task.add_done_callback(self._closing.discard)
