"""Asks a side question as the conversation's next message, without storing it.

A local server has cached the conversation, and a different prompt would evict that cache.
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


async def ask_side_question(
    agent: Agent, question: str, max_tokens: int | None, send: Send
) -> Reply | None:
    """Ask through `send`, which makes a side call to the session's model.

    Returns None if there is no cache to preserve, or if the model gives no text this way.
    """
    if not (agent.window.measured and (await agent.runtime.models.get().info()).runs_here):
        return None
    if not (request := await request_so_far(agent, f"{question} Call no tool.")):
        return None
    request = replace(request, thinking="off", max_tokens=max_tokens)
    try:
        reply = await send(request)
        if reply.calls:  # A small model calls tools anyway, unless a schema stops it.
            reply = await send(replace(request, schema=_TEXT_ONLY))
            reply = replace(reply, text=string(mapping(parse(reply.text)).get("answer")))
    except ModelError as error:
        if error.kind == "bad_request":  # The caller falls back to its own, smaller prompt.
            return None
        raise
    return reply if reply.text.strip() and not reply.calls else None
