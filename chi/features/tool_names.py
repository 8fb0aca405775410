"""Catching a slip in `--tools`. Only a worker knows the tools of plugins."""

from __future__ import annotations

from chi.core.errors import UsageError
from chi.core.text import nearest
from chi.engine.agent import Agent
from chi.engine.hooks import BeforeTurn, on


class ToolNames:
    def __init__(self, agent: Agent) -> None:
        self._runtime, self._tools = agent.runtime, agent.tools

    # After the plugins, which may still have been starting.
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
        self._runtime.bus.warn(problem)  # A plugin that has gone must not end the session.
