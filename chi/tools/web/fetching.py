"""Getting a page from a host that is allowed, and from nowhere else."""

from __future__ import annotations

import asyncio
import re
import socket
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from ipaddress import ip_address

import httpx
import socksio

from chi.core.errors import ToolError
from chi.core.files import decode_text
from chi.core.html_text import html_text
from chi.core.proxy import proxy_for
from chi.core.text import one_line, well_formed
from chi.core.threads import in_thread
from chi.core.tls import tls_context
from chi.core.version import VERSION
from chi.workspace.hosts import Address, NetworkHost

Permits = Callable[[Address], Awaitable[bool]]
# Raises an error if the host is not allowed. Otherwise returns a test for its addresses.
Admit = Callable[[NetworkHost], Awaitable[Permits]]
Resolver = Callable[[str], Sequence[str]]

TIMEOUT_SECONDS = 15
MAX_BYTES = 5 << 20
_CONNECT_SECONDS = 5
_MAX_REDIRECTS = 5
_TEXT_TYPES = r"text/.*|application/(.*\+)?(json|xml)"


def system_resolver(host: str) -> list[str]:
    return [str(entry[4][0]) for entry in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]


async def fetch(url: str, admit: Admit, resolve: Resolver = system_resolver) -> str:
    """Fetch a page's text.

    The host of each redirect is approved, resolved and checked, and is then reached at the address
    that was checked.
    """
    shown, left = one_line(url, 200), float(TIMEOUT_SECONDS)
    try:
        target = httpx.URL(url.strip())
        for _ in range(_MAX_REDIRECTS + 1):
            if target.scheme not in ("http", "https") or not target.host:
                raise ToolError(f"'{one_line(str(target), 200)}' is not an http:// or https:// URL")
            port = target.port or (443 if target.scheme == "https" else 80)
            host = NetworkHost.of(target.raw_host.decode(), port)
            # The user's time to answer doesn't count against the timeout.
            permits = await admit(host)
            started = time.monotonic()
            async with asyncio.timeout(left):
                outcome = await _get(target, await _addresses(target, resolve, permits))
            if isinstance(outcome, str):
                return outcome
            target, left = outcome, left - (time.monotonic() - started)
    except (TimeoutError, httpx.TimeoutException) as error:
        raise ToolError(f"{shown} did not answer in {TIMEOUT_SECONDS}s") from error
    except (httpx.HTTPError, httpx.InvalidURL, socksio.SOCKSError, OSError, ValueError) as error:
        raise ToolError(f"could not fetch {shown}: {error or type(error).__name__}") from error
    raise ToolError(f"{shown} redirects more than {_MAX_REDIRECTS} times")


async def _addresses(url: httpx.URL, resolve: Resolver, permits: Permits) -> list[str]:
    try:
        addresses = list(dict.fromkeys(await in_thread(lambda: resolve(url.raw_host.decode()))))
    except OSError as error:
        raise ToolError(f"could not resolve {url.host}: {error.strerror or error}") from error
    for address in addresses:
        if not await permits(ip_address(address)):
            raise ToolError(f"refused: {url.host} is a private or local address ({address})")
    return addresses


async def _get(url: httpx.URL, addresses: Sequence[str]) -> str | httpx.URL:
    """Make one request. Return the text, or the URL that a redirect points to."""
    proxy = proxy_for(str(url))
    headers = {"Host": url.netloc.decode(), "User-Agent": f"chi/{VERSION}"}
    extensions = {} if proxy else {"sni_hostname": url.raw_host.decode()}
    failure: Exception = OSError("it has no address")
    # Use a bare transport, as a client would read the environment and handle redirects itself.
    async with httpx.AsyncHTTPTransport(tls_context(), proxy=proxy) as transport:
        for host in [url.host] if proxy else addresses:
            request = httpx.Request(
                "GET",
                url.copy_with(host=host),
                headers=headers | {"Accept": "text/*, */*;q=0.5"},
                extensions=extensions | {"timeout": {"connect": _CONNECT_SECONDS}},
            )
            try:
                response = await transport.handle_async_request(request)
            except (httpx.ConnectError, httpx.ConnectTimeout) as error:
                failure = error
                continue
            try:
                if response.has_redirect_location:
                    return url.join(response.headers["location"])
                return await _text(response, url)
            finally:
                await response.aclose()
    raise failure


async def _text(response: httpx.Response, url: httpx.URL) -> str:
    if not response.is_success:
        raise ToolError(f"HTTP {response.status_code} {response.reason_phrase} from {url}")
    kind = response.headers.get("content-type", "text/plain").partition(";")[0].strip().lower()
    if not re.fullmatch(_TEXT_TYPES, kind):
        raise ToolError(f"{url} is {kind}, not text")
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk[: MAX_BYTES + 1 - len(body)]
        if len(body) > MAX_BYTES:
            break
    text = _decoded(bytes(body[:MAX_BYTES]), response.charset_encoding)
    if kind in ("text/html", "application/xhtml+xml"):
        page = text
        text = await in_thread(lambda: html_text(page))
    cut = f"\n[only the first {MAX_BYTES >> 20} MiB were fetched]" if len(body) > MAX_BYTES else ""
    return text + cut


def _decoded(body: bytes, charset: str | None) -> str:
    declared = re.search(rb"""(?i)<meta[^>]+charset=["']?([\w-]+)""", body[:2048])
    if charset := charset or (declared[1].decode() if declared else None):
        with suppress(LookupError, ValueError):
            return well_formed(body.decode(charset, "replace")).removeprefix("\ufeff")
    return decode_text(body)
