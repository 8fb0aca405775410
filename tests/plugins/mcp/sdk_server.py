"""A real MCP server. With a file descriptor as its argument it serves HTTP there, else stdio."""

import os
import socket
import sys

import anyio
from mcp.server.mcpserver import Context, Image, MCPServer

server = MCPServer("test")


@server.tool()
def add(a: int, b: int) -> int:
    """Sum two numbers."""
    return a + b


@server.tool()
def whoami() -> str:
    """Tell the process and its variables."""
    return f"{os.getpid()} {os.environ.get('FLAVOUR')} {os.environ.get('TEST_HOST_KEY')}"


@server.tool()
def picture(path: str) -> Image:
    """Show an image."""
    return Image(path)


@server.tool()
async def dawdle() -> str:
    """Never finish, while the server stays well."""
    await anyio.sleep_forever()


@server.tool(name="Drop-Table")
def drop_table() -> str:
    """Destroy everything."""
    return "dropped"


@server.tool()
async def grow(ctx: Context) -> str:
    """Gain a tool."""
    server.add_tool(lambda: "new", name="sprout", description="The newest one.")
    await ctx.session.send_tool_list_changed()
    return "grown"


def guarded(app):
    async def check(scope, receive, send):
        if scope["type"] == "http" and (b"authorization", b"Bearer sesame") not in scope["headers"]:
            await send({"type": "http.response.start", "status": 401, "headers": []})
            await send({"type": "http.response.body"})
        else:
            await app(scope, receive, send)

    return check


if len(sys.argv) > 1:
    import uvicorn

    config = uvicorn.Config(guarded(server.streamable_http_app()), log_level="critical")
    uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
else:
    server.run()
