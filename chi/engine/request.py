"""Building a session's next request, without sending it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from chi.core.messages import MODEL, SYSTEM
from chi.engine.agent import Agent
from chi.engine.hooks import FitModel
from chi.engine.prompt_text import Prompt
from chi.models.types import ChatMessage, ModelInfo, Request


class Head(NamedTuple):
    """What comes before the history, tools aside."""

    info: ModelInfo
    prompt: Prompt
    # Goes before the first message's text.
    opening: str

    @property
    def text(self) -> str:
        return self.prompt.text + self.opening


async def head_of(agent: Agent) -> Head:
    """Suits the prompt and the tools to the session's model, and changes nothing in the session."""
    info = await agent.runtime.models.get().info()
    await agent.hooks.fire(FitModel(info))
    agent.prompt.window_tokens = info.window_tokens
    prompt = agent.prompt.upcoming()
    facts = await agent.opening.facts() if prompt.takes_facts else ""
    return Head(info, prompt, "\n\n".join(filter(None, (facts, prompt.briefing))))


async def next_request(agent: Agent) -> Request:
    """It fits the window, so making it may compact the history."""
    session, head = agent.runtime.session, await head_of(agent)
    if session.messages[0].content != head.prompt.text:
        session.replace(0, replace(session.messages[0], role=SYSTEM, content=head.prompt.text))
    if head.prompt.takes_facts:
        agent.opening.keep()
    return _request(agent, head, await agent.window.prepare(head.text, head.info))


async def request_so_far(agent: Agent, question: str) -> Request | None:
    """The conversation and then `question`; None amid a turn's steps, or if it doesn't fit.

    It starts as the next request will, and leaves nothing in the session.
    """
    window, head = agent.window, await head_of(agent)
    last = agent.runtime.session.messages[-1:]
    is_answered = any(message.role == MODEL and not message.tool_calls for message in last)
    if agent.runtime.turns.id and not is_answered:
        return None
    window.measure(head.text, head.info)
    if window.contents.overfull:
        return None
    return _request(agent, head, window.view.followed_by(ChatMessage("user", question)))


def _request(agent: Agent, head: Head, messages: Sequence[ChatMessage]) -> Request:
    session = agent.runtime.session
    return Request(
        head.prompt.text,
        agent.opening.before(head.opening, messages),
        # This comes after compaction, which adds the tool that recalls dropped text.
        agent.tools.specs(),
        thinking=session.record.thinking,
        session_id=session.id,
    )
