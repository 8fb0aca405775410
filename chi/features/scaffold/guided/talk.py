"""The conversation as a weak model is sent it, when it answers in its own words."""

from __future__ import annotations

from dataclasses import replace

from chi.models.types import ChatMessage, Request


def without_host_calls(request: Request) -> Request:
    """Leave out the calls of tools that the model isn't offered, which it would try to copy."""
    offered = {tool.name for tool in request.tools}
    kept_ids: set[str] = set()
    messages: list[ChatMessage] = []
    for message in request.messages:
        if message.calls:
            calls = tuple(call for call in message.calls if call.name in offered)
            kept_ids |= {call.id for call in calls}
            if not calls:
                continue
            message = replace(message, calls=calls)
        elif message.role == "tool" and message.call_id not in kept_ids:
            continue
        if messages and message.role == messages[-1].role == "user":
            earlier = messages.pop()
            text, images = f"{earlier.text}\n\n{message.text}", earlier.images + message.images
            message = ChatMessage("user", text, images)
        messages.append(message)
    return replace(request, messages=messages)
