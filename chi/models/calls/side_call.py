"""A model call outside the conversation: a summary, a recap, a plugin's question."""

from __future__ import annotations

import time
from typing import Protocol

from chi.core.events import Event, EventSink, GenerationFinished, Notice, Waiting
from chi.models.types import Model, Reply, Request


class Caller(Protocol):
    """A session's host, or a subcommand that has no session."""

    def model(self, name: str | None = None) -> Model: ...

    def emit(self, event: Event) -> None: ...


async def ask_model(
    host: Caller,
    request: Request,
    model: Model | str | None = None,
    *,
    listen: EventSink | None = None,
) -> Reply:
    """Ask the session's model, or `model`. The call is counted, but its text is not streamed.

    `listen` hears every event of the call; without it, waits and notices go to the front ends.
    """

    def pass_on(event: Event) -> None:
        if isinstance(event, Waiting | Notice):
            host.emit(event)

    if model is None or isinstance(model, str):
        model = host.model(model)
    started = time.monotonic()
    reply = await model.complete(request, listen or pass_on)
    usage = reply.usage.reported()
    seconds = time.monotonic() - started
    host.emit(GenerationFinished(None, model.ref.name, seconds, reply.text, reply.finish, usage))
    return reply
