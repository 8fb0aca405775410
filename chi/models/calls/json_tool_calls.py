"""Tool calls written as JSON text, which the server constrains to a schema.

This gives tools to a model whose server has no tool support, and can force any model to call one.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from chi.core.events import Event, EventSink, TextDelta, TextDiscarded
from chi.core.messages import ToolCall
from chi.core.text import well_formed
from chi.models.loose_json import mapping, parse, parse_arguments, string
from chi.models.types import ChatMessage, Reply, Request, ToolSpec

ANSWER = ToolSpec(
    "answer",
    "Reply to the user, once you know the answer or the work is done.",
    {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]},
)
_INSTRUCTIONS = (
    'Reply with one JSON object that calls one function: {"name": ..., "arguments": {...}}. '
    "You then get its result. The functions:"
)
# Unless each result ends with this, a small model repeats the same call for ever.
_AFTER_RESULT = "\n\nIf that settles it, call answer to tell the user."
_BEFORE_ANSWER = re.compile(
    r'\{\s*"name"\s*:\s*"answer"\s*,\s*"arguments"\s*:\s*\{\s*"text"\s*:\s*"'
)
# Matches complete characters of a JSON string. Half a surrogate pair is left for the next chunk.
_CHARACTERS = re.compile(r'(?i)(?:[^"\\]+|\\[^u]|\\ud[89ab]..\\u....|\\u(?!d[89ab])....)*+')


def as_sent(request: Request, *, native: bool) -> Request:
    """Rewrite a request to ask for JSON calls, or return it as it is if it needs none.

    `native` says whether the server supports tools itself.
    """
    native = native and not request.constrains_calls
    if not (native or request.tools) and any(message.calls for message in request.messages):
        return replace(request, messages=list(_as_text(request.messages)))
    if not request.tools or (native and not request.must_call):
        return request
    schema = {"anyOf": list(map(_call_schema, request.must_call or (*request.tools, ANSWER)))}
    if native:  # The tools stay in the request, or the server's cache would miss.
        return replace(request, schema=schema)
    listed = map(_described, (*request.tools, ANSWER))
    system = "\n".join((request.system, _INSTRUCTIONS, *listed)).lstrip()
    messages = list(_as_text(request.messages))
    return replace(request, system=system, messages=messages, tools=(), schema=schema)


def _call_schema(tool: ToolSpec) -> dict[str, Any]:
    closed = {"additionalProperties": False}
    arguments = {**closed, **tool.parameters}
    # A reference would not resolve once this schema is nested in another.
    if "$ref" in json.dumps(arguments):
        arguments = {"type": "object"}
    properties = {"name": {"const": tool.name}, "arguments": arguments}
    return {"type": "object", "properties": properties, "required": list(properties), **closed}


def _described(tool: ToolSpec) -> str:
    properties = mapping(tool.parameters.get("properties"))
    required = tool.parameters.get("required", ())
    names = ", ".join(name + ("?" if name not in required else "") for name in properties)
    notes = (
        f" {name}: {about}"
        for name, schema in properties.items()
        if (about := string(mapping(schema).get("description")))
    )
    return f"- {tool.name}({names}): {tool.description}{''.join(notes)}"


def _as_text(messages: Sequence[ChatMessage]) -> Iterator[ChatMessage]:
    for is_reply, group in groupby(messages, key=lambda message: message.role == "assistant"):
        run = list(group)
        if is_reply:
            yield ChatMessage("assistant", "\n".join(map(_reply_as_json, run)))
        else:
            texts = (("Result: " if each.role == "tool" else "") + each.text for each in run)
            images = tuple(image for each in run for image in each.images)
            text = "\n\n".join(texts) + (_AFTER_RESULT if run[-1].role == "tool" else "")
            yield ChatMessage("user", text, images)


def _reply_as_json(reply: ChatMessage) -> str:
    calls = reply.calls or [ToolCall("", ANSWER.name, {"text": reply.text})]
    objects = ({"name": call.name, "arguments": call.arguments} for call in calls)
    return "\n".join(json.dumps(each, ensure_ascii=False) for each in objects)


class JsonReplyReader:
    """Reads a reply that is a JSON call. An answer's text is streamed, and a call is not shown."""

    def __init__(self, emit: EventSink) -> None:
        self._emit = emit
        self._text = self._shown = ""
        # How far into the JSON the answer's text has been read, or 0 before it begins.
        self._position = 0

    def hear(self, event: Event) -> None:
        if not isinstance(event, TextDelta):
            if isinstance(event, TextDiscarded):
                self._text, self._shown, self._position = "", "", 0
            self._emit(event)
            return
        self._text += event.text
        # The server ignored the schema, so this is plain text.
        if not self._text.startswith(("{", "`")):
            self._show(event.text)
        elif self._position or (begun := _BEFORE_ANSWER.match(self._text)):
            found = _CHARACTERS.match(self._text, self._position or (begun.end() if begun else 0))
            assert found
            self._position = found.end()
            self._show(well_formed(parse(f'"{found[0]}"', otherwise=found[0])))

    def read(self, reply: Reply) -> Reply:
        """Return `reply` with its JSON text turned into a tool call or a plain answer."""
        if reply.calls:
            return reply
        call = mapping(parse(re.sub(r"\A```\w*|```\Z", "", reply.text.strip())))
        name, arguments = string(call.get("name")), call.get("arguments")
        if name and name != ANSWER.name and arguments is not None:
            made = ToolCall("", name, parse_arguments(json.dumps(arguments)))
            return replace(reply, text="", calls=(made,))
        text = reply.text
        if self._position:
            text = self._shown
        elif name == ANSWER.name:
            text = well_formed(string(mapping(arguments).get("text")))
        elif reply.finish == "length" and text.startswith("{"):
            text = ""
        self._show(text[len(self._shown) :])
        return replace(reply, text=text)

    def _show(self, text: str) -> None:
        if text:
            self._shown += text
            self._emit(TextDelta(text))
