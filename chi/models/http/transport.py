"""How bytes reach a server: the seam, and the choice of what fills it."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple, Protocol
from urllib.parse import urlsplit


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


def transport_for(url: str) -> Transport:
    """httpx takes longer to import than the rest of a worker, so only TLS and proxies load it."""
    proxy = proxy_for(url)
    if url.startswith("http:") and not proxy:
        from chi.models.http.plain_transport import PlainTransport

        return PlainTransport()
    from chi.models.http.httpx_transport import HttpxTransport

    return HttpxTransport(proxy)


def proxy_for(url: str) -> str | None:
    """The proxy that the usual variables give `url`. Loopback always goes direct."""
    parts = urlsplit(url)
    machine = parts.hostname or ""
    proxy = _variable(f"{parts.scheme}_proxy") or _variable("all_proxy")
    if not proxy or machine.rpartition(".")[2] == "localhost":
        return None
    for rule in ("127.0.0.0/8", "::1", "0.0.0.0", *_variable("no_proxy").replace(",", " ").split()):
        if rule.lower() == parts.netloc.lower() or _covers(rule.lower(), machine):
            return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _variable(name: str) -> str:
    return os.environ.get(name, os.environ.get(name.upper(), "")).strip()


def _covers(rule: str, machine: str) -> bool:
    from ipaddress import ip_address, ip_network

    try:
        return ip_address(machine) in ip_network(rule.strip("[]"), strict=False)
    except ValueError:
        return rule == "*" or f".{machine}".endswith("." + rule.lstrip("*."))
