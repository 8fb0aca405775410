"""Translating chi's tool calls to and from the names that Claude Code's hook scripts expect."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any

from chi.core.messages import ToolCall
from chi.engine.tool import ToolResult

_TOOLS = {
    "execute": "Bash",
    "task_create": "Bash",
    "read": "Read",
    "write": "Write",
    "edit": "Edit",
    "grep": "Grep",
    "glob": "Glob",
    "web_fetch": "WebFetch",
    "web_search": "WebSearch",
    "delegate": "Task",
    "ask_user_question": "AskUserQuestion",
}
_FILE_ARGUMENTS = {"path": "file_path", "old_text": "old_string", "new_text": "new_string"}
_ARGUMENTS = {
    **dict.fromkeys(("read", "write", "edit"), _FILE_ARGUMENTS),
    "delegate": {"task": "prompt"},
}
_STREAMS = r"(?s)(?:stdout:\n(.*?)\n)?(?:stderr:\n(.*?)\n)?(?:\[sandbox: [^\n]*\n)*exit: \d+[^\n]*"


def tool_name(call: ToolCall) -> str:
    if call.name == "mcp_call":
        return "mcp__" + str(_arguments(call).get("tool")).replace("/", "__", 1)
    return _TOOLS.get(call.name, call.name)


def tool_input(call: ToolCall, cwd: Path) -> dict[str, Any]:
    arguments = _arguments(call)
    if call.name == "mcp_call":
        return dict(arguments.get("args") or {})
    names = _ARGUMENTS.get(call.name, {})
    renamed = {names.get(name, name): value for name, value in arguments.items()}
    if names is _FILE_ARGUMENTS and "file_path" in renamed:
        path = cwd / os.path.expanduser(renamed["file_path"])
        renamed["file_path"] = os.path.normpath(path)
    if call.name == "task_create":
        renamed["run_in_background"] = True
    return renamed


def updated_arguments(call: ToolCall, updated_input: dict[str, Any]) -> dict[str, Any]:
    if call.name == "mcp_call":
        return _arguments(call) | {"args": updated_input}
    ours = {theirs: name for name, theirs in _ARGUMENTS.get(call.name, {}).items()}
    updates = {ours.get(name, name): value for name, value in updated_input.items()}
    updates.pop("run_in_background", None)
    return _arguments(call) | updates


def tool_response(result: ToolResult) -> dict[str, Any]:
    response: dict[str, Any] = {"success": result.status == "ok", "output": result.text}
    if result.exit_code is not None:
        streams = re.fullmatch(_STREAMS, result.text)
        stdout, stderr = streams.groups("") if streams else (result.text, "")
        response |= {"stdout": stdout, "stderr": stderr, "exit_code": result.exit_code}
    return response


def _arguments(call: ToolCall) -> dict[str, Any]:
    return {} if isinstance(call.arguments, str) else dict(call.arguments)
