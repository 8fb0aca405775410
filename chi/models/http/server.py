"""The HTTP client for one model server: its key, its connections and its redirects."""

from __future__ import annotations

import asyncio
import os
import re
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from typing import Any, NamedTuple
from urllib.parse import urljoin, urlsplit

from chi.config.hosts import Host
from chi.config.load import Config
from chi.config.secrets import MASK
from chi.core.errors import ModelError
from chi.core.proxy import proxy_for
from chi.core.version import VERSION
from chi.models import faults
from chi.models.faults import Fault
from chi.models.http.transport import HttpRequest, Response, Transport
from chi.models.loose_json import parse
from chi.models.quirks import habits
from chi.models.wire.encoding import dump

_MAX_REDIRECTS = 3
_MAX_JSON_BYTES = 32 * 2**20
_RESTART = "a session that is running sees a new value only after `chi sessions restart`"


class Endpoint(NamedTuple):
    url: str
    key: str | None


Locator = Callable[[], AbstractAsyncContextManager[Endpoint]]


class HostClient:
    def __init__(
        self, host: Host, config: Callable[[], Config], locate: Locator | None = None
    ) -> None:
        """`locate` starts a server that isn't always running, and keeps it up for the request."""
        self.host = host
        self._config = config
        self._locate = locate or (lambda: nullcontext(Endpoint(host.url, _key(host))))
        self._transport: Transport | None = None
        self._has_answered = False
        self._key: str | None = None

    @property
    def label(self) -> str:
        return "the embedded engine" if self.host.embedded else f"the server at {self.host.address}"

    @asynccontextmanager
    async def request(
        self,
        path: str,
        body: bytes = b"",
        headers: Mapping[str, str] | None = None,
        *,
        native: bool = False,
    ) -> AsyncIterator[Response]:
        """Yield a successful response, or raise a `Fault`. A `native` path is not under `/v1`."""
        async with self._locate() as endpoint:
            self._key = endpoint.key
            base, _, query = endpoint.url.partition("?")
            url = (base.removesuffix("/v1") if native else base) + path
            url += ("&" if "?" in url else "?") + query if query else ""
            all_headers = {**self._headers(body), **(headers or {})}
            timeout = self._config().number("server.open_timeout")
            call = HttpRequest("POST" if body else "GET", url, all_headers, body, timeout)
            self._transport = self._transport or transport_for(url)
            try:
                for _ in range(_MAX_REDIRECTS + 1):
                    async with self._transport.open(call) as response:
                        self._has_answered = True
                        if response.status < 300:
                            yield response
                            return
                        text = self.masked(await _text(response, faults.MAX_ERROR_BYTES))
                    if response.status >= 400:
                        raise faults.from_response(response.status, text, response.headers)
                    call = _redirected(call, response)
            except OSError as error:
                raise faults.from_connection(error, has_answered=self._has_answered) from error
            raise Fault("redirects in a loop", "bad_request")

    async def fetch(
        self, path: str, seconds: float, payload: object = None, *, native: bool = False
    ) -> Any:
        """Make one quick request, without retries. Return its JSON, or None if it has none."""
        body = b"" if payload is None else dump(payload)
        # Starting the embedded engine is not part of the time allowed.
        async with self._locate():
            try:
                async with asyncio.timeout(seconds), self.request(path, body, native=native) as got:
                    return parse(await _text(got, _MAX_JSON_BYTES))
            except TimeoutError as error:
                raise Fault(f"did not answer in {seconds:g} s", "connection") from error

    def explain(self, fault: Fault) -> ModelError:
        """Turn a fault into an error for the user, which names the server and the fix."""
        text = f"{self.label} {fault}"
        if fault.kind == "auth" and self.host.key_variable:
            text += f". Check the key in {self.host.key_variable} (api_key_env); {_RESTART}"
        elif fault.kind == "auth":
            text += ". It wants a key: set `api_key_env`, as `chi bootstrap --key-env VAR` does"
        elif "unexpected endpoint" in fault.error_text or (
            fault.status in (404, 405) and "/v1" not in self.host.url
        ):
            text += ". This host's url may need to end in /v1"
        return ModelError(
            self.masked(text),
            fault.kind,
            retryable=fault.retryable,
            overflow=fault.overflow,
            window_tokens=fault.window_tokens,
            prompt_tokens=fault.prompt_tokens,
        )

    def masked(self, text: str) -> str:
        """Mask the API key in `text`, because servers quote a wrong key in their errors."""
        if not self._key:
            return text
        edge = r"\b" if len(self._key) < 8 else ""
        return re.sub(edge + re.escape(self._key) + edge, MASK, text)

    async def aclose(self) -> None:
        if self._transport:
            await self._transport.aclose()

    def _headers(self, body: bytes) -> dict[str, str]:
        headers = {"User-Agent": f"chi/{VERSION}", "Accept-Encoding": "identity"}
        if body:
            headers["Content-Type"] = "application/json"
        if self.host.api == "anthropic":
            headers["anthropic-version"] = "2023-06-01"
        if self._key and self.host.api == "anthropic":
            headers["x-api-key"] = self._key
        if self._key and habits(self.host.address).takes_bearer:
            headers["Authorization"] = f"Bearer {self._key}"
        return headers


def _key(host: Host) -> str | None:
    if not host.key_variable:
        return None
    key = os.environ.get(host.key_variable, "").strip()
    if not re.fullmatch(r"[ -~]+", key):
        problem = "holds characters that no key has" if key else "is not set"
        raise ModelError(
            f"{host.key_variable}, the key of host '{host.name}', {problem}; {_RESTART}",
            "auth",
        )
    return key


async def _text(response: Response, limit: int) -> str:
    data = bytearray()
    try:
        async for chunk in response.chunks:
            data += chunk
            if len(data) > limit:
                break
    except OSError:
        if response.status < 300:  # For an error, the status says enough without the body.
            raise
    return data.decode("utf-8-sig", "replace")


def _redirected(call: HttpRequest, response: Response) -> HttpRequest:
    """Follow a redirect, but refuse one that leads to another server."""
    location = response.headers.get("location", "")
    try:
        target = urlsplit(urljoin(call.url, location))
    except ValueError:
        target = None
    if not target or not re.fullmatch(r"[!-~]+", location):
        raise Fault(f"answered HTTP {response.status} with no usable address", "bad_request")
    if target[:2] != urlsplit(call.url)[:2]:
        where = f"{target.scheme}://{target.netloc.rpartition('@')[2]}"
        raise Fault(
            f"redirects to {where}, where chi won't take your key or your messages; "
            "if you trust it, put it in this host's url",
            "bad_request",
        )
    return call._replace(url=target.geturl())


def transport_for(url: str) -> Transport:
    """Choose the transport. httpx is slow to import, so only TLS and proxies use it."""
    proxy = proxy_for(url)
    if url.startswith("http:") and not proxy:
        from chi.models.http.plain_transport import PlainTransport

        return PlainTransport()
    from chi.models.http.httpx_transport import HttpxTransport

    return HttpxTransport(proxy)
