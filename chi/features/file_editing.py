"""`write` and `edit` as the model is offered them. `tools/files/` does the work."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from chi.core.errors import ToolError
from chi.core.messages import ToolCall
from chi.core.threads import in_thread
from chi.engine.agent import Agent
from chi.engine.hooks import AdaptToModel, on
from chi.engine.tool import Arguments, ToolContext, ToolResult, tool
from chi.tools.files.tools import path_target, read

if TYPE_CHECKING:
    from chi.tools.files.applying import NotSeenError
    from chi.tools.files.editing import PlannedEdit


class FileEditing:
    def __init__(self, agent: Agent) -> None:
        self._guard, self._tools = agent.guard, agent.tools
        self._runtime, self._sidecar = agent.runtime, agent.runtime.session.sidecar
        # The diff of the last change that was previewed, before any formatting.
        self._previewed_diff = ""

    @property
    def _has_formatters(self) -> bool:
        config = self._runtime.config
        return bool(config.raw("format") or config.project.get("format"))

    async def _preview(self, arguments: Arguments, cwd: Path) -> str:
        from chi.tools.files.editing import plan_edit, plan_write

        make_plan = plan_write if "content" in arguments else plan_edit
        plan = await in_thread(lambda: make_plan(cwd, **arguments))
        self._previewed_diff = await in_thread(lambda: plan.diff)
        if not self._has_formatters:
            return self._previewed_diff
        from chi.features.project.formatting import formatted_diff

        return await formatted_diff(self._runtime, plan) or self._previewed_diff

    @on(AdaptToModel)
    async def offer_only_if_allowed(self, point: AdaptToModel) -> None:
        is_read_only = self._sidecar.read_only
        for name in ("write", "edit", "memory_write"):
            self._tools.set_listed(name, not is_read_only)

    @tool(targets=path_target, preview=_preview)
    async def write(self, ctx: ToolContext, path: str, content: str) -> ToolResult:
        """Create or replace a file."""
        from chi.tools.files.editing import plan_write

        return await self._change(ctx, lambda: plan_write(ctx.runtime.cwd, path, content))

    @tool(targets=path_target, preview=_preview)
    async def edit(
        self,
        ctx: ToolContext,
        path: str,
        new_text: str,
        old_text: str | None = None,
        start_line: int | None = None,
        end_line: int | None = None,
        replace_all: bool = False,
    ) -> ToolResult:
        """Replace old_text (exact, unique) or a line range with new_text."""
        from chi.tools.files.editing import plan_edit

        change = new_text, old_text, start_line, end_line, replace_all
        return await self._change(ctx, lambda: plan_edit(ctx.runtime.cwd, path, *change))

    async def _change(self, ctx: ToolContext, make_plan: Callable[[], PlannedEdit]) -> ToolResult:
        from chi.tools.files.applying import NotSeenError, apply_plan
        from chi.tools.files.syntax import parse_warning

        plans: list[PlannedEdit] = []

        def prepare() -> tuple[PlannedEdit, str]:
            plans.append(plan := make_plan())
            return plan, parse_warning(plan.path, plan.name, plan.before, plan.after)

        was_approved = self._guard.approved_preview(ctx.call_id) is not None
        approved_diff = self._previewed_diff if was_approved else None
        try:
            result = await apply_plan(ctx.runtime, prepare, approved_diff)
        except NotSeenError as error:
            return await self._show_first(ctx, error)
        if not self._has_formatters:
            return result
        from chi.features.project.formatting import format_edited

        return await format_edited(ctx, plans[-1], result)

    async def _show_first(self, ctx: ToolContext, error: NotSeenError) -> ToolResult:
        """Fail with the content that the call would replace, which saves the model a `read`."""
        if not self._guard.allows_unasked(read, ToolCall(ctx.call_id, "read", error.to_read)):
            return ToolResult.failure(f"{error} Read it first.")
        heading = f"{error} Here it is; call again if you still want the change."
        try:
            shown = await read.run(ctx._replace(max_chars=ctx.max_chars - 400), error.to_read)
        except ToolError as unreadable:
            return ToolResult.failure(f"{error} {unreadable}. To replace it, delete it first.")
        if shown.cut:
            heading = f"{error} Use edit with old_text, or read the rest and call again."
        return replace(shown, text=f"Error: {heading}\n{shown.text}", status="error")
