"""`grep` and `glob` as the model is offered them. `tools/files/finder.py` does the work."""

from __future__ import annotations

import os
import re
from pathlib import Path

from chi.core.errors import ToolError
from chi.engine.agent import Agent
from chi.engine.tool import Arguments, ToolContext, ToolResult, tool
from chi.guardrails.verdicts import Targets

_MAX_CONTEXT = 100


def _split(pattern: str) -> tuple[str, str]:
    """Split a glob into the folder that it starts with, and the rest."""
    folder = re.match(r"([^*?\[{!/]*/)*", pattern)
    assert folder
    return folder[0] or ".", f"./{pattern[folder.end() :] or '**'}" if folder[0] else pattern


def _grep_targets(arguments: Arguments, cwd: Path) -> Targets:
    return _targets(cwd, arguments.get("path") or ".")


def _glob_targets(arguments: Arguments, cwd: Path) -> Targets:
    return _targets(cwd, _split(arguments["pattern"])[0])


def _targets(cwd: Path, path: str) -> Targets:
    from chi.workspace.disk import as_on_disk

    return Targets(paths=[as_on_disk(cwd, path)])


class FileSearch:
    def __init__(self, agent: Agent) -> None:
        self._guard = agent.guard

    @tool(reads_only=True, targets=_grep_targets)
    async def grep(
        self,
        ctx: ToolContext,
        pattern: str,
        path: str | None = None,
        glob: str | None = None,
        context: int = 0,
        ignore_case: bool = False,
    ) -> ToolResult:
        """Regex search."""
        if not 0 <= context <= _MAX_CONTEXT:
            raise ToolError(f"context is a number of lines, from 0 to {_MAX_CONTEXT}")
        return await self._search(ctx, path or ".", glob, pattern, ignore_case, context)

    @tool(reads_only=True, targets=_glob_targets)
    async def glob(self, ctx: ToolContext, pattern: str) -> ToolResult:
        """Find files: **/*.py"""
        return await self._search(ctx, *_split(pattern), None)

    async def _search(
        self,
        ctx: ToolContext,
        path: str,
        glob: str | None,
        regex: str | None,
        ignore_case: bool = False,
        context: int = 0,
    ) -> ToolResult:
        from chi.tools.files.finder import FileQuery
        from chi.tools.files.searching import find, listed
        from chi.workspace.disk import as_on_disk, locate, not_found

        cwd = ctx.runtime.cwd
        path = as_on_disk(cwd, path)
        if not os.path.exists(place := locate(cwd, path)):
            raise not_found(place, path)
        start = str(Path(os.path.expanduser(path)))
        found, gaps = await find(FileQuery(str(cwd), start, glob, regex, ignore_case, context))
        name = "glob" if regex is None else "grep"
        closed = self._guard.closed_within(name, path, {each.path for each in found})
        return listed([each for each in found if each.path not in closed], gaps, ctx.max_chars, cwd)
