"""How bytes reach a server: the seam that h11 and httpx both fill."""

from __future__ import annotations

from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple, Protocol


class Call(NamedTuple):
    method: str
    url: str
    headers: Mapping[str, str]
    body: bytes
    open_timeout: float


class Response(NamedTuple):
    status: int
    # By lower-case name.
    headers: Mapping[str, str]
    chunks: AsyncIterator[bytes]


class Transport(Protocol):
    def open(self, call: Call) -> AbstractAsyncContextManager[Response]:
        """Send, and follow no redirect. Every failure is an `OSError`.

        The connection is kept if the body was read to its end, and closed if not.
        """

    async def aclose(self) -> None: ...
