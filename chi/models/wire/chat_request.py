"""Requests of the OpenAI-compatible chat API."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from chi.core.files import to_json
from chi.models.loose_json import mapping, mappings
from chi.models.quirks import FOREIGN_CALL, ErrorHint, habits, has_hint
from chi.models.types import ChatMessage, Image, Request, ToolSpec
from chi.models.wire import encoding as wire
from chi.models.wire.chat_reply import ChatDecoder
from chi.models.wire.encoding import EncodingOptions
from chi.models.wire.history import EncodedHistory

# Features that a server may refuse.
_PAST_REASONING = "past reasoning"
_CALLS_WITHOUT_REASONING = "calls without reasoning"
_UNSIGNED_CALLS = "unsigned calls"

_THINKING_FIELDS = ("reasoning_effort", "chat_template_kwargs")


def encode(request: Request, options: EncodingOptions) -> bytes:
    fields = {"model": options.ref.id, "stream": True, **_optional_fields(options)}
    if grammar := wire.grammar(request, options):
        fields["grammar"] = grammar
    if (schema := wire.schema(request, options)) is not None:
        fields["response_format"] = response_format(schema)
    return wire.body(fields, wire.tools(request, _tool), _messages(request, options))


def _tool(tool: ToolSpec) -> dict[str, Any]:
    return {"type": "function", "function": tool.to_json()}


def response_format(schema: Mapping[str, Any]) -> dict[str, Any]:
    return {"type": "json_schema", "json_schema": wire.named_schema(schema)}


def refusals(error_text: str, request: Request, options: EncodingOptions) -> set[str]:
    if has_hint(error_text, ErrorHint.NEEDS_RESPONSES):
        return {wire.CHAT_API}
    if has_hint(error_text, ErrorHint.NEEDS_CALL_SIGNATURE):
        return {_UNSIGNED_CALLS}
    fields = _optional_fields(options)
    if "max_completion_tokens" in error_text and "max_tokens" in fields:
        return {"max_tokens"}
    if named := wire.schema_refusal(error_text, request, options) or wire.named_fields(
        error_text, fields
    ):
        return named
    if "cache_control" in error_text and _marks_cache(options):
        return {"cache_control"}
    if has_hint(error_text, ErrorHint.NEEDS_CALL_REASONING):
        return {_CALLS_WITHOUT_REASONING}
    sent = (wire.own_data(message, options.ref) for message in request.messages)
    names = {name for data in sent for name in mapping(data.get("fields"))}
    if _PAST_REASONING not in options.refused and any(name in error_text for name in names):
        return {_PAST_REASONING}
    if re.search(r"reasoning|think", error_text):
        return {wire.refusal(name, fields[name]) for name in _THINKING_FIELDS if name in fields}
    return set()


def _optional_fields(options: EncodingOptions) -> dict[str, Any]:
    renamed, usual = "max_tokens" in options.refused, habits(options.ref.host.address).cap_field
    fields: dict[str, Any] = {
        "stream_options": {"include_usage": True},
        "max_completion_tokens" if renamed else usual: options.max_tokens,
        "prompt_cache_key": options.cache_key,
        **wire.llama_cpp_fields(options),
    }
    if options.thinking == "off":
        fields |= {"reasoning_effort": "none", "chat_template_kwargs": {"enable_thinking": False}}
    elif options.thinking != "default":
        fields["reasoning_effort"] = options.thinking
    return wire.accepted({**fields, **options.sampling}, options)


def _marks_cache(options: EncodingOptions) -> bool:
    """Whether to mark cache breakpoints. Of the models behind gateways, only Claude needs them."""
    ref = options.ref
    return ref.host.remote and "claude" in ref.id.lower() and bool(wire.cache_mark(options))


def _messages(request: Request, options: EncodingOptions) -> Iterator[bytes]:
    marked = _marks_cache(options)
    if request.system:
        content = wire.system_blocks(request, options) if marked else request.system
        yield wire.dump({"role": "system", "content": content})
    key = f"chat {options.ref.qualified} {sorted(options.refused)}"
    settled, rest = EncodedHistory.of(request.messages).settled(
        key, lambda run: b",".join(_encode_messages(run, key, options, marked=False))
    )
    if settled:
        yield bytes(settled)
    yield from _encode_messages(rest, key, options, marked=marked)


def _encode_messages(
    messages: Sequence[ChatMessage], key: str, options: EncodingOptions, *, marked: bool
) -> Iterator[bytes]:
    """Encode messages that an assistant message will follow.

    With `marked`, the last gets the cache mark.
    """
    marked_at = len(messages) if marked else 0
    result_images: list[Image] = []
    for position, message in enumerate(messages, 1):
        if result_images and message.role != "tool":
            yield from _tool_images(result_images, then=message.role)
            result_images = []
        if position == marked_at:
            yield wire.dump(_with_cache_mark(_message(message, options), options))
        elif encoded := message.encoded.get(key):
            yield encoded
        else:
            yield message.encoded.setdefault(key, wire.dump(_message(message, options)))
        if message.images and message.role == "tool":
            result_images += message.images
    if result_images:
        yield from _tool_images(result_images, then="assistant")


def _tool_images(images: Sequence[Image], then: str) -> Iterator[bytes]:
    """Encode a tool's images as a user message, since this API's results can't hold any.

    Filler messages around it keep the roles alternating.
    """
    yield wire.dump({"role": "assistant", "content": "I need to see the image."})
    yield wire.dump({"role": "user", "content": _content("The image from the tool:", images)})
    if then == "user":
        yield wire.dump({"role": "assistant", "content": "I see it."})


def _message(message: ChatMessage, options: EncodingOptions) -> dict[str, Any]:
    if message.role == "tool":
        return {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
    if message.role == "user":
        return {"role": "user", "content": _content(message.text, message.images)}
    data = {} if _PAST_REASONING in options.refused else wire.own_data(message, options.ref)
    encoded = {**mapping(data.get("fields")), "role": "assistant", "content": message.text}
    if message.calls:
        extras = iter(mappings(data.get("calls")))
        encoded["tool_calls"] = [
            {
                **next(extras, {}),
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": to_json(mapping(call.arguments))},
            }
            for call in message.calls
        ]
        if _UNSIGNED_CALLS in options.refused:
            encoded["tool_calls"][0] = FOREIGN_CALL | encoded["tool_calls"][0]
        # These calls have no reasoning because another model made them.
        if _CALLS_WITHOUT_REASONING in options.refused:
            encoded.setdefault("reasoning_content", " ")
    return encoded


def _content(text: str, images: Sequence[Image]) -> str | list[dict[str, Any]]:
    if not images:
        return text
    urls = map(wire.data_url, images)
    parts: list[dict[str, Any]] = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    return [*parts, {"type": "text", "text": text}] if text else parts


def _with_cache_mark(message: dict[str, Any], options: EncodingOptions) -> dict[str, Any]:
    content = message["content"]
    if not content:
        return message
    *parts, last = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return {**message, "content": [*parts, last | wire.cache_mark(options)]}


CHAT = wire.Api("/chat/completions", encode, refusals, ChatDecoder)
