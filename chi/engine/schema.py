"""Derives a JSON Schema from a typed function, and checks a model's arguments against it."""

from __future__ import annotations

import inspect
import json
import math
import re
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Annotated, Any, Literal

from chi.core.errors import ToolError
from chi.core.text import nearest, one_line, well_formed

Schema = Mapping[str, Any]

CONTEXT_PARAMETER = "ctx"
_TYPE_NAMES = {str: "string", int: "integer", float: "number", bool: "boolean"}


def describe_function(function: Callable[..., Any]) -> tuple[str, Schema]:
    """Return a tool's description and parameters, from its docstring and signature.

    A parameter is described by `Annotated[T, "text"]` or by a line under `Args:`.
    """
    description, documented = _split_docstring(inspect.getdoc(function) or "")
    namespace = getattr(inspect.unwrap(function), "__globals__", {})
    properties: dict[str, Any] = {}
    required = []
    for name, parameter in inspect.signature(function).parameters.items():
        if name in ("self", CONTEXT_PARAMETER) or parameter.kind is parameter.VAR_KEYWORD:
            continue
        hint = parameter.annotation
        # Hints are evaluated singly, because the type of `ctx` may exist only for type checkers.
        properties[name] = _schema_of(eval(hint, namespace) if isinstance(hint, str) else hint)
        if name in documented:
            properties[name]["description"] = documented[name]
        if parameter.default is parameter.empty:
            required.append(name)
    schema = {"type": "object", "properties": properties, "required": required}
    return description, schema | {"additionalProperties": False}


def _split_docstring(text: str) -> tuple[str, dict[str, str]]:
    description, _, section = text.partition("\nArgs:\n")
    documented = {}
    if section:
        section = inspect.cleandoc("\n" + section.split("\n\n")[0])
        pieces = re.split(r"(?m)^(\w+)(?: \(.*?\))?:", section)[1:]
        documented = dict(zip(pieces[::2], map(one_line, pieces[1::2]), strict=True))
    return "\n".join(map(one_line, description.strip().split("\n\n"))), documented


def _schema_of(hint: Any) -> dict[str, Any]:
    origin, inner = typing.get_origin(hint) or hint, typing.get_args(hint)
    if origin is Annotated:
        notes = [note for note in inner[1:] if isinstance(note, str)]
        return _schema_of(inner[0]) | ({"description": notes[0]} if notes else {})
    if origin in (typing.Union, types.UnionType):
        choices = [_schema_of(choice) for choice in inner if choice is not type(None)]
        return choices[0] if len(choices) == 1 else {"anyOf": choices}
    if origin is Literal:
        return _schema_of(type(inner[0])) | {"enum": list(inner)}
    if origin in (list, tuple, Sequence):
        return {"type": "array", "items": _schema_of(inner[0]) if inner else {}}
    if origin in (dict, Mapping):
        return {"type": "object"}
    if origin in _TYPE_NAMES:
        return {"type": _TYPE_NAMES[origin]}
    if origin in (Any, object, inspect.Parameter.empty):
        return {}
    raise TypeError(f"a tool can't take {hint!r}; use str, int, float, bool, Literal, list or dict")


def synopsis(name: str, schema: Schema) -> str:
    """Return a signature such as `read(path, start_line?, end_line?)`."""
    required = schema.get("required", ())
    names = (key if key in required else key + "?" for key in schema.get("properties", {}))
    return f"{name}({', '.join(names)})"


def check_arguments(name: str, schema: Schema, given: Mapping[str, Any]) -> dict[str, Any]:
    """Convert `given` to the schema's types and drop nulls. A `ToolError` lists all problems."""
    properties, required = schema.get("properties", {}), schema.get("required", ())
    checked, problems = {}, []
    for key, value in given.items():
        if value is None:
            continue
        if key not in properties and schema.get("additionalProperties") is False:
            guess = nearest(key, list(properties))
            problems.append(f"unknown argument '{key}'" + (f" (use '{guess}')" if guess else ""))
            continue
        wanted = properties.get(key)
        try:
            checked[key] = _coerce(value, wanted if isinstance(wanted, Mapping) else {})
        except ValueError as error:
            # Models fill the optional arguments that they don't need with "".
            if value != "" or key in required:
                problems.append(f"'{key}' must be {error}, not {one_line(json.dumps(value), 60)}")
    problems += [f"'{key}' is missing" for key in required if given.get(key) is None]
    if problems:
        raise ToolError(f"{'; '.join(problems)}. Call it as {synopsis(name, schema)}")
    return checked


def _coerce(value: Any, schema: Schema) -> Any:
    """Convert a value, since small models quote numbers and lists. Raises what was expected."""
    kind = schema.get("type")
    if kind == "string":
        value = _as_string(value)
    elif kind in ("integer", "number"):
        value = _as_number(_unquoted(value), whole=kind == "integer")
    elif kind == "boolean":
        value = _unquoted(value.lower()) if isinstance(value, str) else value
        if value not in (True, False):
            raise ValueError("true or false")
        value = bool(value)
    elif kind == "array":
        value = _as_list(value, schema.get("items"))
    elif kind == "object" and not isinstance(value := _unquoted(value), dict):
        raise ValueError("a JSON object")
    if "enum" in schema and value not in schema["enum"]:
        raise ValueError("one of " + ", ".join(map(str, schema["enum"])))
    return value


def _unquoted(value: Any) -> Any:
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _as_string(value: Any) -> str:
    if isinstance(value, str):
        return well_formed(value)
    if isinstance(value, list):
        raise ValueError("a string")
    return json.dumps(value, ensure_ascii=False)


def _as_number(value: Any, *, whole: bool) -> int | float:
    if type(value) is int and abs(value) < 2**63:
        return value
    if type(value) is float and math.isfinite(value) and (value.is_integer() or not whole):
        return int(value) if whole else value
    raise ValueError("a whole number" if whole else "a number")


def _as_list(value: Any, items: Any) -> list[Any]:
    if not isinstance(listed := _unquoted(value), list):
        listed = [value] if value != "" else []
    try:
        return [_coerce(item, items if isinstance(items, Mapping) else {}) for item in listed]
    except ValueError as error:
        raise ValueError(f"a list, each item {error}") from None
