"""`read` as the model is offered it. Its implementation loads on first use."""

from __future__ import annotations

from pathlib import Path

from chi.core.threads import in_thread
from chi.engine.tool import Arguments, ToolContext, ToolResult, tool
from chi.guardrails.verdicts import Targets


def path_target(arguments: Arguments, cwd: Path) -> Targets:
    from chi.workspace.disk import as_on_disk

    return Targets(paths=[as_on_disk(cwd, arguments["path"])])


@tool(reads_only=True, targets=path_target)
async def read(
    ctx: ToolContext, path: str, start_line: int | None = None, end_line: int | None = None
) -> ToolResult:
    """Read a file or image."""
    from chi.tools.files.reading import Reader

    runtime = ctx.runtime
    reader = Reader(runtime.cwd, path, runtime.config, ctx.max_chars, runtime.session.sidecar.path)
    if reader.is_quick:
        return reader.read(start_line, end_line)
    return await in_thread(lambda: reader.read(start_line, end_line))
