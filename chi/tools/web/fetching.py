"""Getting a page from the public web, and from nowhere else."""

from __future__ import annotations

import asyncio
import re
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import httpx
import socksio

from chi.core.errors import ToolError
from chi.core.files import decode_text
from chi.core.html_text import html_text
from chi.core.proxy import proxy_for
from chi.core.text import one_line, well_formed
from chi.core.threads import in_thread
from chi.core.tls import trusted
from chi.core.version import VERSION

Address = IPv4Address | IPv6Address
Resolver = Callable[[str], Sequence[str]]

TIMEOUT_SECONDS = 15
MAX_BYTES = 5 << 20
_CONNECT_SECONDS = 5
_MOST_REDIRECTS = 5
_TEXT_TYPES = r"text/.*|application/(.*\+)?(json|xml)"
_NAT64 = ip_network("64:ff9b::/96")


def system_resolver(host: str) -> list[str]:
    return [str(entry[4][0]) for entry in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]


def is_public(address: Address) -> bool:
    if isinstance(address, IPv6Address):
        translated = IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        if carried := address.ipv4_mapped or address.sixtofour or translated:
            return is_public(carried)
        if address.is_site_local:
            return False
    return address.is_global and not (address.is_multicast or address.is_reserved)


async def fetch(
    url: str, resolve: Resolver = system_resolver, permits: Callable[[Address], bool] = is_public
) -> str:
    """The page's text. Each hop is resolved and checked, then reached at the checked address."""
    shown = one_line(url, 200)
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            target = httpx.URL(url.strip())
            for _ in range(_MOST_REDIRECTS + 1):
                outcome = await _get(target, await _addresses(target, resolve, permits))
                if isinstance(outcome, str):
                    return outcome
                target = outcome
    except (TimeoutError, httpx.TimeoutException) as error:
        raise ToolError(f"{shown} did not answer in {TIMEOUT_SECONDS}s") from error
    except (httpx.HTTPError, httpx.InvalidURL, socksio.SOCKSError, OSError, ValueError) as error:
        raise ToolError(f"could not fetch {shown}: {error or type(error).__name__}") from error
    raise ToolError(f"{shown} redirects more than {_MOST_REDIRECTS} times")


async def _addresses(
    url: httpx.URL, resolve: Resolver, permits: Callable[[Address], bool]
) -> list[str]:
    if url.scheme not in ("http", "https") or not url.host:
        raise ToolError(f"'{one_line(str(url), 200)}' is not an http:// or https:// URL")
    try:
        addresses = list(dict.fromkeys(await in_thread(lambda: resolve(url.raw_host.decode()))))
    except OSError as error:
        raise ToolError(f"could not resolve {url.host}: {error.strerror or error}") from error
    for address in addresses:
        if not permits(ip_address(address)):
            raise ToolError(f"refused: {url.host} is a private or local address ({address})")
    return addresses


async def _get(url: httpx.URL, addresses: Sequence[str]) -> str | httpx.URL:
    """The text, or where a redirect points."""
    proxy = proxy_for(str(url))
    headers = {"Host": url.netloc.decode(), "User-Agent": f"chi/{VERSION}"}
    extensions = {} if proxy else {"sni_hostname": url.raw_host.decode()}
    failure: Exception = OSError("it has no address")
    # A transport, not a client: a client would follow the environment and parse redirects itself.
    async with httpx.AsyncHTTPTransport(trusted(), proxy=proxy) as transport:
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
    cut = f"\n[only the first {MAX_BYTES >> 20} MiB were fetched]" * (len(body) > MAX_BYTES)
    return text + cut


def _decoded(body: bytes, charset: str | None) -> str:
    declared = re.search(rb"""(?i)<meta[^>]+charset=["']?([\w-]+)""", body[:2048])
    if charset := charset or (declared[1].decode() if declared else None):
        with suppress(LookupError, ValueError):
            return well_formed(body.decode(charset, "replace")).removeprefix("\ufeff")
    return decode_text(body)
