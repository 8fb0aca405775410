"""A side question asked as the conversation's next message, and kept out of the session.

A local server has read the conversation, and a prompt of another shape would take its slot.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import replace

from chi.core.errors import ModelError
from chi.engine.agent import Agent
from chi.engine.request import request_so_far
from chi.models.loose_json import mapping, parse, string
from chi.models.types import Reply, Request

Send = Callable[[Request], Awaitable[Reply]]

_TEXT_ONLY = {
    "type": "object",
    "properties": {"answer": {"type": "string"}},
    "required": ["answer"],
    "additionalProperties": False,
}


async def ask_aside(
    agent: Agent, question: str, max_tokens: int | None, send: Send
) -> Reply | None:
    """None if there is no cache to keep, or the model gives no text this way.

    `send` makes a side call to the session's model.
    """
    if not (agent.window.measured and (await agent.runtime.models.get().info()).runs_here):
        return None
    if not (request := await request_so_far(agent, f"{question} Call no tool.")):
        return None
    request = replace(request, thinking="off", max_tokens=max_tokens)
    try:
        reply = await send(request)
        if reply.calls:  # A small model can't resist its tools, unless it is held to text.
            reply = await send(replace(request, schema=_TEXT_ONLY))
            reply = replace(reply, text=string(mapping(parse(reply.text)).get("answer")))
    except ModelError as error:
        if error.kind == "bad_request":  # A prompt of the caller's own is smaller and plainer.
            return None
        raise
    return reply if reply.text.strip() and not reply.calls else None
