"""A model call outside the conversation: a summary, a recap, a plugin's question."""

from __future__ import annotations

import time
from dataclasses import replace

from chi.core.events import Event, EventSink, GenerationFinished, Notice, Waiting
from chi.models.types import Model, Reply, Request

THINKING_TOKENS = 8192


async def ask_model(
    model: Model,
    request: Request,
    emit: EventSink,
    *,
    listen: EventSink | None = None,
    thinking_tokens: int = THINKING_TOKENS,
) -> Reply:
    """Make a call whose usage is reported through `emit`, but whose text is not streamed.

    `listen` hears every event of the call; without it, waits and notices go to `emit`.
    Some models can't stop thinking. One that spends the cap on that is asked again with up to
    `thinking_tokens` more, and the usage is then that of both calls.
    """

    def pass_on(event: Event) -> None:
        if isinstance(event, Waiting | Notice):
            emit(event)

    async def counted(sent: Request) -> Reply:
        started = time.monotonic()
        reply = await model.complete(sent, listen or pass_on)
        seconds, usage = time.monotonic() - started, reply.usage.reported()
        emit(GenerationFinished(None, model.ref.name, seconds, reply.text, reply.finish, usage))
        return reply

    first = await counted(request)
    if not (request.thinking == "off" and request.max_tokens and _was_cut_by_thinking(first)):
        return first
    window = (await model.info()).window_tokens
    room = window - (first.usage.prompt_tokens or window // 2)
    if (cap := min(request.max_tokens + thinking_tokens, room)) <= request.max_tokens:
        return first
    second = await counted(replace(request, max_tokens=cap))
    return replace(second, usage=second.usage.plus(first.usage))


def _was_cut_by_thinking(reply: Reply) -> bool:
    """Whether thinking used up the reply's tokens.

    If the server hides the thinking, an empty reply is the only sign of it.
    """
    thought = reply.thinking or reply.usage.reasoning_tokens or not reply.text.strip()
    return reply.finish == "length" and bool(thought)
