"""`read`, `write` and `edit` as the model is offered them. The work loads on first use."""

from __future__ import annotations

from pathlib import Path

from chi.core.threads import in_thread
from chi.engine.tool import Arguments, ToolContext, ToolResult, tool
from chi.guardrails.verdicts import Targets


def _targets(arguments: Arguments, cwd: Path) -> Targets:
    from chi.workspace.disk import as_on_disk

    return Targets(paths=[as_on_disk(cwd, arguments["path"])])


def _preview(arguments: Arguments, cwd: Path) -> str:
    from chi.tools.files.editing import plan_edit, plan_write

    return (plan_write if "content" in arguments else plan_edit)(cwd, **arguments).diff


@tool(reads_only=True, targets=_targets)
async def read(
    ctx: ToolContext, path: str, start_line: int | None = None, end_line: int | None = None
) -> ToolResult:
    """Read a text file or image. Lines count from 1, inclusive."""
    from chi.tools.files.reading import Reader

    runtime = ctx.runtime
    reader = Reader(runtime.cwd, path, runtime.config, ctx.max_chars, runtime.session.sidecar.path)
    if reader.is_quick:
        return reader.read(start_line, end_line)
    return await in_thread(lambda: reader.read(start_line, end_line))


@tool(targets=_targets, preview=_preview)
async def write(ctx: ToolContext, path: str, content: str) -> ToolResult:
    """Create or replace a file, making its folders."""
    from chi.tools.files.editing import carry_out, plan_write

    cwd = ctx.runtime.cwd
    return await carry_out(ctx.runtime, lambda: plan_write(cwd, path, content))


@tool(targets=_targets, preview=_preview)
async def edit(
    ctx: ToolContext,
    path: str,
    new_text: str,
    old_text: str | None = None,
    start_line: int | None = None,
    end_line: int | None = None,
    replace_all: bool = False,
) -> ToolResult:
    """Replace old_text (exact, unique) or a line range with new_text."""
    from chi.tools.files.editing import carry_out, plan_edit

    change = new_text, old_text, start_line, end_line, replace_all
    return await carry_out(ctx.runtime, lambda: plan_edit(ctx.runtime.cwd, path, *change))
