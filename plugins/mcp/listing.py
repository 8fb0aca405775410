"""What an MCP server says that it offers, and repairing common faults in that."""

from __future__ import annotations

from typing import Any, TypedDict


class ToolInfo(TypedDict):
    description: str
    schema: dict[str, Any]


class PromptInfo(TypedDict):
    description: str
    # For each argument in order, whether it is required.
    arguments: dict[str, bool]


class Listing(TypedDict):
    instructions: str
    tools: dict[str, ToolInfo]
    prompts: dict[str, PromptInfo]
    # The name of each resource, by its URI.
    resources: dict[str, str]


def mended_tools(tools: Any) -> list[dict[str, Any]]:
    """Repair a list of tools, since the SDK would refuse all of it for one faulty entry."""
    named = (one for one in tools if isinstance(one, dict) and isinstance(one.get("name"), str))
    return [
        {
            "name": tool["name"],
            "description": str(tool.get("description") or ""),
            "inputSchema": _mended_schema(tool.get("inputSchema")),
        }
        for tool in named
    ]


def _mended_schema(given: Any) -> dict[str, Any]:
    schema: dict[str, Any] = {**(given if isinstance(given, dict) else {}), "type": "object"}
    for key, kind in (("properties", dict), ("required", list), ("$schema", str)):
        if not isinstance(schema.get(key), kind):
            schema.pop(key, None)
    if "properties" in schema:
        each = schema["properties"].items()
        schema["properties"] = {name: one if isinstance(one, dict) else {} for name, one in each}
    if "required" in schema:
        schema["required"] = list(map(str, schema["required"]))
    return schema
