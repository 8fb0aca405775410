"""Requests of Anthropic's Messages API."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from chi.models.loose_json import mapping
from chi.models.quirks import ErrorHint, has_hint
from chi.models.types import ChatMessage, Request, ToolSpec
from chi.models.wire import encoding as wire
from chi.models.wire.encoding import EncodingOptions
from chi.models.wire.messages_reply import MessagesDecoder

# The API requires `max_tokens`. These values are tried in turn, as older models allow less.
_CAPS = (32000, 8192, 4096)
_MIN_BUDGET = 1024
_DISPLAY = "thinking display"


def encode(request: Request, options: EncodingOptions) -> bytes:
    fields = {"model": options.ref.id, "stream": True, "max_tokens": _cap(options)}
    fields |= _optional_fields(options)
    if system := wire.system_blocks(request, options):
        fields["system"] = system
    if (schema := wire.schema(request, options)) is not None:
        shape = {"format": {"type": "json_schema", "schema": schema}}
        fields["output_config"] = mapping(fields.get("output_config")) | shape
    return wire.body(fields, wire.tools(request, _tool), _turns(request, options))


def _tool(tool: ToolSpec) -> dict[str, Any]:
    return {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}


def refusals(error_text: str, request: Request, options: EncodingOptions) -> set[str]:
    fields = _optional_fields(options)
    if has_hint(error_text, ErrorHint.NEEDS_THINKING_FIRST):
        return {wire.THINKING_NOW}
    if "display" in error_text and "display" in mapping(fields.get("thinking")):
        return {_DISPLAY}
    if "cache_control" in error_text:
        return {"cache_control"}
    if "max_tokens" in error_text and "budget" not in error_text:
        return {wire.refusal("max_tokens", _cap(options))}
    if about_schema := wire.schema_refusal(error_text, request, options):
        return about_schema
    # An error about `temperature` with thinking on names both fields. Keep thinking, which matters
    # more.
    thinking = fields.pop("thinking", None)
    if "output_config" in fields and re.search(r"adaptive|effort|output_config", error_text):
        return {"adaptive thinking"}
    if "output_config" in error_text and wire.schema(request, options) is not None:
        return {wire.ANY_SCHEMA}
    named = wire.named_fields(error_text, fields)
    return named or wire.named_fields(error_text, {"thinking": thinking} if thinking else {})


def _cap(options: EncodingOptions) -> int:
    wanted = options.max_tokens or _CAPS[0]
    caps = [wanted, *(cap for cap in _CAPS if cap < wanted)]
    allowed = (cap for cap in caps if wire.refusal("max_tokens", cap) not in options.refused)
    return next(allowed, caps[-1])


def _optional_fields(options: EncodingOptions) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    remote = options.ref.host.remote
    shown = {"display": "summarized"} if remote and _DISPLAY not in options.refused else {}
    if options.thinking == "off" or wire.THINKING_NOW in options.refused:
        fields["thinking"] = {"type": "disabled"}
        fields["chat_template_kwargs"] = None if remote else {"enable_thinking": False}
    elif options.thinking in wire.THINKING_BUDGETS:
        budget = min(wire.THINKING_BUDGETS[options.thinking], _cap(options) * 3 // 4)
        if remote and "adaptive thinking" not in options.refused:
            fields["thinking"] = {"type": "adaptive", **shown}
            fields["output_config"] = {"effort": options.thinking}
        elif budget >= _MIN_BUDGET:
            fields["thinking"] = {"type": "enabled", "budget_tokens": budget, **shown}
    elif shown and wire.UNASKED_THINKING in options.refused:
        fields["thinking"] = {"type": "adaptive", **shown}
    return wire.accepted({**fields, **options.sampling}, options)


def _turns(request: Request, options: EncodingOptions) -> Iterator[bytes]:
    """Encode the turns. Tool results and the user's next message make one user turn."""
    key = f"messages {options.ref.qualified}"
    left = len(request.messages)
    for by_model, messages in groupby(request.messages, lambda each: each.role == "assistant"):
        encoded = []
        for message in messages:
            left -= 1
            if not left:
                *blocks, last = _blocks(message, options)
                encoded.append(wire.dump([*blocks, last | wire.cache_mark(options)])[1:-1])
                continue
            if key not in message.encoded:
                message.encoded[key] = wire.dump(_blocks(message, options))[1:-1]
            encoded.append(message.encoded[key])
        role = b"assistant" if by_model else b"user"
        yield b'{"role":"%s","content":[%s]}' % (role, b",".join(encoded))


def _blocks(message: ChatMessage, options: EncodingOptions) -> list[dict[str, Any]]:
    blocks: list[dict[str, Any]] = [
        {
            "type": "image",
            "source": {"type": "base64", "media_type": image.mime, "data": wire.base64(image)},
        }
        for image in message.images
    ]
    if message.text.strip() or not (blocks or message.calls):  # The API refuses blank text.
        blocks.append({"type": "text", "text": message.text if message.text.strip() else "(empty)"})
    if message.role == "tool":
        call_id = wire.portable_id(message.call_id or "")
        return [{"type": "tool_result", "tool_use_id": call_id, "content": blocks}]
    for call in message.calls:
        use = {"id": wire.portable_id(call.id), "name": call.name, "input": mapping(call.arguments)}
        blocks.append({"type": "tool_use", **use})
    layout = wire.own_data(message, options.ref).get("blocks")
    if not isinstance(layout, list):
        return blocks
    ordered = []
    for entry in layout:
        if isinstance(entry, dict):
            ordered.append(entry)
        elif blocks and blocks[0]["type"] == entry:
            ordered.append(blocks.pop(0))
    return ordered + blocks


MESSAGES = wire.Api("/messages", encode, refusals, MessagesDecoder)
