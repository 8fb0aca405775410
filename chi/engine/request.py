"""Builds a session's next request, without sending it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from chi.core.messages import MODEL, SYSTEM
from chi.engine.agent import Agent
from chi.engine.hooks import AdaptToModel
from chi.engine.prompt_text import Prompt
from chi.models.types import ChatMessage, ModelInfo, Request


class RequestHead(NamedTuple):
    """Everything that comes before the history in a request, except the tools."""

    info: ModelInfo
    prompt: Prompt
    # This text goes before the first message.
    preamble: str

    @property
    def text(self) -> str:
        return self.prompt.text + self.preamble


async def request_head(agent: Agent) -> RequestHead:
    """Adapt the prompt and tools to the session's model, without changing the session."""
    info = await agent.runtime.models.get().info()
    await agent.hooks.fire(AdaptToModel(info))
    agent.prompt.window_tokens = info.window_tokens
    prompt = agent.prompt.upcoming()
    facts = await agent.session_facts.facts() if prompt.takes_facts else ""
    return RequestHead(info, prompt, "\n\n".join(filter(None, (facts, prompt.briefing))))


async def next_request(agent: Agent) -> Request:
    """Build the next request, compacting the history if it doesn't fit the window."""
    session, head = agent.runtime.session, await request_head(agent)
    if session.messages[0].content != head.prompt.text:
        session.replace(0, replace(session.messages[0], role=SYSTEM, content=head.prompt.text))
    if head.prompt.takes_facts:
        agent.session_facts.keep()
    return _request(agent, head, await agent.window.prepare(head.text, head.info))


async def request_so_far(agent: Agent, question: str) -> Request | None:
    """Build a request of the conversation plus `question`, without changing the session.

    It shares its prefix with the next real request. Returns None in the middle of a turn, or if it
    doesn't fit the window.
    """
    window, head = agent.window, await request_head(agent)
    last = agent.runtime.session.messages[-1:]
    is_answered = any(message.role == MODEL and not message.tool_calls for message in last)
    if agent.runtime.turns.id and not is_answered:
        return None
    window.measure(head.text, head.info)
    if window.contents.overfull:
        return None
    return _request(agent, head, window.view.followed_by(ChatMessage("user", question)))


def _request(agent: Agent, head: RequestHead, messages: Sequence[ChatMessage]) -> Request:
    session = agent.runtime.session
    return Request(
        head.prompt.text,
        agent.session_facts.before(head.preamble, messages),
        # This comes after compaction, which adds the tool that recalls dropped text.
        agent.tools.specs(),
        thinking=session.record.thinking,
        session_id=session.id,
    )
