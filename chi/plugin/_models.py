"""Side questions to a model, on a plugin's behalf."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Any, Protocol

from chi.config.settings import THINKING_LEVELS
from chi.core.errors import ChiError, ModelError, UsageError
from chi.core.events import Event, Notice, TextDelta, ThinkingDelta, Waiting
from chi.core.files import to_json
from chi.core.messages import Message
from chi.models.calls.side_call import THINKING_TOKENS, ask_model
from chi.models.types import ChatMessage, Reply, Request
from chi.plugin._backend import PluginBackend, SessionBackend
from chi.plugin._values import ModelReply

if TYPE_CHECKING:
    from chi.engine.side_question import Send

_ROLES = {"user": "user", "assistant": "assistant", "model": "assistant"}
# This is low on purpose: too much history fails the call, and too little only shortens it.
_CHARS_PER_TOKEN = 3
_CANCEL_CHECK_SECONDS = 0.05

Messages = Sequence[Message | Mapping[str, Any]]


class CancelFlag(Protocol):
    """A `threading.Event` or an `asyncio.Event`."""

    def is_set(self) -> bool: ...


def gather(given: Sequence[str | Messages | None]) -> Messages:
    """Return the messages in `given`, followed by its texts as user messages."""
    messages = [message for part in given if not isinstance(part, str) for message in part or ()]
    for message in messages:
        if not (
            isinstance(message, Message) or (isinstance(message, Mapping) and "content" in message)
        ):
            raise UsageError("each message must be a Message, or have `role` and `content`")
    return messages + [{"content": part} for part in given if isinstance(part, str) and part]


async def unless_set(cancel: CancelFlag, asking: Coroutine[Any, Any, ModelReply]) -> ModelReply:
    task = asyncio.create_task(asking)
    try:
        while not cancel.is_set():
            if (await asyncio.wait([task], timeout=_CANCEL_CHECK_SECONDS))[0]:
                return task.result()
    finally:
        task.cancel()
    raise ChiError("the question to the model was canceled")


async def ask(
    backend: PluginBackend,
    messages: Messages,
    form: Request,
    name: str | None,
    timeout: float | None,
    on_wait: Callable[[str | None], None] | None,
    thinking_tokens: int | None,
) -> ModelReply:
    """Ask a model. `form` is the request without its messages."""
    system, thinking, max_tokens = form.system, form.thinking, form.max_tokens
    if thinking is not None and thinking not in THINKING_LEVELS:
        raise UsageError(f"thinking must be one of {', '.join(THINKING_LEVELS)}, not {thinking!r}")
    model = backend.model(name)
    said = list(map(_role_and_text, messages))
    system = "\n\n".join(filter(None, [system, *(text for role, text in said if role == "system")]))
    said = [(role, text) for role, text in said if role != "system"]
    system, said = backend.mask((system, said))
    deadline = asyncio.timeout(timeout)
    try:
        async with deadline:
            if any(isinstance(message, Message) for message in messages):
                window = (await model.info()).window_tokens
                room = max(window - (max_tokens or 0), window // 2) * _CHARS_PER_TOKEN
                said = _newest(said, room - len(system))
            if not (chat := list(_alternating(said))):
                raise UsageError("ask_model needs a prompt or messages")
            request = replace(form, system=system, messages=chat)
            watch = _watcher(backend, on_wait) if on_wait else None
            more = THINKING_TOKENS if thinking_tokens is None else thinking_tokens
            emit = backend.emit
            send = partial(ask_model, model, emit=emit, listen=watch, thinking_tokens=more)
            cached_reply = (
                None if name else await _ask_in_conversation(backend, messages, form, send)
            )
            reply = cached_reply or await send(request)
    except TimeoutError as error:
        if not deadline.expired():
            raise
        problem = f"{model.ref.name} gave no answer in {timeout:g} s"
        raise ModelError(problem, "connection", retryable=True) from error
    answer, usage = ModelReply(reply.text), reply.usage
    answer.model, answer.finish, answer.cost = model.ref.name, reply.finish, usage.cost
    answer.prompt_tokens, answer.completion_tokens = usage.prompt_tokens, usage.completion_tokens
    answer.cached_tokens = usage.cached_tokens
    return answer


async def _ask_in_conversation(
    backend: PluginBackend, messages: Messages, form: Request, send: Send
) -> Reply | None:
    """Ask a plain question as the conversation's next message, to keep the server's cache."""
    *history, last = messages
    role, text = _role_and_text(last)
    is_constrained = form.schema or form.grammar or form.sampling
    is_plain = role == "user" and form.thinking == "off" and not is_constrained
    if not (history and is_plain and isinstance(backend, SessionBackend)):
        return None
    if history != list(backend.agent.runtime.session.messages[1:]):
        return None
    from chi.engine.side_question import ask_side_question

    question = "\n\n".join(filter(None, (form.system, text)))
    return await ask_side_question(backend.agent, backend.mask(question), form.max_tokens, send)


def _role_and_text(message: Message | Mapping[str, Any]) -> tuple[str, str]:
    """Flatten a message. Servers refuse calls and results in a request that has no tools."""
    if not isinstance(message, Message):
        role = str(message.get("role"))
        return role if role == "system" else _ROLES.get(role, "user"), str(message["content"])
    calls = [f"[called {call.name} {to_json(call.arguments)}]" for call in message.tool_calls]
    return _ROLES.get(message.role, "user"), "\n".join([message.content, *calls]).strip()


def _newest(said: list[tuple[str, str]], room: int) -> list[tuple[str, str]]:
    """Return as much of the end of a history as fits, and always its last message."""
    for index in reversed(range(len(said))):
        room -= len(said[index][1])
        if room < 0 and index < len(said) - 1:
            return [("user", "[Earlier messages are left out.]"), *said[index + 1 :]]
    return said


def _alternating(said: list[tuple[str, str]]) -> Iterator[ChatMessage]:
    for role, group in groupby((pair for pair in said if pair[1].strip()), lambda pair: pair[0]):
        yield ChatMessage(role, "\n\n".join(text for _, text in group))


def _watcher(
    backend: PluginBackend, on_wait: Callable[[str | None], None]
) -> Callable[[Event], None]:
    waiting = False

    def watch(event: Event) -> None:
        nonlocal waiting
        if isinstance(event, Waiting):
            waiting = True
            on_wait(event.reason)
        elif isinstance(event, TextDelta | ThinkingDelta) and waiting:
            waiting = False
            on_wait(None)
        elif isinstance(event, Notice):
            backend.emit(event)

    return watch


async def known_models(backend: PluginBackend, listed: bool) -> list[str]:
    from chi.models.catalog import known, list_hosts

    config = backend.config
    names = [config.text("default.model"), *config.section("model_aliases")]
    names += config.section("models")
    if listed:
        hosts = known.own_hosts(config) or [backend.model_ref.host]
        for answer in await list_hosts.ask_hosts(config, hosts, fresh=False):
            names += [f"{answer.host.name}:{name}" for name in answer.chat_models]
    return list(dict.fromkeys(filter(None, names)))
