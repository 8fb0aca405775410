"""Awaiting a Task where Python insists on a real string: in `json`, `re` and `"".join`.

Models trained on libraries whose calls block write `json.loads(llm_query(...))`. No method of a
Task can make that work, so a cell's calls to these functions have their arguments awaited first.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable
from typing import Any

from .tasks import Task, resolve

_TAKE_TEXT = {"loads", "literal_eval", "write"}
_TAKE_TEXT |= {"search", "match", "fullmatch", "findall", "finditer", "split", "sub", "subn"}


def _await_one(value: Any) -> Any:
    """Await a Task. Any other value is returned as it is, since the method may be the model's."""
    return value.result() if type(value) is Task else value


def _await_each(values: Iterable[Any]) -> list[Any]:
    items = list(values)
    return list(map(_await_one, items)) if Task in map(type, items) else items


# A parsed cell needs these names in its namespace.
AWAITERS = {"_await_one": _await_one, "_await_each": _await_each, "_await_deep": resolve}


def parse_cell(code: str, name: str) -> ast.Module:
    tree = ast.parse(code, name)
    for call in [node for node in ast.walk(tree) if isinstance(node, ast.Call)]:
        if awaiter := _awaiter_for(call.func):
            call.args = [_through(awaiter, argument) for argument in call.args]
    return tree


def _awaiter_for(function: ast.expr) -> str | None:
    match function:
        case ast.Attribute(ast.Constant(str()), "join"):
            return "_await_each"
        case ast.Attribute(ast.Name("json"), "dump" | "dumps"):
            return "_await_deep"
        case ast.Attribute(_, method) if method in _TAKE_TEXT:
            return "_await_one"
    return None


def _through(awaiter: str, argument: ast.expr) -> ast.expr:
    if isinstance(argument, ast.Starred):
        return argument
    name = ast.copy_location(ast.Name(awaiter, ast.Load()), argument)
    return ast.copy_location(ast.Call(name, [argument], []), argument)
