"""Parsing a tool call that arrived as text, in the format of Hermes, Qwen or Gemma."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from chi.core.messages import ToolCall
from chi.models.loose_json import DECODER, mapping, mappings, parse, parse_arguments, string
from chi.models.types import ToolSpec

CALL_OPENERS = ("<tool_call>", "<function=", "<|tool_call>")
_GEMMA_QUOTE = '<|"|>'

# The tool's name, its arguments, and where the markup ends.
_Found = tuple[str, dict[str, Any] | str, int]


def read_call(
    text: str, start: int, tools: Sequence[ToolSpec] | None
) -> tuple[ToolCall, int] | None:
    """Parse the call that opens at `start`. Return it and its end, or None.

    With `tools` None, a call may have any name.
    """
    schemas = {tool.name: tool.parameters for tool in tools or ()}
    found = _hermes(text, start) or _qwen(text, start, schemas) or _gemma(text, start)
    if not found or (tools is not None and found[0] not in schemas):
        return None
    return ToolCall("", found[0], found[1]), found[2]


def _match(pattern: str, text: str, position: int) -> re.Match[str] | None:
    return re.compile(pattern, re.DOTALL).match(text, position)


def _hermes(text: str, start: int) -> _Found | None:
    opener = _match(r"<tool_call>\s*+(?=\{)", text, start)
    if not opener:
        return None
    try:
        call, end = DECODER.raw_decode(text, opener.end())
    except (ValueError, RecursionError):
        # Treat it as a call all the same, so that the model is told that its arguments are broken.
        broken = _match(r'\{\s*"name"\s*:\s*"([\w.-]+)"(.*?)</tool_call>', text, opener.end())
        return (broken[1], text[opener.end() : broken.end(2)], broken.end()) if broken else None
    closer = _match(r"\s*+(?:</tool_call>|\Z)", text, end)
    if not closer or not string(call.get("name")):
        return None
    given = call.get("arguments", call.get("parameters"))
    written = given if isinstance(given, str) else json.dumps(given)
    return call["name"], parse_arguments(written), closer.end()


def _qwen(text: str, start: int, schemas: Mapping[str, Mapping[str, Any]]) -> _Found | None:
    opener = _match(r"(?:<tool_call>\s*+)?<function=([\w.-]+)>", text, start)
    if not opener:
        return None
    properties = mapping(schemas.get(opener[1], {}).get("properties"))
    arguments, position = {}, opener.end()
    parameter = r"\s*+<parameter=([^<>\s]+)>(.*?)</parameter>(?=\s*+(?:<parameter=|</function>))"
    while found := _match(parameter, text, position):
        value = re.sub(r"\A\r?\n|\r?\n\Z", "", found[2])
        arguments[found[1]] = _typed(value, mapping(properties.get(found[1])))
        position = found.end()
    closer = _match(r"\s*+</function>(?:\s*+</tool_call>)?", text, position)
    return (opener[1], parse_arguments(json.dumps(arguments)), closer.end()) if closer else None


def _typed(value: str, schema: Mapping[str, Any]) -> Any:
    """Convert a value by its schema. Qwen writes every value as text, so 5 and "5" look alike."""
    kinds = []
    for option in (schema, *mappings(schema.get("anyOf")), *mappings(schema.get("oneOf"))):
        kind = option.get("type", [])
        kinds += kind if isinstance(kind, list) else [kind]
    if not kinds or "string" in kinds:
        return value
    python_words = {"True": "true", "False": "false", "None": "null"}
    return parse(python_words.get(value.strip(), value), otherwise=value)


def _gemma(text: str, start: int) -> _Found | None:
    quote = re.escape(_GEMMA_QUOTE)
    body = rf"(?:(?>{quote}.*?{quote})|[^<]++)*+"
    found = _match(rf"<\|tool_call>\s*call:([\w.-]+)\s*(\{{{body})<tool_call\|>", text, start)
    if not found:
        return None
    written = "".join(
        json.dumps(part) if index % 2 else re.sub(r"([{,]\s*+)([\w.-]++)\s*+:", r'\1"\2":', part)
        for index, part in enumerate(found[2].split(_GEMMA_QUOTE))
    )
    return found[1], parse_arguments(written), found.end()
