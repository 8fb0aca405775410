"""Requests of OpenAI's Responses API. The server stores nothing, so each carries the history."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from chi.core.files import to_json
from chi.models.loose_json import mapping, mappings
from chi.models.types import ChatMessage, Image, Request, ToolSpec
from chi.models.wire import encoding as wire
from chi.models.wire.chat_request import response_format
from chi.models.wire.encoding import EncodingOptions
from chi.models.wire.history import EncodedHistory
from chi.models.wire.responses_reply import ResponsesDecoder

_MIN_CAP = 16


def encode(request: Request, options: EncodingOptions) -> bytes:
    fields: dict[str, Any] = {"model": options.ref.id, "stream": True, "store": False}
    for name, value in _optional_fields(options).items():
        group, dot, inner = name.partition(".")
        fields[group] = mapping(fields.get(group)) | {inner: value} if dot else value
    if request.system:
        fields["instructions"] = request.system
    if grammar := wire.grammar(request, options):
        fields["grammar"] = grammar
    if (schema := wire.schema(request, options)) is not None:
        shape = {"format": {"type": "json_schema", **wire.named_schema(schema)}}
        fields["text"] = mapping(fields.get("text")) | shape
        if options.llama_cpp:  # llama.cpp reads only the chat API's field.
            fields["response_format"] = response_format(schema)
    key = f"responses {options.ref.qualified}"
    settled, rest = EncodedHistory.of(request.messages).settled(
        key, lambda run: b",".join(_encode_messages(run, options))
    )
    items = filter(None, (bytes(settled), *_encode_messages(rest, options)))
    return wire.body(fields, wire.tools(request, _tool), items, b"input")


def _tool(tool: ToolSpec) -> dict[str, Any]:
    """Encode a tool. This API defaults to strict, which would make every parameter required."""
    return {"type": "function", **tool.to_json(), "strict": False}


def refusals(error_text: str, request: Request, options: EncodingOptions) -> set[str]:
    fields = _optional_fields(options)
    if named := wire.schema_refusal(error_text, request, options) or wire.named_fields(
        error_text, fields
    ):
        return named
    if "reasoning" in error_text or "encrypted content" in error_text:
        about = (name for name in fields if name.startswith(("reasoning", "include")))
        return {wire.refusal(name, fields[name]) for name in about}
    return set()


def _optional_fields(options: EncodingOptions) -> dict[str, Any]:
    """Return the optional fields, under the dotted names that the server's errors use."""
    remote, cap, is_off = options.ref.host.remote, options.max_tokens, options.thinking == "off"
    sampling = dict(options.sampling)
    effort = {"off": "none", "default": None}.get(options.thinking, options.thinking)
    fields = {
        "max_output_tokens": max(cap, _MIN_CAP) if cap and remote else cap,
        "prompt_cache_key": options.cache_key,
        **wire.llama_cpp_fields(options),
        "include": ["reasoning.encrypted_content"],
        "reasoning.effort": sampling.pop("reasoning_effort", effort),
        "reasoning.summary": "auto" if remote and not is_off else None,
        "chat_template_kwargs": {"enable_thinking": False} if is_off and not remote else None,
    }
    return wire.accepted(fields | sampling, options)


def _encode_messages(messages: Sequence[ChatMessage], options: EncodingOptions) -> Iterator[bytes]:
    """Encode messages.

    A result's images follow the step's results, as few servers take them inside.
    """
    for are_results, group in groupby(messages, lambda message: message.role == "tool"):
        run = list(group)
        yield from (wire.dump(item) for message in run for item in _items(message, options))
        if are_results and (images := [image for result in run for image in result.images]):
            yield wire.dump(_user("The image from the tool:", images))


def _items(message: ChatMessage, options: EncodingOptions) -> list[dict[str, Any]]:
    if message.role == "user":
        return [_user(message.text, message.images)]
    if message.role == "tool":
        call_id = wire.portable_id(message.call_id or "")
        return [{"type": "function_call_output", "call_id": call_id, "output": message.text}]
    items = (
        [{"type": "message", "role": "assistant", "content": message.text}] if message.text else []
    )
    items += [
        {
            "type": "function_call",
            "call_id": wire.portable_id(call.id),
            "name": call.name,
            "arguments": to_json(mapping(call.arguments)),
        }
        for call in message.calls
    ]
    ordered = []
    for entry in mappings(wire.own_data(message, options.ref).get("items")):
        if not items:
            break  # The API refuses reasoning that nothing follows.
        if entry.get("type") == "reasoning":
            ordered.append(entry)
        elif items[0]["type"] == entry.get("type"):
            ordered.append(entry | items.pop(0))
    return ordered + items


def _user(text: str, images: Sequence[Image]) -> dict[str, Any]:
    parts = [
        {"type": "input_image", "image_url": wire.data_url(image), "detail": "auto"}
        for image in images
    ]
    if text or not parts:
        parts.append({"type": "input_text", "text": text})
    return {"type": "message", "role": "user", "content": parts}


RESPONSES = wire.Api("/responses", encode, refusals, ResponsesDecoder)
