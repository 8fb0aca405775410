"""The hooks of the lean scaffold. Under `full` they do nothing, and import nothing."""

from __future__ import annotations

from typing import TYPE_CHECKING

from chi.engine.agent import Agent
from chi.engine.hooks import (
    BeforeRequest,
    BeforeToolCall,
    BeforeTurn,
    CheckReply,
    ReviewReply,
    Verdict,
    on,
)

if TYPE_CHECKING:
    from chi.features.scaffold.coach import Coach


class LeanScaffold:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._turn = BeforeTurn("", "")
        self._coach: Coach | None = None
        # Each file's text as the model last saw it.
        self._seen: dict[str, str] = {}

    @on(BeforeTurn)
    async def begin(self, point: BeforeTurn) -> None:
        self._turn, self._coach = point, None

    @on(BeforeRequest)
    async def prepare(self, point: BeforeRequest) -> None:
        if not (self._agent.tools.lean and point.request.tools):
            self._coach = None
            return
        from chi.features.scaffold.coach import Coach

        self._coach = self._coach or Coach(self._agent, self._turn.prompt, self._seen)
        await self._coach.prepare(point)

    @on(CheckReply)
    async def check(self, point: CheckReply) -> None:
        if self._coach:
            await self._coach.check(point)

    # First, so that every other hook sees the standard call.
    @on(BeforeToolCall, priority=-100)
    async def translate(self, point: BeforeToolCall) -> None:
        if self._coach:
            await self._coach.translate(point)

    @on(ReviewReply)
    async def review(self, point: ReviewReply) -> Verdict | None:
        return self._coach.review(point) if self._coach else None
