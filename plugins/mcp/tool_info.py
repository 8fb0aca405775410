"""What a server says of one of its tools."""

from __future__ import annotations

from typing import Any, TypedDict


class ToolInfo(TypedDict):
    description: str
    schema: dict[str, Any]
