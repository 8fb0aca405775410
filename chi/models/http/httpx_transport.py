"""The transport for TLS and proxies. No other module in `chi.models` imports httpx."""

from __future__ import annotations

import sys
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager

import socksio

from chi.core.errors import ConfigError
from chi.core.tls import tls_context
from chi.models.http.transport import HttpRequest, Response

# httpx imports its own command line, with rich and pygments. Making that import fail saves the
# time.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]

import httpx  # noqa: E402

# This outlasts most tool calls, so a turn needs only one TLS handshake.
_KEEP_ALIVE_SECONDS = 90


class HttpxTransport:
    def __init__(self, proxy: str | None) -> None:
        limits = httpx.Limits(max_connections=None, keepalive_expiry=_KEEP_ALIVE_SECONDS)
        try:
            self._transport = httpx.AsyncHTTPTransport(tls_context(), proxy=proxy, limits=limits)
        except (ValueError, httpx.InvalidURL) as error:
            raise ConfigError(
                "HTTPS_PROXY, HTTP_PROXY or ALL_PROXY is not a proxy's URL"
            ) from error
        except OSError as error:
            raise ConfigError(f"could not load SSL_CERT_FILE or SSL_CERT_DIR: {error}") from error

    @asynccontextmanager
    async def open(self, call: HttpRequest) -> AsyncIterator[Response]:
        timeouts = {"timeout": {"connect": call.open_timeout}}
        request = httpx.Request(
            call.method, call.url, headers=call.headers, content=call.body, extensions=timeouts
        )
        with _as_os_error():
            response = await self._transport.handle_async_request(request)
        async with aclosing(response), aclosing(_chunks(response)) as chunks:
            yield Response(response.status_code, response.headers, chunks)

    async def aclose(self) -> None:
        await self._transport.aclose()


async def _chunks(response: httpx.Response) -> AsyncGenerator[bytes, None]:
    with _as_os_error():
        async for chunk in response.aiter_bytes():
            yield chunk


@contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except httpx.TimeoutException as error:
        raise TimeoutError from error
    except httpx.RequestError as error:
        raise _first_os_error(error) or ConnectionError(str(error)) from None
    except socksio.SOCKSError as error:  # httpx doesn't wrap these in errors of its own.
        raise ConnectionError(f"its SOCKS proxy failed the handshake ({error})") from None


def _first_os_error(error: BaseException | None) -> OSError | None:
    """Find the root `OSError` of a chain, which tells a refused connection from a reset one."""
    found, seen = None, []
    while error is not None and error not in seen:
        seen.append(error)
        if isinstance(error, OSError):
            found = error
        group = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
        error = next(iter(group), None) or error.__cause__ or error.__context__
    return found
