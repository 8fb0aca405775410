"""One server over a session's life: its cached tool list, its starts and its failures."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

from chi.plugin import Context, ToolError
from chi.plugin.helpers import missing_extra, one_line, read_json_object, write_json

from .closing import ConnectionCloser
from .listing import Listing, ToolInfo
from .settings import ServerSettings

if TYPE_CHECKING:
    from .connection import McpConnection

Answer = TypeVar("Answer")

_CACHE_SECONDS = 24 * 3600
_RESTARTS = 3
_PROBE_SECONDS = 2
_MAX_TIMEOUTS = 30


class McpServer:
    def __init__(self, settings: ServerSettings, ctx: Context) -> None:
        self.settings = settings
        self._ctx = ctx
        self.on_listing: Callable[[Listing], None] = lambda _: None
        self._connection: McpConnection | None = None
        self._closer = ConnectionCloser()
        self._starting = asyncio.Lock()
        # The number of failures since the server last answered a call, and the last of them.
        self._failures = 0
        self._problem = ""

    @property
    def running(self) -> bool:
        return self._connection is not None and self._connection.is_open

    @property
    def _cache(self) -> Path:
        return self._ctx.data_dir / f"tools-{self.settings.name}.json"

    @property
    def state(self) -> str:
        if self.running:
            return "running"
        return f"failed ({self._problem})" if self._problem else "starts at its first call"

    @property
    def login_file(self) -> Path:
        return self._ctx.data_dir / f"login-{self.settings.name}.json"

    def cached(self) -> Listing | None:
        saved = read_json_object(self._cache)
        return cast(Listing, saved) if _is_current(saved, self.settings.cache_key) else None

    async def listing(self, *, fresh: bool = False) -> Listing:
        """Return what the server offers. A cached listing doesn't start the server."""
        if fresh or not (listing := self.cached()):
            listing = await self._ask("list its tools", lambda connection: connection.listing())
            stamp = {"key": self.settings.cache_key, "saved_at": time.time()}
            write_json(self._cache, {**stamp, **listing}, sync=False)
            self.on_listing(listing)
        return listing

    async def tools(self, *, fresh: bool = False) -> dict[str, ToolInfo]:
        """Return the tools that the `tools` setting allows."""
        from wcmatch import fnmatch

        return {
            name: info
            for name, info in (await self.listing(fresh=fresh))["tools"].items()
            if fnmatch.fnmatch(name, self.settings.tools, flags=fnmatch.CASE | fnmatch.DOTMATCH)
        }

    async def call(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """Call a tool. Each progress report is shown, and extends the call's timeout."""
        timeout, loop = self.settings.timeout, asyncio.get_running_loop()
        clocks: list[asyncio.Timeout] = []
        latest = loop.time() + timeout * _MAX_TIMEOUTS
        with ExitStack() as showing:
            node = cache(
                lambda: showing.enter_context(self._ctx.progress(f"{self.settings.name}/{name}"))
            )

            def hear(progress: str) -> None:
                with suppress(RuntimeError):  # This raises if the call is already over.
                    clocks[-1].reschedule(min(loop.time() + timeout, latest))
                    node().update(one_line(progress, 80))

            result = await self._ask(
                f"run {name}", lambda to: to.call(name, arguments, hear), clocks
            )
        self._failures = 0
        return result

    async def prompt(self, name: str, arguments: dict[str, str]) -> dict[str, Any]:
        return await self._ask(f"fill in {name}", lambda to: to.prompt(name, arguments))

    async def resource(self, uri: str) -> dict[str, Any]:
        return await self._ask(f"read {uri}", lambda to: to.resource(uri))

    async def start(self) -> None:
        await self.tools(fresh=True)

    async def restart(self) -> None:
        await self.stop()
        await self.reconnect()

    async def reconnect(self) -> None:
        """Open a new connection. Requests in flight finish on the old one."""
        async with self._starting:
            self._discard()
            self._failures = 0
        await self.start()

    async def stop(self) -> None:
        self._discard()
        await self._closer.close_all()

    async def _ask(
        self,
        what: str,
        request: "Callable[[McpConnection], Awaitable[Answer]]",
        clocks: list[asyncio.Timeout] | None = None,
        *,
        again: bool = True,
    ) -> Answer:
        """Make a request. Its timeout is added to `clocks`, so that the caller can extend it."""
        connection = await self._connected()
        try:
            async with asyncio.timeout(self.settings.timeout) as clock:
                if clocks is not None:
                    clocks.append(clock)
                with self._closer.keep_open(connection):
                    return await request(connection)
        except TimeoutError as error:
            problem = f"did not {what} in {self.settings.timeout:g} s"
            # Keep the server, and its state, if it still answers. Only one tool was slow.
            if await connection.answers(_PROBE_SECONDS):
                raise ToolError(f"the MCP server {self.settings.name} {problem}") from error
            raise self._failed(connection, problem) from error
        except Exception as error:
            if connection.expired and again:
                return await self._ask(what, request, clocks, again=False)
            raise self._failed(
                connection, f"failed to {what}: {connection.explain(error)}"
            ) from error

    async def _connected(self) -> "McpConnection":
        async with self._starting:
            if self._connection and self._connection.is_open:
                return self._connection
            if self._failures > _RESTARTS:
                name = self.settings.name
                raise ToolError(
                    f"the MCP server {name} {self._problem}, and {_RESTARTS} restarts didn't help; "
                    f"the user can try again with /mcp restart {name}"
                )
            self._discard()
            await load_sdk()
            if script := self.settings.changed_script():
                raise ToolError(
                    f"the MCP server {self.settings.name} was not started: {script} has changed "
                    "since the user trusted it; they can trust it again with /trust"
                )
            from .connection import McpConnection
            from .login import saved_login

            # Set this as for a command, so that a `chi mcp` among the servers knows who is calling.
            inside = {"SAMAGOTCHI_PARENT_SESSION": self._ctx.session_id or ""}
            environment = self._ctx.environment() | inside
            login = saved_login(self.login_file, self.settings) if self.settings.url else None
            connection = McpConnection(self.settings, environment, self._note_change, login)
            self._connection = connection
            try:
                async with asyncio.timeout(self.settings.startup_timeout):
                    await connection.open()
            except TimeoutError as error:
                problem = f"did not start in {self.settings.startup_timeout:g} s (startup_timeout)"
                raise self._failed(connection, problem) from error
            except Exception as error:
                raise self._failed(
                    connection, f"did not start: {connection.explain(error)}"
                ) from error
            self._problem = ""
            return connection

    def _note_change(self) -> None:
        self._cache.unlink(missing_ok=True)

    def _failed(self, connection: "McpConnection", problem: str) -> ToolError:
        if words := connection.last_stderr_line():
            problem += f" (its last line: {words})"
        if connection is self._connection:
            self._failures, self._problem = self._failures + 1, problem
            self._discard()
        return ToolError(f"the MCP server {self.settings.name} {problem}")

    def _discard(self) -> None:
        if self._connection:
            self._closer.close_when_idle(self._connection)
        self._connection = None


def _is_current(cached: dict[str, Any], key: str) -> bool:
    try:
        sound = all(info.keys() == {"description", "schema"} for info in cached["tools"].values())
        return (
            sound
            and all(
                one.keys() == {"description", "arguments"} for one in cached["prompts"].values()
            )
            and isinstance(cached["resources"], dict)
            and isinstance(cached["instructions"], str)
            and cached["key"] == key
            and 0 <= time.time() - cached["saved_at"] < _CACHE_SECONDS
        )
    except (AttributeError, KeyError, TypeError):
        return False


async def load_sdk() -> None:
    """Import the SDK in a thread, as that takes about a second and the session must respond."""
    try:
        await asyncio.to_thread(import_module, "mcp.client.client")
    except ImportError as error:
        raise missing_extra("mcp", "calling an MCP server") from error
