"""`/mcp login` and `/mcp logout`. A login goes on in the background while its user is away."""

import asyncio
from typing import TYPE_CHECKING

from chi.plugin import ChiError, Context, UsageError

from .server import McpServer, load_sdk

if TYPE_CHECKING:
    from .login import Login

_LOGIN_SECONDS = 600


class Logins:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._open: dict[McpServer, tuple[Login, asyncio.Task[str]]] = {}

    async def begin(self, server: McpServer) -> str:
        name = server.settings.name
        if not server.settings.url:
            raise UsageError(f"{name} is a program, and only a server with a `url` has a login")
        await load_sdk()
        from .login import Login, open_browser

        await self.cancel(server)
        login = Login(server.login_file, server.settings)
        task = asyncio.create_task(self._run(server, login))
        self._open[server] = login, task
        patience = server.settings.timeout
        await asyncio.wait(
            [task, login.page], timeout=patience, return_when=asyncio.FIRST_COMPLETED
        )
        if not login.page.done():
            task.cancel()
            problem = task.result() if task.done() else f"it gave no answer in {patience:g} s"
            if problem:
                raise ChiError(f"could not log in to {name}: {problem}")
            return f"{name} asks for no login"
        if self._ctx.attended:
            await open_browser(login.page.result())
        return (
            f"To log in to {name}, open:\n{login.page.result()}\n"
            f"From another machine, send the address that you end up at: /mcp login {name} ADDRESS"
        )

    async def finish(self, server: McpServer, address: str) -> str:
        name = server.settings.name
        if server not in self._open or not self._open[server][0].hear(address):
            raise UsageError(f"no login waits for that address; start with /mcp login {name}")
        if problem := await self._open[server][1]:
            raise ChiError(f"could not log in to {name}: {problem}")
        return f"logged in to {name}"

    async def log_out(self, server: McpServer) -> str:
        await self.cancel(server)
        await server.stop()
        server.login_file.unlink(missing_ok=True)
        return f"logged out of {server.settings.name}"

    async def cancel(self, server: McpServer) -> None:
        if found := self._open.pop(server, None):
            found[1].cancel()
            await asyncio.wait([found[1]])

    async def _run(self, server: McpServer, login: "Login") -> str:
        """Run a login to its end. Return what went wrong, or "" if nothing did."""
        name, problem = server.settings.name, ""
        try:
            async with asyncio.timeout(_LOGIN_SECONDS):
                problem = await _connect_once(server, login)
            if not problem:
                await server.reconnect()
        except (OSError, ChiError) as error:
            problem = str(error) or f"nobody finished it in {_LOGIN_SECONDS // 60} minutes"
        if login.page.done() and problem:
            self._ctx.notify(f"could not log in to {name}: {problem}", "warning")
        elif login.page.done():
            self._ctx.notify(f"logged in to {name}")
        return problem


async def _connect_once(server: McpServer, login: "Login") -> str:
    from .connection import McpConnection

    async with login as provider:
        connection = McpConnection(server.settings, {}, lambda: None, provider)
        try:
            await connection.open()
            await connection.listing()
        except Exception as error:
            return connection.explain(error)
        finally:
            await connection.close()
    return ""
