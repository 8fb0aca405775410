"""/undo, /redo, /rewind and /diff, and the checkpoints behind them. The work loads on first use."""

from __future__ import annotations

from typing import TYPE_CHECKING

from chi.core.errors import ChiError, describe
from chi.engine.agent import Agent
from chi.engine.commands import CommandResult, command
from chi.engine.hooks import (
    AfterToolCall,
    BeforeChange,
    BeforeToolCall,
    TurnEnding,
    TurnSaved,
    on,
)
from chi.guardrails.verdicts import Targets, Vote

if TYPE_CHECKING:
    from chi.features.undo.recorder import Recorder

_SHELL_TOOLS = ("execute", "task_create")
# A checkpoint is taken after the other hooks and a call is finished after them, so that a plugin's
# formatter counts as part of the edit that it follows.
_LAST = 1_000_000


class Undo:
    def __init__(self, agent: Agent) -> None:
        self._agent, self._runtime = agent, agent.runtime
        # Made at a turn's first call that may change something.
        self._recorder: Recorder | None = None
        if self._runtime.session.record.kept("restoring"):
            from chi.features.undo.commands import resume

            resume(self._runtime)

    @on(BeforeToolCall, priority=_LAST)
    async def ask_if_unprotected(self, point: BeforeToolCall) -> None:
        if point.call.name in _SHELL_TOOLS:
            tool, call = self._agent.tools.resolve(point.call)
            if isinstance(call.arguments, dict) and not tool.reads_only(call.arguments):
                from chi.features.undo.asking import before_command, before_task

                line = str(call.arguments["command"])
                point.votes += before_command(self._runtime, line)
                if call.name == "task_create":
                    point.votes += before_task(self._runtime, line)

    @on(BeforeChange, priority=_LAST)
    async def checkpoint(self, point: BeforeChange) -> None:
        """Take a checkpoint, and ask before the call destroys something that it lacks."""
        from chi.features.undo.recorder import Recorder

        recorder = self._recorder = self._recorder or Recorder(self._runtime)
        tool, call = self._agent.tools.resolve(point.call)
        assert not isinstance(call.arguments, str)
        targets = tool.targets(call.arguments, self._runtime.cwd)
        objection, gap = await self._begin(recorder, point, targets)
        if objection:
            await recorder.discard()
            point.refusal = await self._agent.guard.confirm(tool, call, objection)
            if point.refusal:
                return
            if not gap:  # Files may have changed while the question was open.
                _, gap = await self._begin(recorder, point, targets)
        if gap:
            await recorder.begin_uncovered(call.name, call.id, gap)

    async def _begin(
        self, recorder: Recorder, point: BeforeChange, targets: Targets
    ) -> tuple[Vote | None, str]:
        """What to ask about, and why there is no checkpoint if there is none."""
        from chi.features.undo import asking
        from chi.workspace.checkpoints.coverage import why_too_wide

        name, line = point.call.name, targets.command or ""
        is_held = name in _SHELL_TOOLS and asking.is_confined_read_only(self._runtime, line)
        try:
            uncovered = await recorder.begin(name, point.call.id, targets, may_write=not is_held)
        except ChiError as error:
            why = describe(error)
            was_asked = name in _SHELL_TOOLS and why == why_too_wide(recorder.tree)
            if was_asked or is_held or not (targets.command or targets.paths):
                return None, why
            return asking.no_checkpoint(recorder.tree, why, line), why
        return (asking.destroys_uncovered(recorder.tree, uncovered) if uncovered else None), ""

    @on(AfterToolCall, priority=_LAST)
    async def finish_call(self, point: AfterToolCall) -> None:
        if self._recorder:
            await self._recorder.finish()

    @on(TurnEnding)
    async def finish_turn(self, point: TurnEnding) -> None:
        if self._recorder:
            await self._recorder.finish(turn_ends=True)

    @on(TurnSaved)
    async def prune(self, point: TurnSaved) -> None:
        if recorder := self._recorder:
            self._recorder = None
            await recorder.finish(turn_ends=True)
            self._runtime.jobs.background(recorder.prune())

    @command("/undo", "take back the last turn and its file changes", needs_last_turn=True)
    async def undo(self, arguments: str) -> str:
        from chi.features.undo.commands import undo

        return await undo(self._runtime, arguments)

    @command("/redo", "bring back what /undo or /rewind took")
    async def redo(self, arguments: str) -> str:
        from chi.features.undo.commands import redo

        return await redo(self._runtime, arguments)

    @command("/rewind [TURN [WHAT]]", "go back to a message: its chat, files or both")
    async def rewind(self, arguments: str) -> str | CommandResult:
        from chi.features.undo.rewind import rewind

        return await rewind(self._runtime, arguments)

    @command("/branches [N]", "list the turns that were taken back, or open them as a fork")
    async def branches(self, arguments: str) -> str | CommandResult:
        from chi.features.undo.branches import branches

        return branches(self._runtime, arguments)

    @command("/diff [all]", "show the last turn's file changes, or the session's", anytime=True)
    async def diff(self, arguments: str) -> str:
        from chi.features.undo.commands import diff

        return await diff(self._runtime, arguments)
