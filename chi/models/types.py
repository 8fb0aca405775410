"""A model call, with no provider's format in it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from chi.config.hosts import ModelRef
from chi.core.events import EventSink
from chi.core.messages import ToolCall

# `Reply.finish` of a reply that said one thing over and over. Its text is dropped.
LOOPED = "looped"


@dataclass(frozen=True)
class Image:
    mime: str
    data: bytes


@dataclass(frozen=True)
class ChatMessage:
    """One message as the model sees it. `role` is user, assistant or tool."""

    role: str
    text: str = ""
    images: tuple[Image, ...] = ()
    # Always with unique ids and object arguments, each answered by a later tool message.
    calls: tuple[ToolCall, ...] = ()
    call_id: str | None = None
    # `Reply.provider_data`, returned unaltered to the model that made it.
    provider_data: Mapping[str, Any] | None = None
    # Nobody said it: it is there only so that the roles take turns.
    filler: bool = False
    # Adapters keep this message's wire form here, so that a step doesn't encode the past again.
    encoded: dict[Any, Any] = field(default_factory=dict, compare=False, repr=False, init=False)


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    parameters: Mapping[str, Any]
    # As `ChatMessage.encoded`.
    encoded: dict[Any, bytes] = field(default_factory=dict, compare=False, repr=False, init=False)

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, "description": self.description, "parameters": self.parameters}


@dataclass(frozen=True)
class Request:
    system: str
    messages: Sequence[ChatMessage]
    tools: Sequence[ToolSpec] = ()
    # None takes the level that the config gives this model.
    thinking: str | None = None
    max_tokens: int | None = None
    # Sampling fields used unless the config sets them.
    sampling: Mapping[str, Any] = field(default_factory=dict)
    session_id: str | None = None
    # The reply must be a call that fits one of these, as far as the server can see to that. The
    # model isn't shown them, so they may be narrower than `tools` at no cost to the cache.
    must_call: Sequence[ToolSpec] = ()
    # Hold each reply to a call of `tools` or an answer, as for a server that takes no tools.
    constrains_calls: bool = False
    # How many of the first messages are the same in every request of this kind, like `system`.
    fixed_messages: int = 0
    # A JSON Schema that the server holds the reply's text to. One that can't is asked without it,
    # so the prompt must also say what is wanted, and the caller must check what comes back.
    schema: Mapping[str, Any] | None = None
    # A GBNF grammar that llama.cpp holds the reply to, in place of `schema`, from its first token.
    # It is not sent beside tools, or to other servers: see `ModelInfo.takes_grammar`.
    grammar: str | None = None
    # It is sent only to have the server read it: never retried, and dropped for a real request.
    warms_up: bool = False


@dataclass(frozen=True)
class Usage:
    """What the server reported; None where it said nothing."""

    # Cached tokens included.
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    cost: float | None = None
    decode_ms: float | None = None
    prefill_tps: float | None = None
    served_model: str | None = None

    def reported(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value is not None}

    def plus(self, other: Usage) -> Usage:
        """Its counts and cost with those of `other` added."""
        ours, theirs = self.reported(), other.reported()
        added = (key for key in theirs if key == "cost" or key.endswith("_tokens"))
        return Usage(**ours | {key: ours.get(key, 0) + theirs[key] for key in added})


@dataclass(frozen=True)
class Reply:
    text: str = ""
    thinking: str = ""
    calls: tuple[ToolCall, ...] = ()
    # stop, `LOOPED`, or length when the output cap cut it. A cut call is not in `calls`.
    finish: str = "stop"
    usage: Usage = field(default_factory=Usage)
    # Opaque JSON to store with the message, such as signed thinking blocks.
    provider_data: Mapping[str, Any] | None = None
    # If sampling asked for `logprobs`: each token, with those of the likeliest in its place.
    token_odds: tuple[tuple[str, Mapping[str, float]], ...] = ()


@dataclass(frozen=True)
class ModelInfo:
    window_tokens: int
    window_source: str
    # False when the model's template has no place for tools, so that they go in the prompt.
    tools: bool = True
    # None when nobody knows.
    vision: bool | None = None
    parameters: int | None = None
    # The server is known to run the model itself, nearby, and to keep what it has read.
    runs_here: bool = field(default=False, compare=False)
    # The server is known to pass requests on to a remote one.
    relayed: bool = field(default=False, compare=False)
    takes_grammar: bool = field(default=False, compare=False)


Send = Callable[[Request, EventSink], Awaitable[Reply]]


class Model(Protocol):
    @property
    def ref(self) -> ModelRef: ...

    async def info(self) -> ModelInfo:
        """Cached, so cheap enough to call at every step."""

    async def complete(self, request: Request, emit: EventSink) -> Reply:
        """One reply, under the host's gate and the retry policy; or a `ModelError`.

        Emits `TextDelta`, `ThinkingDelta`, `TextDiscarded`, `PromptRead`, `Waiting` and `Notice`.
        Cancelling the task closes the request.
        """
