"""Tools from Model Context Protocol servers, behind two tools of a fixed size."""

import asyncio
import json
import re
from collections.abc import AsyncIterator, Iterable, Mapping
from itertools import islice
from typing import Any

from chi.plugin import Chi, ChiError, Context, Targets, ToolError, ToolResult, UsageError
from chi.plugin.helpers import estimate_tokens, nearest, one_line, plural, thousands

from .listing import ToolInfo
from .logins import Logins
from .offers import Offers, command_name, usage
from .results import convert
from .search import best
from .server import McpServer
from .settings import read_servers

_LISTED_RESOURCES = 20
NO_SERVERS = "No MCP server is configured. To add one: chi mcp add NAME -- COMMAND"


def register(chi: Chi) -> None:
    hub = ServerSet(
        {settings.name: McpServer(settings, chi.ctx) for settings in read_servers(chi.ctx)},
        Logins(chi.ctx),
    )
    chi.command("mcp", usage="[restart|login|logout SERVER]", anytime=True)(hub.command)
    if not hub.servers:
        return
    offered = "; ".join(server.settings.introduction for server in hub.servers.values())
    chi.tool(description=f"Find tools to run with mcp_call. Servers: {offered}", reads_only=True)(
        hub.find_mcp_tools
    )
    chi.tool(targets=targets, preview=preview)(hub.mcp_call)

    @chi.service(eager=True)
    async def connections() -> AsyncIterator[None]:
        yield
        await asyncio.gather(*map(hub.logins.cancel, hub.servers.values()))
        await asyncio.gather(*(server.stop() for server in hub.servers.values()))

    Offers(chi, hub.servers)
    for name, server in hub.servers.items():
        if server.settings.eager:
            chi.init(f"starting the MCP server {name}", quiet=True)(server.start)


def rule_name(tool: str) -> str:
    """Return a tool's name for guardrail rules: `files/Read-File` is `mcp_files_read_file`."""
    return "mcp_" + re.sub(r"[^a-z0-9]", "_", tool.lower())


def preview(arguments: Mapping[str, Any]) -> str:
    return f"{arguments['tool']} {json.dumps(arguments.get('args', {}), ensure_ascii=False)}"


def targets(arguments: Mapping[str, Any]) -> Targets:
    tool = arguments["tool"]
    return Targets(acts_as=rule_name(tool), args=arguments.get("args", {}), label=tool)


class ServerSet:
    def __init__(self, servers: dict[str, McpServer], logins: Logins) -> None:
        self.servers, self.logins = servers, logins

    async def find_mcp_tools(self, query: str = "", server: str = "") -> str:
        """Find MCP tools.

        Args:
            query: A few words; empty lists every name.
        """
        tools, problems = await catalog([self._server(server)] if server else self.servers.values())
        if problems and not tools:
            raise ToolError("\n".join(problems))
        found = best(query, tools)
        entries = [definition(name, tools[name]) for name in found]
        if not found:
            opening = "Nothing matches. " if query.strip() else ""
            entries = [f"{opening}The tools: {', '.join(tools) or 'none'}"]
        for name in dict.fromkeys(tool.partition("/")[0] for tool in found or tools):
            if said := (await self.servers[name].listing())["instructions"]:
                entries.append(f"The server {name} says of its use: {one_line(said, 2000)}")
        return "\n\n".join([*entries, *problems])

    async def mcp_call(self, tool: str, args: dict[str, Any] | None = None) -> ToolResult:
        """Call a tool that find_mcp_tools gave.

        Args:
            tool: SERVER/TOOL
        """
        server_name, slash, name = tool.partition("/")
        if not slash:
            raise ToolError(
                f"name the tool as SERVER/TOOL; the servers are {', '.join(self.servers)}"
            )
        server = self._server(server_name)
        tools = await server.tools()
        if name not in tools and name not in (tools := await server.tools(fresh=True)):
            guess = nearest(name, list(tools))
            hint = f"did you mean {server_name}/{guess}?" if guess else "use find_mcp_tools"
            raise ToolError(f"there is no tool {tool}; {hint}")
        result = convert(await server.call(name, args or {}), server.settings)
        if result.failed:
            return result._replace(text=f"{result.text}\n\n{definition(tool, tools[name])}")
        return result

    async def command(self, args: str, ctx: Context) -> str:
        """show MCP servers and their tools"""
        match args.split():
            case ["restart", name]:
                await self._server(name).restart()
            case ["login", name]:
                return await self.logins.begin(self._server(name))
            case ["login", name, address]:
                return await self.logins.finish(self._server(name), address)
            case ["logout", name]:
                return await self.logins.log_out(self._server(name))
            case [_, *_]:
                raise UsageError("usage: /mcp [restart|login|logout SERVER]")
        return "\n".join(await asyncio.gather(*map(report, self.servers.values()))) or NO_SERVERS

    def _server(self, name: str) -> McpServer:
        if name not in self.servers:
            raise ToolError(f"there is no MCP server {name}; there is: {', '.join(self.servers)}")
        return self.servers[name]


async def catalog(servers: Iterable[McpServer]) -> tuple[dict[str, ToolInfo], list[str]]:
    """Return the tools by SERVER/TOOL, and a message for each server that failed."""
    problems = []

    async def listed(server: McpServer) -> dict[str, ToolInfo]:
        try:
            tools = await server.tools(fresh=server.running)
        except ChiError as error:
            problems.append(str(error))
            return {}
        return {f"{server.settings.name}/{name}": info for name, info in tools.items()}

    lists = await asyncio.gather(*map(listed, servers))
    return {name: info for tools in lists for name, info in tools.items()}, problems


def definition(name: str, info: ToolInfo) -> str:
    schema = json.dumps(info["schema"], ensure_ascii=False, separators=(",", ":"))
    return f"{name}: {one_line(info['description'], 1000)}\nargs: {schema}"


async def report(server: McpServer) -> str:
    name = server.settings.name
    try:
        tools = await server.tools(fresh=server.running)
    except ChiError as error:
        return f"{name}: failed: {error}"
    tokens = {tool: estimate_tokens(len(definition(tool, info))) for tool, info in tools.items()}
    total = f"{plural(len(tools), 'tool')}, ~{thousands(sum(tokens.values()))} tokens"
    rows = (
        f"  {name}/{tool} (~{thousands(tokens[tool])} tokens) {one_line(info['description'], 60)}"
        for tool, info in tools.items()
    )
    listing = await server.listing()
    prompts = (
        f"  {usage(command_name(name, key), one)}  {one_line(one['description'], 60)}"
        for key, one in listing["prompts"].items()
    )
    resources = (f"  @{name}:{uri}  {title}" for uri, title in listing["resources"].items())
    heading = f"{name}: {server.state}; {total} if all were read"
    return "\n".join([heading, *rows, *prompts, *islice(resources, _LISTED_RESOURCES)])
