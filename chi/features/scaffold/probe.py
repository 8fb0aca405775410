"""A short test, on made-up files, of whether a model can work with tools by itself."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from chi.core.errors import ModelError
from chi.core.events import EventSink
from chi.core.messages import ToolCall
from chi.features.scaffold.choice import Scaffold, remember
from chi.models.calls.side_call import ask_model
from chi.models.loose_json import mapping
from chi.models.types import ChatMessage, Model, Reply, Request, ToolSpec

Ask = Callable[[Request], Awaitable[Reply]]

_MAX_STEPS, _MAX_TOKENS = 6, 200
_MAX_MISTAKES = 2
_SYSTEM = "You work in the user's project. Use the tools to do what the user asks."
_TASK = "Double the value of POOL_SIZE."
# The first hit is a trap for a model that edits whatever it is shown.
_FILES = {
    "NEWS.md": "1.2: POOL_SIZE = 4 is new",
    "db/pool.py": "from db.limits import BASE\nPOOL_SIZE = 7  # per worker",
}
_PLACE, _DONE = "db/pool.py", ("14", "7 * 2", "2 * 7", "7*2")


def _spec(name: str, description: str, *parameters: str) -> ToolSpec:
    properties = {each: {"type": "string"} for each in parameters}
    schema = {"type": "object", "properties": properties, "required": list(parameters)}
    return ToolSpec(name, description, schema)


_TOOLS = (
    _spec("grep", "Search all files for a word.", "pattern"),
    _spec("read", "Read a file.", "path"),
    _spec("edit", "Replace exact text in a file.", "path", "old_text", "new_text"),
)


async def probe(model: Model, emit: EventSink) -> Scaffold | None:
    """Probe the model and store the result. Returns None if its server refuses the probe."""
    info = await model.info()
    try:
        seen = await _judged(partial(ask_model, model, emit=emit), takes_tools=info.tools)
    except ModelError as error:
        if error.kind not in ("bad_request", "server"):
            raise
        return None  # This says nothing about the model, so the next turn tries again.
    remember(model.ref, info, seen)
    return seen


async def _judged(ask: Ask, *, takes_tools: bool) -> Scaffold:
    """Tries the server's own tool calls, and constrained ones if the model made no call there."""
    if takes_tools:
        made_calls, failure = await _trial(ask, constrained=False)
        if not failure:
            return Scaffold("full", "it did a probe's task with tools")
        if made_calls:
            return Scaffold("lean", f"in a probe it {failure}")
    _, failure = await _trial(ask, constrained=True)
    if failure:
        return Scaffold("lean", f"in a probe with constrained calls it {failure}")
    return Scaffold("full", "it did a probe's task only with constrained calls", constrained=True)


async def _trial(ask: Ask, *, constrained: bool) -> tuple[bool, str]:
    """Return whether the model made any call, and how it failed ("" if it did the task)."""
    request = Request(
        _SYSTEM,
        [ChatMessage("user", _TASK)],
        _TOOLS,
        thinking="off",
        max_tokens=_MAX_TOKENS,
        sampling={"temperature": 0},
        constrains_calls=constrained,
    )
    mistakes = 0
    for step in range(_MAX_STEPS):
        reply = await ask(request)
        if not reply.calls:
            return step > 0, "stopped before the task was done" if step else "called no tool"
        results = []
        for call in reply.calls:
            arguments = mapping(call.arguments)
            if call.name == "edit" and _would_apply(arguments):
                return True, "" if _is_right(arguments) else "made a wrong edit"
            text = _result(call, arguments)
            if text.startswith("Error"):
                mistakes += 1
            results.append(ChatMessage("tool", text, call_id=call.id))
        if mistakes > _MAX_MISTAKES:
            return True, "made up paths or text"
        calls = tuple(replace(call, arguments=mapping(call.arguments)) for call in reply.calls)
        said = ChatMessage("assistant", reply.text, calls=calls, provider_data=reply.provider_data)
        request = replace(request, messages=[*request.messages, said, *results])
    return True, "went round in circles"


def _path(arguments: Mapping[str, Any]) -> str:
    return str(arguments.get("path")).removeprefix("./")


def _would_apply(edit: Mapping[str, Any]) -> bool:
    return bool(old := edit.get("old_text")) and str(old) in _FILES.get(_path(edit), "")


def _is_right(edit: Mapping[str, Any]) -> bool:
    return _path(edit) == _PLACE and any(value in str(edit.get("new_text")) for value in _DONE)


def _result(call: ToolCall, arguments: Mapping[str, Any]) -> str:
    if call.name == "grep":
        hits = (
            f"{path}:{number}:{line}"
            for path, text in _FILES.items()
            for number, line in enumerate(text.split("\n"), 1)
            if "POOL" in line and "POOL" in str(arguments.get("pattern")).upper()
        )
        return "\n".join(hits) or "No matches."
    if _path(arguments) not in _FILES:
        return f"Error: there is no file {_path(arguments)}. Use grep to find the place."
    if call.name == "read":
        return _FILES[_path(arguments)]
    return "Error: old_text is not in the file."
