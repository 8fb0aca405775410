"""One connection to an MCP server, through the official SDK. Only this and `login` import it."""

import asyncio
import logging
import os
import sys
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any, TypeVar

import httpx2
from mcp import Client, ConnectionClosedError, MCPError, StdioServerParameters, stdio_client
from mcp.client.auth import OAuthClientProvider
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import METHOD_NOT_FOUND, UNSUPPORTED_PROTOCOL_VERSION

from chi.plugin.helpers import decode_text, describe, one_line, printable, proxy_for

from .listing import Listing, mended_tools
from .relay import MAX_LINE_BYTES
from .settings import ServerSettings

Answer = TypeVar("Answer")
Json = dict[str, Any]

_RELAY = Path(__file__).with_name("relay.py")
_MAX_PAGES = 100
_HANDSHAKE_REFUSED = (METHOD_NOT_FOUND, UNSUPPORTED_PROTOCOL_VERSION)

# The SDK logs a traceback for each line of junk, and Python would print those on the terminal.
logging.getLogger("mcp").setLevel(logging.CRITICAL + 1)


class McpConnection:
    """A connection.

    A task of its own holds the SDK's client, which one task must enter and leave.
    """

    def __init__(
        self,
        settings: ServerSettings,
        environment: dict[str, str],
        list_changed: Callable[[], None],
        login: OAuthClientProvider | None = None,
    ) -> None:
        self._login = login
        self._logging_in = bool(login and login.context.redirect_handler)
        # The HTTP error status of the last request, or 0.
        self._status = 0
        # True once the server has forgotten this session. The request that showed that didn't run.
        self.expired = False
        self._settings, self._environment, self._list_changed = settings, environment, list_changed
        self._stderr = tempfile.TemporaryFile("a+")  # noqa: SIM115
        self._client: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        self._holder = asyncio.create_task(self._hold())

    @property
    def is_open(self) -> bool:
        return self._client.done() and not (self._holder.done() or self.expired)

    async def open(self) -> None:
        await self._while_open(asyncio.shield(self._client))

    async def close(self) -> None:
        self._holder.cancel()
        await asyncio.gather(self._holder, return_exceptions=True)
        self._stderr.close()

    async def listing(self) -> Listing:
        client = self._client.result()
        able = client.server_capabilities
        listing = Listing(
            instructions=client.instructions or "", tools={}, prompts={}, resources={}
        )
        if able.tools is not None or not (able.prompts or able.resources):
            for tool in await self._pages(client.list_tools, "tools"):
                about = tool.description or ""
                listing["tools"][tool.name] = {"description": about, "schema": tool.input_schema}
        # An error in the lists of prompts or resources must not lose the tools.
        with suppress(MCPError, ValueError):
            for one in await self._pages(client.list_prompts, "prompts") if able.prompts else ():
                arguments = {each.name: bool(each.required) for each in one.arguments or ()}
                about = one.description or ""
                listing["prompts"][one.name] = {"description": about, "arguments": arguments}
        with suppress(MCPError, ValueError):
            found = await self._pages(client.list_resources, "resources") if able.resources else ()
            listing["resources"] = {str(one.uri): one.name for one in found}
        return listing

    async def _pages(self, fetch: Callable[..., Awaitable[Any]], key: str) -> list[Any]:
        """Fetch every page of a list, stopping if a cursor repeats."""
        found, cursors = [], [None]
        while len(cursors) <= _MAX_PAGES:
            page = await self._while_open(fetch(cursor=cursors[-1]))
            found += getattr(page, key)
            if not page.next_cursor or page.next_cursor in cursors:
                break
            cursors.append(page.next_cursor)
        return found

    async def call(self, name: str, arguments: dict[str, Any], hear: Callable[[str], None]) -> Json:
        """Call a tool. `hear` gets each progress report."""

        async def report(progress: float, total: float | None, message: str | None) -> None:
            hear(f"{progress:g}{f'/{total:g}' if total else ''} {message or ''}".strip())

        return await self._result(self._client.result().call_tool(name, arguments, None, report))

    async def prompt(self, name: str, arguments: dict[str, str]) -> Json:
        return await self._result(self._client.result().get_prompt(name, arguments))

    async def resource(self, uri: str) -> Json:
        return await self._result(self._client.result().read_resource(uri))

    async def _result(self, request: Awaitable[Any]) -> Json:
        self._status = 0
        try:
            result = await self._while_open(request)
        except MCPError as refusal:
            if isinstance(refusal, ConnectionClosedError) or self.expired or self._status == 401:
                raise
            return {"isError": True, "content": [{"text": self.explain(refusal)}]}
        return dict(result.model_dump(mode="json", by_alias=True, exclude_none=True))

    async def answers(self, seconds: float) -> bool:
        with suppress(Exception):
            await asyncio.wait_for(self.listing(), seconds)
            return True
        return False

    def explain(self, error: BaseException) -> str:
        error, settings = _first(error), self._settings
        text = one_line(str(error) if isinstance(error, MCPError) else describe(error), 300)
        if self._status == 401 and not self._logging_in:
            if "authorization" in map(str.lower, settings.headers):
                return "it refuses the token in its `headers` (HTTP 401)"
            return f"it wants a login (HTTP 401); the user can run /mcp login {settings.name}"
        if self._status in (404, 405) and not (self._client.done() or settings.sse):
            return f"HTTP {self._status}; check its `url`, or set `type: sse` for an older server"
        return f"{text} (HTTP {self._status})" if self._status else text

    async def _note_status(self, response: httpx2.Response) -> None:
        """Record the HTTP status, which the SDK's own errors don't give."""
        request = response.request
        # Ignore a login's requests, and a listening stream, which a server is free to refuse.
        is_mcp = "event-stream" in request.headers.get("accept", "")
        if is_mcp and (request.method == "POST" or self._settings.sse):
            self._status = response.status_code if response.is_error else 0
            self.expired |= self._status == 404 and "mcp-session-id" in request.headers

    def last_stderr_line(self) -> str:
        """Return the last line that the server wrote to stderr."""
        if self._stderr.closed:
            return ""
        descriptor = self._stderr.fileno()
        tail = os.pread(descriptor, 1000, max(os.fstat(descriptor).st_size - 1000, 0))
        return one_line(printable(decode_text(tail)).strip().rpartition("\n")[2], 200)

    async def _while_open(self, request: Awaitable[Answer]) -> Answer:
        """Await a request, failing it if the connection ends first.

        Otherwise it would wait for ever.
        """
        pending = asyncio.ensure_future(request)
        try:
            await asyncio.wait([pending, self._holder], return_when=asyncio.FIRST_COMPLETED)
            if pending.done():
                return pending.result()
        finally:
            pending.cancel()
        cause = None if self._holder.cancelled() else self._holder.exception()
        raise cause or ConnectionError("the connection is closed")

    async def _hold(self) -> None:
        try:
            # Try the older handshake first, since many servers hang or exit on the newer one.
            await self._serve("legacy")
        except* MCPError as errors:
            refusal = _first(errors)
            if self._client.done() or getattr(refusal, "code", 0) not in _HANDSHAKE_REFUSED:
                raise
            await self._serve("auto")

    async def _serve(self, mode: str) -> None:
        async def hear(message: object) -> None:
            if str(getattr(message, "method", "")).endswith("/list_changed"):
                self._list_changed()

        async with AsyncExitStack() as stack:
            transport = await self._transport(stack)
            client = Client(
                transport,
                mode=mode,
                message_handler=hear,
                cache=None,
                middleware=[_mend],
                validate_tool_results=False,
            )
            self._client.set_result(await stack.enter_async_context(client))
            await asyncio.Event().wait()

    async def _transport(self, stack: AsyncExitStack) -> Any:
        settings = self._settings
        if settings.url:
            # With a transport given, the client reads no proxy variable itself.
            route = httpx2.AsyncHTTPTransport(proxy=proxy_for(settings.url))
            http = httpx2.AsyncClient(
                auth=self._login,
                headers=settings.headers,
                timeout=None,
                transport=route,
                event_hooks={"response": [self._note_status]},
            )
            if settings.sse:
                return sse_client(
                    settings.url,
                    httpx_client_factory=lambda *_, **__: http,
                    max_sse_event_size=MAX_LINE_BYTES,
                )
            await stack.enter_async_context(http)
            return streamable_http_client(
                settings.url, http_client=http, max_sse_event_size=MAX_LINE_BYTES
            )
        program, args = sys.executable, ["-I", "-S", str(_RELAY), *settings.command]
        env = self._environment | settings.env
        parameters = StdioServerParameters(command=program, args=args, env=env, cwd=settings.cwd)
        return stdio_client(parameters, self._stderr)


async def _mend(message: Any, call_next: Any) -> Json:
    result: Json = await call_next(message)
    if message.method == "tools/list" and isinstance(result.get("tools"), list):
        return result | {"tools": mended_tools(result["tools"])}
    return result


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
