"""Catching a typo in `--tools`. This runs in the worker, which alone knows the plugins' tools."""

from __future__ import annotations

from chi.core.errors import UsageError
from chi.core.text import nearest
from chi.engine.agent import Agent
from chi.engine.hooks import BeforeTurn, on


class ToolNames:
    def __init__(self, agent: Agent) -> None:
        self._runtime, self._tools = agent.runtime, agent.tools

    # This runs after the plugins' hooks, since they may still be starting.
    @on(BeforeTurn, priority=200)
    async def check(self, point: BeforeTurn) -> None:
        record = self._runtime.session.record
        if record.is_delegate or not (unknown := self._tools.unmatched()):
            return
        names = sorted(tool.name for tool in self._tools)
        guess = nearest(unknown[0].lower(), names)
        hint = f"did you mean {guess}?" if guess else f"there are {', '.join(names)}"
        problem = f"--tools names {unknown[0]}, but there is no such tool; {hint}"
        if not record.has_had_turn:
            raise UsageError(problem)
        # Only warn, so that removing a plugin doesn't make the session unusable.
        self._runtime.bus.warn(problem)
