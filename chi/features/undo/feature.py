"""/undo, /redo, /rewind and /diff, and the checkpoints behind them. The work loads on first use."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from chi.engine.agent import Agent
from chi.engine.commands import CommandResult, command
from chi.engine.hooks import (
    AfterToolCall,
    AfterTurn,
    BeforeChange,
    TurnEnding,
    WorkerLeaving,
    on,
)
from chi.window.file_calls import WRITERS

if TYPE_CHECKING:
    from chi.features.undo.recorder import Recorder


class Undo:
    def __init__(self, agent: Agent) -> None:
        self._runtime = runtime = agent.runtime
        self._changed = False
        if (runtime.session.sidecar.path / "open_span").exists():
            self._recorder.recover()
        if runtime.session.record.kept("restoring"):
            from chi.features.undo.commands import resume

            resume(runtime)

    @cached_property
    def _recorder(self) -> Recorder:
        from chi.features.undo.recorder import Recorder

        return Recorder(self._runtime)

    @on(BeforeChange)
    async def checkpoint(self, point: BeforeChange) -> None:
        """`write` and `edit` keep their own records, but a delegate's parent can't see those."""
        self._changed = True
        if point.call.name not in WRITERS or self._runtime.session.record.is_delegate:
            await self._recorder.before_call()

    @on(AfterToolCall)
    async def note_time(self, point: AfterToolCall) -> None:
        if self._changed:
            self._recorder.after_call()

    @on(TurnEnding)
    async def close_checkpoint(self, point: TurnEnding) -> None:
        if self._changed:
            await self._recorder.close()

    @on(AfterTurn)
    async def prune(self, point: AfterTurn) -> None:
        if self._changed:
            self._changed = False
            self._runtime.jobs.background(self._recorder.prune())

    @on(WorkerLeaving)
    async def leave_nothing(self, point: WorkerLeaving) -> None:
        if self._runtime.session.record.scratch:
            await self._recorder.forget()

    @command("/undo", "take back the last turn and its file changes")
    async def undo(self, arguments: str) -> str:
        from chi.features.undo.commands import undo

        await self._recorder.settle()
        return await undo(self._runtime, arguments)

    @command("/redo", "bring back what /undo or /rewind took")
    async def redo(self, arguments: str) -> str:
        from chi.features.undo.commands import redo

        return await redo(self._runtime, arguments)

    @command("/rewind [TURN [WHAT]]", "go back to a message: its chat, files or both")
    async def rewind(self, arguments: str) -> str | CommandResult:
        from chi.features.undo.rewind import rewind

        await self._recorder.settle()
        return await rewind(self._runtime, arguments)

    @command("/diff [all]", "show the last turn's file changes, or the session's", anytime=True)
    async def diff(self, arguments: str) -> str:
        from chi.features.undo.commands import diff

        return await diff(self._runtime, arguments)
