"""A model call, with no provider's format in it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from chi.config.hosts import ModelRef
from chi.core.events import EventSink
from chi.core.messages import ToolCall

# The `Reply.finish` of a reply that kept repeating itself. Its text is dropped.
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
    # The calls always have unique ids and object arguments, and a later tool message answers each.
    calls: tuple[ToolCall, ...] = ()
    call_id: str | None = None
    # `Reply.provider_data`, returned unaltered to the model that made it.
    provider_data: Mapping[str, Any] | None = None
    # True for a message that chi made up so that the roles alternate.
    filler: bool = False
    # The encoders cache this message's wire form here, so that each step encodes only what is new.
    encoded: dict[Any, Any] = field(default_factory=dict, compare=False, repr=False, init=False)


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    parameters: Mapping[str, Any]
    # The encoders' cache, as in `ChatMessage`.
    encoded: dict[Any, bytes] = field(default_factory=dict, compare=False, repr=False, init=False)

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, "description": self.description, "parameters": self.parameters}


@dataclass(frozen=True)
class Request:
    system: str
    messages: Sequence[ChatMessage]
    tools: Sequence[ToolSpec] = ()
    # The thinking level. None takes the one that the config gives this model.
    thinking: str | None = None
    max_tokens: int | None = None
    # Sampling fields used unless the config sets them.
    sampling: Mapping[str, Any] = field(default_factory=dict)
    session_id: str | None = None
    # The reply must call one of these, if the server can enforce that. The model isn't shown them,
    # so they can be narrower than `tools` without breaking the prompt cache.
    must_call: Sequence[ToolSpec] = ()
    # Constrain the reply to a JSON call of `tools` or an answer, as for a server without tool
    # support.
    constrains_calls: bool = False
    # How many of the first messages are the same in every request of this kind, like `system`.
    fixed_messages: int = 0
    # A JSON Schema for the reply's text. A server that can't enforce one is asked without it, so
    # the prompt must also say what is wanted, and the caller must check the reply.
    schema: Mapping[str, Any] | None = None
    # A GBNF grammar that llama.cpp enforces from the reply's first token, in place of `schema`. It
    # is not sent together with tools, or to other servers: see `ModelInfo.takes_grammar`.
    grammar: str | None = None
    # True if the request only fills the server's prompt cache. It is never retried, and is dropped
    # when a real request needs the server.
    warms_up: bool = False


@dataclass(frozen=True)
class Usage:
    """The token counts and timings that the server reported. Each is None if it didn't."""

    # This count includes the cached tokens.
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
        """Return this usage with the token counts and cost of `other` added."""
        ours, theirs = self.reported(), other.reported()
        added = (key for key in theirs if key == "cost" or key.endswith("_tokens"))
        return Usage(**ours | {key: ours.get(key, 0) + theirs[key] for key in added})


@dataclass(frozen=True)
class Reply:
    text: str = ""
    thinking: str = ""
    calls: tuple[ToolCall, ...] = ()
    # Why the reply ended: stop, `LOOPED`, or length if it hit the token limit. A tool call that the
    # limit cut off is not in `calls`.
    finish: str = "stop"
    usage: Usage = field(default_factory=Usage)
    # Opaque JSON to store with the message, such as signed thinking blocks.
    provider_data: Mapping[str, Any] | None = None
    # If sampling asked for `logprobs`: each token, with the log probabilities of its alternatives.
    token_odds: tuple[tuple[str, Mapping[str, float]], ...] = ()


@dataclass(frozen=True)
class ModelInfo:
    window_tokens: int
    window_source: str
    # False when the model's template has no place for tools, so that they go in the prompt.
    tools: bool = True
    # Whether the model can see images, or None if that is unknown.
    vision: bool | None = None
    parameters: int | None = None
    # True if a local server is known to run the model itself, and so to cache prompts.
    runs_here: bool = field(default=False, compare=False)
    # The server is known to pass requests on to a remote one.
    relayed: bool = field(default=False, compare=False)
    takes_grammar: bool = field(default=False, compare=False)


Send = Callable[[Request, EventSink], Awaitable[Reply]]


class Model(Protocol):
    @property
    def ref(self) -> ModelRef: ...

    async def info(self) -> ModelInfo:
        """Describe the model.

        The result is cached, so this is cheap enough to call at every step.
        """

    async def complete(self, request: Request, emit: EventSink) -> Reply:
        """Get one reply, with retries and within the host's limits, or raise a `ModelError`.

        Emits `TextDelta`, `ThinkingDelta`, `TextDiscarded`, `PromptRead`, `Waiting` and `Notice`.
        Cancelling the task closes the request.
        """

    async def log_likelihood(self, prompt: str, text: str, emit: EventSink) -> float | None:
        """How likely the model is to continue `prompt` with `text`, with no chat template.

        None if its server can't tell.
        """
