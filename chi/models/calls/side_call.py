"""A model call outside the conversation: a summary, a recap, a plugin's question."""

from __future__ import annotations

import time

from chi.core.events import Event, EventSink, GenerationFinished, Notice, Waiting
from chi.models.types import Model, Reply, Request


async def ask_model(
    model: Model, request: Request, emit: EventSink, *, listen: EventSink | None = None
) -> Reply:
    """The call is counted through `emit`, but its text is not streamed.

    `listen` hears every event of the call; without it, waits and notices go to `emit`.
    """

    def pass_on(event: Event) -> None:
        if isinstance(event, Waiting | Notice):
            emit(event)

    started = time.monotonic()
    reply = await model.complete(request, listen or pass_on)
    usage = reply.usage.reported()
    seconds = time.monotonic() - started
    emit(GenerationFinished(None, model.ref.name, seconds, reply.text, reply.finish, usage))
    return reply
