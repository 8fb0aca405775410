"""What the APIs' request encoders have in common."""

from __future__ import annotations

import re
import zlib
from binascii import b2a_base64
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from chi.config.hosts import ModelRef
from chi.core.events import EventSink
from chi.core.files import to_json
from chi.models.loose_json import mapping
from chi.models.types import ChatMessage, Image, Request, ToolSpec
from chi.models.wire.decoder import ReplyDecoder

# Besides fields, `Options.refused` may hold these names of features.
CHAT_API = "the chat API"
# Recorded when the model hides its thinking unless it is asked to show it.
UNASKED_THINKING = "unasked thinking"
# Recorded when thinking must be off, because the step to continue was made without it.
THINKING_NOW = "thinking in this request"
# This prefix and a checksum record one refused schema. The server may still accept others.
ONE_SCHEMA = "schema "
ANY_SCHEMA = "structured output"
# Tokens to think for at each level, where a server takes a budget.
THINKING_BUDGETS = {"low": 2048, "medium": 8192, "high": 24576}
_MAX_ID_LENGTH = 64
_ABOUT_SCHEMAS = (
    r"response_format|output_config\.format|output.format|text\.format|structured|schema|grammar"
)
_ABOUT_ONE_SCHEMA = r"(?:invalid|unsupported|this) (?:json )?schema|format\.schema|grammar|convers"


class EncodingOptions(NamedTuple):
    """What the config, and what has been learned of the model, add to a request."""

    ref: ModelRef
    thinking: str = "default"
    max_tokens: int | None = None
    # A field whose value is None is left out of the request.
    sampling: Mapping[str, Any] = {}
    cache_ttl: str = "5m"
    cache_key: str | None = None
    # What this model has refused: `field=value`, or the name of a feature.
    refused: frozenset[str] = frozenset()
    # True for llama.cpp, which accepts fields that other servers would refuse.
    llama_cpp: bool = False


class Api(NamedTuple):
    path: str
    encode: Callable[[Request, EncodingOptions], bytes]
    # Given the error text of a refused request, returns what to add to `Options.refused`.
    refusals: Callable[[str, Request, EncodingOptions], set[str]]
    decoder: Callable[[Sequence[ToolSpec], EventSink], ReplyDecoder]


def dump(value: object) -> bytes:
    return to_json(value).encode()


def body(
    fields: Mapping[str, Any], tools: bytes, messages: Iterable[bytes], name: bytes = b"messages"
) -> bytes:
    """Build a request's JSON around tools and messages that are already encoded."""
    return b"".join((dump(fields)[:-1], tools, b',"%s":[' % name, b",".join(messages), b"]}"))


def tools(request: Request, shape: Callable[[ToolSpec], object]) -> bytes:
    """Encode the `tools` member for `body`, or nothing if there are none. Each tool is cached."""
    for tool in request.tools:
        if shape not in tool.encoded:
            tool.encoded[shape] = dump(shape(tool))
    listed = b",".join(tool.encoded[shape] for tool in request.tools)
    return listed and b',"tools":[%s]' % listed


def base64(image: Image) -> str:
    return b2a_base64(image.data, newline=False).decode()


def data_url(image: Image) -> str:
    return f"data:{image.mime};base64,{base64(image)}"


def portable_id(call_id: str) -> str:
    """Rewrite a call id that some servers would refuse, such as `functions.read:0`."""
    clean = re.sub(r"[^A-Za-z0-9_-]", "_", call_id)
    if clean == call_id and len(clean) <= _MAX_ID_LENGTH:
        return call_id
    return f"{clean[: _MAX_ID_LENGTH - 9]}_{zlib.crc32(dump(call_id)):x}"


def own_data(message: ChatMessage, ref: ModelRef) -> dict[str, Any]:
    """The message's provider data, if this model wrote it."""
    data = mapping(message.provider_data)
    return data if data.get("model") == ref.qualified else {}


def cache_mark(options: EncodingOptions) -> dict[str, Any]:
    if "cache_control" in options.refused:
        return {}
    ttl = {"ttl": "1h"} if options.cache_ttl == "1h" else {}
    return {"cache_control": {"type": "ephemeral", **ttl}}


def system_blocks(request: Request, options: EncodingOptions) -> list[dict[str, Any]]:
    """The system prompt with a cache breakpoint after it, as a project's sessions share it."""
    block = {"type": "text", "text": request.system, **cache_mark(options)}
    return [block] if request.system.strip() else []


def schema(request: Request, options: EncodingOptions) -> Mapping[str, Any] | None:
    """The request's schema, unless the server has refused it or gets a grammar instead."""
    if grammar(request, options):
        return None
    if request.schema is None or options.refused & {ANY_SCHEMA, _one_schema(request.schema)}:
        return None
    return request.schema


def grammar(request: Request, options: EncodingOptions) -> str | None:
    """The grammar to send. llama.cpp refuses one beside tools, as it makes its own for them."""
    return request.grammar if options.llama_cpp and not request.tools else None


def llama_cpp_fields(options: EncodingOptions) -> dict[str, Any]:
    """Return the fields that only llama.cpp knows.

    For most models it ignores `reasoning_effort`.
    """
    if not options.llama_cpp:
        return {}
    budget = THINKING_BUDGETS.get(options.thinking)
    return {"return_progress": True, "thinking_budget_tokens": budget}


def named_schema(wanted: Mapping[str, Any]) -> dict[str, Any]:
    """Wrap a schema for OpenAI, which enforces only strict ones.

    A schema that allows unnamed keys can't be strict, or OpenAI refuses it.
    """
    strict = wanted.get("additionalProperties") is False
    return {"name": "reply", "strict": strict, "schema": wanted}


def schema_refusal(error_text: str, request: Request, options: EncodingOptions) -> set[str]:
    if (sent := schema(request, options)) is None or not re.search(_ABOUT_SCHEMAS, error_text):
        return set()
    # A server that won't take a schema beside tools may well take one alone.
    only_this = request.tools or re.search(_ABOUT_ONE_SCHEMA, error_text)
    return {_one_schema(sent) if only_this else ANY_SCHEMA}


def _one_schema(refused: Mapping[str, Any]) -> str:
    return f"{ONE_SCHEMA}{zlib.crc32(dump(refused)):x}"


def accepted(fields: Mapping[str, Any], options: EncodingOptions) -> dict[str, Any]:
    """Return the optional fields, without those that are None or have been refused."""
    return {
        name: value
        for name, value in fields.items()
        if value is not None and refusal(name, value) not in options.refused
    }


def refusal(name: str, value: object) -> str:
    """Name a refused field together with its value, since the server may accept another value."""
    return f"{name}={to_json(value)}"


def named_fields(error_text: str, fields: Mapping[str, Any]) -> set[str]:
    """Return a refusal for each field that the error names."""
    named = (name for name in fields if re.search(rf"\b{re.escape(name.lower())}\b", error_text))
    return {refusal(name, fields[name]) for name in named}
