"""/undo, /redo and /diff. The work loads on first use."""

from __future__ import annotations

from chi.engine.agent import Agent
from chi.engine.commands import command


class Undo:
    def __init__(self, agent: Agent) -> None:
        self._runtime = agent.runtime

    @command("/undo", "take back the last turn and its file changes")
    async def undo(self, arguments: str) -> str:
        from chi.features.undo.commands import undo

        return undo(self._runtime, arguments)

    @command("/redo", "bring back what /undo took")
    async def redo(self, arguments: str) -> str:
        from chi.features.undo.commands import redo

        return redo(self._runtime, arguments)

    @command("/diff", "show the last turn's file changes", anytime=True)
    async def diff(self, arguments: str) -> str:
        from chi.features.undo.commands import diff

        return diff(self._runtime, arguments)
