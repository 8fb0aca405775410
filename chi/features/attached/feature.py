"""Attached context in a session. The rest of the package loads only once some is attached."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from chi.core import paths
from chi.engine.agent import Agent
from chi.engine.hooks import BeforeTurn, on
from chi.engine.tool import ToolContext, tool

if TYPE_CHECKING:
    from chi.features.attached.follower import Follower


class AttachedContextFeature:
    def __init__(self, agent: Agent) -> None:
        self._agent, self._root = agent, paths.state_dir() / "context"
        self._follower: Follower | None = None
        agent.runtime.jobs.watch(self._root, self._review)
        # Don't start a turn now: a worker starts because someone already has a message for it.
        self._review(may_wake=False)

    @tool(rare=True, reads_only=True)
    async def context_read(
        self, ctx: ToolContext, name: str = "", offset: int = 0, limit: int = 0
    ) -> str:
        """Read attached context

        Args:
            name: The source; without it, the list.
            offset: Lines to skip.
            limit: Most lines to return.
        """
        from chi.features.attached.reading import read

        return read(ctx.runtime, name, offset, limit, ctx.max_chars)

    @on(BeforeTurn)
    async def tell_of_changes(self, point: BeforeTurn) -> None:
        if follower := self._following():
            follower.turn_begins(point)

    def _review(self, may_wake: bool = True) -> None:
        if follower := self._following():
            follower.review(may_wake)

    def _following(self) -> Follower | None:
        # samagotchi writes no `changed` file, so look for its folders too.
        traces = (self._root / name for name in ("changed", "sessions", "projects"))
        if self._follower is None and any(map(os.path.exists, traces)):
            from chi.features.attached.follower import Follower

            self._follower = Follower(self._agent.runtime)
            self._agent.add(self._follower)
        return self._follower
