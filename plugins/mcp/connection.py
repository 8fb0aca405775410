"""One run of a server, through the official SDK. No other module here imports the SDK."""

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
from mcp.client.streamable_http import streamable_http_client
from mcp.types import METHOD_NOT_FOUND, UNSUPPORTED_PROTOCOL_VERSION, ToolListChangedNotification

from chi.plugin.helpers import decode_text, describe, one_line, printable, proxy_for

from .settings import Settings
from .tool_info import ToolInfo

Answer = TypeVar("Answer")

_RELAY = Path(__file__).with_name("relay.py")
_MAX_PAGES = 100
_HANDSHAKE_REFUSED = (METHOD_NOT_FOUND, UNSUPPORTED_PROTOCOL_VERSION)

# The SDK logs a traceback for each line of junk, and Python would print those on the terminal.
logging.getLogger("mcp").setLevel(logging.CRITICAL + 1)


class Connection:
    """The SDK's client must be entered and left by one task, so a task of its own holds it."""

    def __init__(
        self, settings: Settings, environment: dict[str, str], list_changed: Callable[[], None]
    ) -> None:
        self._settings, self._environment, self._list_changed = settings, environment, list_changed
        self._stderr = tempfile.TemporaryFile("a+")  # noqa: SIM115
        self._client: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        self._holder = asyncio.create_task(self._hold())

    @property
    def is_open(self) -> bool:
        return self._client.done() and not self._holder.done()

    async def open(self) -> None:
        await self._while_open(asyncio.shield(self._client))

    async def close(self) -> None:
        self._holder.cancel()
        await asyncio.gather(self._holder, return_exceptions=True)
        self._stderr.close()

    async def list_tools(self) -> dict[str, ToolInfo]:
        tools: dict[str, ToolInfo] = {}
        cursor = None
        for _ in range(_MAX_PAGES):
            page = await self._while_open(self._client.result().list_tools(cursor=cursor))
            for tool in page.tools:
                tools[tool.name] = {
                    "description": tool.description or "",
                    "schema": tool.input_schema,
                }
            if not (cursor := page.next_cursor):
                return tools
        raise ValueError(f"its list goes on for over {_MAX_PAGES} pages")

    async def call(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            result = await self._while_open(self._client.result().call_tool(name, arguments))
        except ConnectionClosedError:
            raise
        except MCPError as refusal:
            return {"isError": True, "content": [{"text": str(refusal)}]}
        return result.model_dump(mode="json", by_alias=True, exclude_none=True)

    async def answers(self, seconds: float) -> bool:
        with suppress(Exception):
            await asyncio.wait_for(self.list_tools(), seconds)
            return True
        return False

    def explain(self, error: BaseException) -> str:
        error = _first(error)
        return one_line(str(error) if isinstance(error, MCPError) else describe(error), 300)

    def last_words(self) -> str:
        """The last line that it wrote to stderr."""
        if self._stderr.closed:
            return ""
        descriptor = self._stderr.fileno()
        tail = os.pread(descriptor, 1000, max(os.fstat(descriptor).st_size - 1000, 0))
        return one_line(printable(decode_text(tail)).strip().rpartition("\n")[2], 200)

    async def _while_open(self, request: Awaitable[Answer]) -> Answer:
        """A transport's failure ends the holder, and would leave a request waiting."""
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
            # The older handshake first: many servers hang or exit on the newer one's opening.
            await self._serve("legacy")
        except* MCPError as errors:
            refusal = _first(errors)
            if self._client.done() or getattr(refusal, "code", 0) not in _HANDSHAKE_REFUSED:
                raise
            await self._serve("auto")

    async def _serve(self, mode: str) -> None:
        async def hear(message: object) -> None:
            if isinstance(message, ToolListChangedNotification):
                self._list_changed()

        async with AsyncExitStack() as stack:
            transport = await self._transport(stack)
            client = Client(
                transport, mode=mode, message_handler=hear, cache=None, validate_tool_results=False
            )
            self._client.set_result(await stack.enter_async_context(client))
            await asyncio.Event().wait()

    async def _transport(self, stack: AsyncExitStack) -> Any:
        settings = self._settings
        if settings.url:
            # With a transport given, the client reads no proxy variable itself.
            route = httpx2.AsyncHTTPTransport(proxy=proxy_for(settings.url))
            http = httpx2.AsyncClient(headers=settings.headers, timeout=None, transport=route)
            return streamable_http_client(
                settings.url, http_client=await stack.enter_async_context(http)
            )
        program, args = sys.executable, ["-I", "-S", str(_RELAY), *settings.command]
        env = self._environment | settings.env
        parameters = StdioServerParameters(command=program, args=args, env=env, cwd=settings.cwd)
        return stdio_client(parameters, self._stderr)


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
