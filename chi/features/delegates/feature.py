"""Handing tasks to child sessions, and reporting to a parent."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from chi.core.errors import ChiError, UsageError
from chi.core.text import one_line, plural
from chi.core.threads import in_thread
from chi.engine.agent import Agent
from chi.engine.commands import command
from chi.engine.hooks import BeforeGeneration, TurnEnding, TurnSaved, on
from chi.engine.tool import ToolContext, ToolResult, tool
from chi.features.delegates.family import STATE_KEY, delegates_of
from chi.sessions import store
from chi.sessions.sidecar import Sidecar, names_in

if TYPE_CHECKING:
    from chi.features.delegates.children import Children

_QUIET_SECONDS = 2


class Delegates:
    """The delegate tools. A session that never delegates loads nothing beyond this module."""

    def __init__(self, agent: Agent) -> None:
        self._runtime = runtime = agent.runtime
        record = runtime.session.record
        if record.is_delegate and record.parent_id:
            from chi.features.delegates.reporter import Reporter

            runtime.bus.subscribe(Reporter(runtime, Sidecar(record.parent_id)).hear)
        elif self._has_delegated or names_in(runtime.session.sidecar.children):
            self._children.resume(_QUIET_SECONDS)

    @property
    def _has_delegated(self) -> bool:
        return bool(self._runtime.session.record.kept(STATE_KEY))

    @cached_property
    def _children(self) -> Children:
        from chi.features.delegates.children import Children

        return Children(self._runtime)

    # The call itself changes nothing, so one step's delegates can start together. Each child's own
    # calls are guarded, and it inherits read-only mode.
    @tool(reads_only=True)
    async def delegate(
        self,
        ctx: ToolContext,
        task: str,
        model: str = "",
        session: str = "",
        cwd: str = "",
        wait: bool = True,
        timeout: float = 600,
        worktree: bool = False,
    ) -> ToolResult:
        """Give a self-contained task to a child agent. Calls made together run in parallel.

        Args:
            session: a child's id, to follow up
            wait: if false, its report comes later
        """
        from chi.features.delegates.assigning import NewChild, delegate

        new_child = NewChild(model, cwd, worktree)
        return await delegate(ctx, self._children, task, session, new_child, wait, timeout)

    @tool(rare=True, reads_only=True)
    async def delegate_result(
        self, ctx: ToolContext, session: str = "", timeout: float = 600
    ) -> ToolResult:
        """Wait for a child's next reply."""
        from chi.features.delegates.assigning import next_result

        return await next_result(ctx, self._children, session, timeout)

    @command("/children", "list this session's delegates", anytime=True)
    async def show_children(self, arguments: str) -> str:
        if arguments:
            raise UsageError("usage: /children")
        own_id = self._runtime.session.id
        rows = await in_thread(lambda: [_row(child) for child in delegates_of(own_id)])
        if not rows:
            return "no delegates"
        hint = "chi --attach ID opens one, chi sessions stop ID stops it"
        return "\n".join([*rows, f"{plural(len(rows), 'delegate')}; {hint}"])

    @on(BeforeGeneration)
    async def read_reports(self, _: BeforeGeneration) -> None:
        if self._has_delegated:
            self._children.join_turn()

    @on(TurnEnding)
    async def settle_reports(self, point: TurnEnding) -> None:
        if self._has_delegated:
            self._children.turn_ending(point.rolled_back)

    @on(TurnSaved)
    async def wake_for_reports(self, _: TurnSaved) -> None:
        if self._has_delegated:
            self._children.check_reports()


def _row(child: Sidecar) -> str:
    from chi.features.delegates.reports import latest_report

    try:
        record = store.load(child)
    except ChiError as error:
        return f"{child.short_id}  {error}"
    alive = child.owner() is not None
    report = latest_report(child, record, alive=alive)
    status = "waiting" if alive and record.pending_question else report and report.status
    task = one_line(record.first_preview, 60)
    return f"{child.short_id}  {status or 'running':11}  {record.model_name}  {task}"
