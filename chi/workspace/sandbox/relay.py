"""Listening for connections, and joining two of them."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress

Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]

_CHUNK_BYTES = 1 << 16


def listening(unbound: socket.socket, port: int = 0) -> socket.socket:
    """On loopback. The socket is closed if the port is taken."""
    try:
        unbound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        unbound.bind(("::1" if unbound.family == socket.AF_INET6 else "127.0.0.1", port))
        unbound.listen(128)
    except OSError:
        unbound.close()
        raise
    return unbound


async def connected(unconnected: socket.socket, port: int) -> Stream:
    """To the loopback of the network that the socket belongs to."""
    unconnected.setblocking(False)
    address = "::1" if unconnected.family == socket.AF_INET6 else "127.0.0.1"
    try:
        await asyncio.get_running_loop().sock_connect(unconnected, (address, port))
    except BaseException:
        unconnected.close()
        raise
    return await asyncio.open_connection(sock=unconnected)


class StreamServer:
    """Unlike asyncio's, it starts and closes at once, and its connections close with it."""

    def __init__(self, listener: socket.socket, serve: Callable[[Stream], Awaitable[None]]) -> None:
        self.port: int = listener.getsockname()[1]
        self._listener, self._serve = listener, serve
        self._connections: set[asyncio.Task[None]] = set()
        self._loop = asyncio.get_running_loop()
        listener.setblocking(False)
        self._loop.add_reader(listener, self._accept)

    def close(self) -> None:
        self._loop.remove_reader(self._listener)
        self._listener.close()
        for task in self._connections:
            task.cancel()

    def _accept(self) -> None:
        with suppress(OSError):
            task = self._loop.create_task(self._handle(self._listener.accept()[0]))
            self._connections.add(task)
            task.add_done_callback(self._connections.discard)

    async def _handle(self, connection: socket.socket) -> None:
        stream = await asyncio.open_connection(sock=connection)
        try:
            with suppress(OSError, EOFError):
                await self._serve(stream)
        finally:
            stream[1].close()


async def join(client: Stream, server: Stream) -> None:
    """Until the server has no more to say, or either side breaks."""
    sending = asyncio.create_task(_copy(client[0], server[1]))
    try:
        await _copy(server[0], client[1])
    finally:
        sending.cancel()
        server[1].close()


async def _copy(source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
    try:
        while data := await source.read(_CHUNK_BYTES):
            target.write(data)
            await target.drain()
        target.write_eof()
    except OSError:
        target.close()
