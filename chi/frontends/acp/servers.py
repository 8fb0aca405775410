"""Converts the editor's MCP servers into settings of the `mcp` bundle."""

from __future__ import annotations

import re

from chi.frontends.jsonrpc import Json, field


def server_settings(params: Json) -> Json:
    """Convert the servers. The bundle validates them, and warns of any that it can't use."""
    servers = {}
    for server in field(params, "mcpServers", list, []):
        name = re.sub(r"[^\w.-]+", "-", field(server, "name", str))
        if "url" in server:
            entry = {"url": field(server, "url", str), "headers": _pairs(server, "headers")}
        else:
            command = [field(server, "command", str), *field(server, "args", list, [])]
            entry = {"command": command, "env": _pairs(server, "env")}
        servers[name] = entry
    return {"servers": servers} if servers else {}


def _pairs(server: Json, key: str) -> dict[str, str]:
    pairs = field(server, key, list, [])
    return {field(pair, "name", str): field(pair, "value", str) for pair in pairs}
