"""Detects a reply that is a failed tool call: a printed call, or a made-up result."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection

from chi.models.loose_json import mapping, parse

_MAX_CHARS = 20_000
_ARGUMENT_KEYS = {"arguments", "parameters", "args", "input"}
# This matches a chat template's tags at the start of a line.
_MARKUP = r"(?m)^\s*<(tool_call|tool_response|tool_result|function_call)>"


def is_failed_call(text: str, tools: Collection[str]) -> bool:
    """Judge by the reply's form alone, so that this works in any language."""
    outside_code = re.sub(r"(?s)```.*?```", "", text)
    if re.search(_MARKUP, outside_code) or text.partition("\n")[0] in [f"[{n}]" for n in tools]:
        return True
    body = re.sub(r"\A```\w*|```\Z", "", text).strip()
    # A model may announce the call first.
    starts = [found.start() for found in re.finditer(r"(?m)^[\[{]", body[-_MAX_CHARS:])][:3]
    return any(_is_call(_value(body[-_MAX_CHARS:][start:].rstrip("`\n "))) for start in starts)


def _value(text: str) -> object:
    """Parse the text as JSON, or else as a Python literal."""
    if (value := parse(text)) is not None:
        return value
    try:
        return ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None


def _is_call(value: object) -> bool:
    call = mapping(value[0] if isinstance(value, list) and value else value)
    call = mapping(call.get("function")) or call
    others = call.keys() - {"name", "type", "id"}
    return isinstance(call.get("name"), str) and len(others) == 1 and others <= _ARGUMENT_KEYS
