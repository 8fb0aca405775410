"""Reading YAML that a person wrote."""

from __future__ import annotations

import math
from itertools import chain
from pathlib import Path
from typing import Any

from chi.core.errors import ConfigError, StorageError
from chi.core.files import read_text

_MAX_REPEATED = 100_000


def read_mapping(path: Path) -> dict[str, Any]:
    """Return the file's top-level mapping, or `{}` for an empty file."""
    try:
        return parse_mapping(read_text(path), str(path))
    except StorageError as error:
        raise ConfigError(str(error)) from error


def parse_mapping(text: str, name: str) -> dict[str, Any]:
    """Parse YAML text into a mapping. An error gives `name`, the line and the cause."""
    import yaml

    try:
        data = _load(text)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise ConfigError(f"{name}{_explain(text, error)}") from error
    if data is None:
        return {}
    if not isinstance(data, dict):
        raise ConfigError(f"{name}, line 1: expected `key: value` lines at the top level")
    return {str(key): value for key, value in data.items()}


def _load(text: str) -> Any:
    import yaml

    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)(text)
    try:
        root = loader.get_single_node()
        if root and "*" in text:
            _expanded_size(root, {})
        return root and loader.construct_document(_merge_repeated_keys(root, set()))
    except (ValueError, LookupError, AttributeError) as error:
        # A bad scalar such as 2024-13-45 raises with no line number. It is the last node that the
        # loader began, so take the line from there.
        if (node := next(reversed(loader.recursive_objects), None)) is None:
            raise
        problem = f"{node.value!r} is no {node.tag.rpartition(':')[2]}; put text in quotes"
        raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark) from error


def _expanded_size(node: Any, known: dict[Any, float]) -> float:
    """Count a node's values with its aliases expanded, and refuse a document that explodes."""
    import yaml

    if node not in known:
        known[node] = math.inf  # A node that contains itself is endless.
        inside = () if node.id == "scalar" else node.value
        parts = chain.from_iterable(inside) if node.id == "mapping" else inside
        known[node] = 1 + sum(_expanded_size(part, known) for part in parts)
        if known[node] > len(known) + _MAX_REPEATED:
            problem = f"its aliases repeat over {_MAX_REPEATED:,} values; write it out plainly"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
    return known[node]


def _merge_repeated_keys(node: Any, visited: set[Any]) -> Any:
    """Merge repeated keys. PyYAML would silently keep only the last one's value."""
    if node in visited or node.id == "scalar":
        return node
    visited.add(node)
    if node.id == "sequence":
        node.value = [_merge_repeated_keys(item, visited) for item in node.value]
        return node
    pairs: dict[object, tuple[Any, Any]] = {}
    for key, value in node.value:
        name = key.value if key.id == "scalar" and key.value != "<<" else key
        pairs[name] = (key, _merge_values(*pairs[name], key, value) if name in pairs else value)
    node.value = [(key, _merge_repeated_keys(value, visited)) for key, value in pairs.values()]
    return node


def _merge_values(first_key: Any, first: Any, key: Any, second: Any) -> Any:
    """Merge a repeated key's two values.

    Mappings and lists add up; differing scalars are an error.
    """
    import yaml

    if first.id == second.id != "scalar":
        return type(first)(first.tag, first.value + second.value, first.start_mark, first.end_mark)
    if first.value in ("", second.value) or second.value == "":
        return first if first.value != "" else second
    problem = f"`{key.value}` is set on line {first_key.start_mark.line + 1} too; keep one of them"
    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)


def _explain(text: str, error: Exception) -> str:
    mark = getattr(error, "problem_mark", None)
    if mark is None:
        line = text.count("\n", 0, getattr(error, "position", 0)) + 1
        where = f", line {line}" if hasattr(error, "position") else ""
        return f"{where}: not valid YAML: {str(error).splitlines()[0]}"
    cause = getattr(error, "problem", "").removeprefix("but ")
    lines = text.split("\n")
    if mark.line < len(lines) and lines[mark.line].lstrip(" ").startswith("\t"):
        cause = "a tab indents this line; use spaces"
    elif (opened := getattr(error, "context_mark", None)) and opened.line != mark.line:
        cause += f" ({getattr(error, 'context', '')} that starts on line {opened.line + 1})"
    return f", line {mark.line + 1}: not valid YAML: {cause}"
