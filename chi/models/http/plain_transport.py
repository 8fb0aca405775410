"""Plain HTTP/1.1 with keep-alive, using h11 over asyncio's streams."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit

import h11

from chi.models.http.transport import HttpRequest, Response

_READ_BYTES = 2**16


class PlainTransport:
    def __init__(self) -> None:
        self._idle: dict[str, list[_Connection]] = {}

    @asynccontextmanager
    async def open(self, call: HttpRequest) -> AsyncIterator[Response]:
        idle = self._idle.setdefault(urlsplit(call.url).netloc, [])
        connection, response = await self._send(call, idle)
        try:
            yield response
        finally:
            if connection.recycle():
                idle.append(connection)
            else:
                connection.close()

    async def _send(
        self, call: HttpRequest, idle: list[_Connection]
    ) -> tuple[_Connection, Response]:
        while idle and idle[-1].closed:
            idle.pop().close()
        if idle:
            # A server may close a kept connection just as it is used again.
            connection = idle.pop()
            with suppress(ConnectionError):
                return connection, await connection.send(call)
        connection = await _connect(call)
        return connection, await connection.send(call)

    async def aclose(self) -> None:
        for idle in self._idle.values():
            while idle:
                idle.pop().close()
        await asyncio.sleep(0)  # A socket closes on the loop's next pass.


class _Connection:
    """One connection.

    It iterates over the body itself, as a half-read generator would need closing.
    """

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._http = h11.Connection(h11.CLIENT)

    @property
    def closed(self) -> bool:
        return self._reader.at_eof() or self._writer.is_closing()

    async def send(self, call: HttpRequest) -> Response:
        url = urlsplit(call.url)
        headers = [("Host", url.netloc), *call.headers.items()]
        if call.body:
            headers.append(("Content-Length", str(len(call.body))))
        target = (url.path or "/") + (f"?{url.query}" if url.query else "")
        try:
            head = self._http.send(h11.Request(method=call.method, target=target, headers=headers))
            self._writer.write(head + self._http.send(h11.Data(call.body)))
            self._http.send(h11.EndOfMessage())
            while not isinstance(event := await self._next_event(), h11.Response):
                pass
        except BaseException:
            self.close()
            raise
        found = {name.decode(): value.decode("latin-1") for name, value in event.headers}
        return Response(event.status_code, found, self)

    def __aiter__(self) -> _Connection:
        return self

    async def __anext__(self) -> bytes:
        """Return all of the body that has arrived so far, in one piece."""
        pieces = []
        if self._http.their_state in (h11.SEND_BODY, h11.ERROR):
            event = await self._next_event()
            with suppress(h11.RemoteProtocolError):  # h11 raises the error again on the next call.
                while isinstance(event, h11.Data):
                    pieces.append(event.data)
                    event = self._http.next_event()
        if not pieces:
            raise StopAsyncIteration
        return b"".join(pieces)

    async def _next_event(self) -> object:
        data = b"?"
        try:
            while (event := self._http.next_event()) is h11.NEED_DATA:
                data = await self._reader.read(_READ_BYTES)
                self._http.receive_data(data)
        except h11.RemoteProtocolError as error:
            why = "it does not speak HTTP" if data else "it closed the connection early"
            raise ConnectionError(why) from error
        return event

    def recycle(self) -> bool:
        """Prepare for another request. Return False if the last exchange didn't finish cleanly."""
        if self._http.our_state is not h11.DONE or self._http.their_state is not h11.DONE:
            return False
        self._http.start_next_cycle()
        return not self._http.trailing_data[0]

    def close(self) -> None:
        self._writer.transport.abort()


async def _connect(call: HttpRequest) -> _Connection:
    url = urlsplit(call.url)
    machine, port = url.hostname or "", url.port or 80
    async with asyncio.timeout(call.open_timeout):
        # Skip the DNS lookup, which would start a thread.
        if machine in ("localhost", "127.0.0.1"):
            addresses = ["127.0.0.1", "::1"] if machine == "localhost" else [machine]
        else:
            loop = asyncio.get_running_loop()
            found = await loop.getaddrinfo(machine, port, type=socket.SOCK_STREAM)
            addresses = [str(entry[4][0]) for entry in found]
        errors = []
        for address in addresses:
            try:
                return _Connection(*await asyncio.open_connection(address, port))
            except OSError as error:
                errors.append(error)
        raise errors[0]
