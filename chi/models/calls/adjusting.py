"""Changing a request's options after a server has refused it."""

from __future__ import annotations

from chi.models.faults import Fault
from chi.models.quirks import ErrorHint, has_hint, hinted_number
from chi.models.types import Request
from chi.models.wire import encoding as wire
from chi.models.wire.encoding import EncodingOptions

_MIN_USEFUL_REPLY_TOKENS = 1024
_MIN_AFFORDABLE_REPLY_TOKENS = 256


def api_for(options: EncodingOptions) -> wire.Api:
    name = options.ref.host.api
    return api_named("responses" if name == "openai" and wire.CHAT_API in options.refused else name)


def api_named(name: str) -> wire.Api:
    if name == "anthropic":
        from chi.models.wire.messages_request import MESSAGES

        return MESSAGES
    if name == "responses":
        from chi.models.wire.responses_request import RESPONSES

        return RESPONSES
    from chi.models.wire.chat_request import CHAT

    return CHAT


def adjusted(request: Request, options: EncodingOptions, fault: Fault) -> EncodingOptions:
    """Return options that may get past `fault`, or the same options if none would help."""
    if request.tools and has_hint(fault.error_text, ErrorHint.NO_TOOLS):
        return options._replace(refused=options.refused | {"tools"})
    if cap := _lower_cap(options, fault):
        return options._replace(max_tokens=cap)
    if fault.overflow or fault.kind != "bad_request":
        return options
    api = api_for(options)
    other = options._replace(
        refused=options.refused | api.refusals(fault.error_text, request, options)
    )
    is_same = api_for(other).encode(request, other) == api.encode(request, options)
    return options if is_same else other


def _lower_cap(options: EncodingOptions, fault: Fault) -> int | None:
    if fault.kind == "credits":
        afforded = hinted_number(fault.error_text, ErrorHint.AFFORDABLE_CAP) or 0
        return (
            afforded
            if _MIN_AFFORDABLE_REPLY_TOKENS <= afforded < (options.max_tokens or 10**9)
            else None
        )
    if not (fault.overflow and fault.window_tokens):
        return None
    cap = options.max_tokens or (10**9 if options.ref.host.api == "anthropic" else 0)
    room = fault.window_tokens - (fault.prompt_tokens or 10**9)
    if at_least := hinted_number(fault.error_text, ErrorHint.PROMPT_AT_LEAST):
        room = fault.window_tokens - at_least
        room = min(room, max(room // 4, _MIN_USEFUL_REPLY_TOKENS))
    return room if _MIN_USEFUL_REPLY_TOKENS <= room < cap else None
