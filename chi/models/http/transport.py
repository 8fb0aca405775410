"""The interface that the h11 and httpx transports both implement."""

from __future__ import annotations

from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple, Protocol


class HttpRequest(NamedTuple):
    method: str
    url: str
    headers: Mapping[str, str]
    body: bytes
    open_timeout: float


class Response(NamedTuple):
    status: int
    # The header names are in lower case.
    headers: Mapping[str, str]
    chunks: AsyncIterator[bytes]


class Transport(Protocol):
    def open(self, call: HttpRequest) -> AbstractAsyncContextManager[Response]:
        """Send a request, without following redirects. Every failure raises an `OSError`.

        The connection is kept if the body was read to its end, and closed if not.
        """

    async def aclose(self) -> None: ...
