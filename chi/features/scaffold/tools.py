"""The tools that `lean` offers. None runs: `translation.py` turns each into a standard call.

A tiny model picks a tool by its name, so there is one for each thing that people ask for.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from chi.engine.tool import Tool
from chi.models.types import ToolSpec


def _plain(name: str, description: str, stands_for: str, *parameters: str) -> Tool:
    def run(**_: str) -> str:
        raise AssertionError(f"{name} was not translated")

    properties = {each: {"type": "string"} for each in parameters}
    schema = {"type": "object", "properties": properties, "required": list(parameters)}
    return Tool(run, name=name, description=description, parameters=schema, stands_for=stands_for)


# fmt: off
LEAN_TOOLS = (
    _plain("read_file", "Read a file, to answer a question about it.", "read", "path"),
    _plain("edit_file", "Change, set, fix or update text in a file.", "edit",
           "path", "old_text", "new_text"),
    _plain("add_line", "Add a new line to a file.", "edit", "path", "line"),
    _plain("remove_line", "Remove a line from a file.", "edit", "path", "line"),
    _plain("create_file", "Create a new file.", "write", "path", "content"),
    _plain("rename_file", "Give a file a new name.", "execute", "old_name", "new_name"),
    _plain("move_file", "Move a file to a folder.", "execute", "path", "folder"),
    _plain("copy_file", "Copy or back up a file.", "execute", "source", "destination"),
    _plain("delete_file", "Delete a whole file.", "execute", "path"),
    _plain("run_command", "Run a shell command.", "execute", "command"),
)
# fmt: on


def narrowed(name: str, **choices: Sequence[str]) -> ToolSpec:
    """A tool whose arguments, where they are named here, must be one of the given values."""
    spec = next(tool.spec for tool in LEAN_TOOLS if tool.name == name)
    closed = {key: {"enum": list(dict.fromkeys(values))} for key, values in choices.items()}
    properties = {**spec.parameters["properties"], **closed}
    return replace(spec, parameters={**spec.parameters, "properties": properties})
