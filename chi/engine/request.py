"""Building a session's next request, without sending it."""

from __future__ import annotations

from dataclasses import replace

from chi.core.messages import SYSTEM
from chi.engine.agent import Agent
from chi.models.types import ModelInfo, Request


async def next_request(agent: Agent, info: ModelInfo) -> Request:
    """It fits the window, so making it may compact the history."""
    session, prompt = agent.runtime.session, agent.prompt.current(info)
    if session.messages[0].content != prompt.text:
        session.replace(0, replace(session.messages[0], role=SYSTEM, content=prompt.text))
    messages = await agent.window.prepare(prompt.text, info)
    return Request(
        prompt.text,
        messages,
        # Only now: a compaction brings the tool that recalls dropped text.
        agent.tools.specs() if info.tools else (),
        prompt.stable_chars,
        session.record.thinking,
        session_id=session.id,
    )
