"""Running the formatters of `format:`. Their changes become part of the edit that they follow."""

from __future__ import annotations

import os
import shlex
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from chi.core.errors import ToolError
from chi.core.preview import capped
from chi.engine.tool import ToolContext, ToolResult
from chi.features.project.running import Finished, run_configured
from chi.project.places import project_top
from chi.runtime import Runtime
from chi.tools.files.editing import PlannedEdit, writable_content
from chi.tools.files.seen import Sighting, content_digest
from chi.workspace.diffs import file_diff, is_whole

_SECONDS = 60
_ERROR_CHARS = 600


class _Formatter(NamedTuple):
    command: str
    from_project: bool

    async def run(self, runtime: Runtime, path: Path) -> Finished:
        line = f"{self.command} {shlex.quote(str(path))}"
        return await run_configured(runtime, line, from_project=self.from_project, seconds=_SECONDS)


def _formatter_for(runtime: Runtime, plan: PlannedEdit) -> _Formatter | None:
    top = project_top(runtime.cwd).resolve()
    if plan.after == plan.before or not plan.path.is_relative_to(top):
        return None
    relative = plan.path.relative_to(top)
    if command := _command_for(relative, runtime.config.project.get("format")):
        return _Formatter(command, from_project=True)
    command = _command_for(relative, runtime.config.raw("format"))
    return _Formatter(command, from_project=False) if command else None


async def formatted_diff(runtime: Runtime, plan: PlannedEdit) -> str:
    """Preview an edit with its formatting, for an approval. Return "" if nothing formats it."""
    if not (formatter := _formatter_for(runtime, plan)):
        return ""
    # Formatters find their settings from a file's location, so put the copy as near as possible.
    folder = next(filter(os.path.isdir, plan.path.parents))
    with suppress(OSError), TemporaryDirectory(dir=folder, prefix="chi-preview-") as temp:
        copy = Path(temp, plan.path.name)
        copy.write_bytes(plan.after)
        await formatter.run(runtime, copy)
        if (formatted := _content_after_formatter(copy, plan.name)) is not None:
            return file_diff(plan.name, plan.before, formatted)
    return ""


async def format_edited(ctx: ToolContext, plan: PlannedEdit, result: ToolResult) -> ToolResult:
    """Format an edited file, and update the edit's `result`. The edit stays even if that fails."""
    runtime = ctx.runtime
    if not (formatter := _formatter_for(runtime, plan)):
        return result
    command, done = formatter.command, await formatter.run(runtime, plan.path)
    result = _with_formatted_text(ctx, plan, result, command)
    if done.code != 0:
        why = capped(done.stderr or done.stdout or f"exit {done.code}", _ERROR_CHARS)
        runtime.bus.warn(f"the formatter `{command}` failed on {plan.name}")
        failure = f"The change is saved, but the formatter `{command}` failed: {why}"
        return replace(result, text=f"{result.text}\n{failure}")
    return result


def _command_for(relative: Path, formatters: object) -> str | None:
    """Return the first formatter whose glob matches the file's name or, with a slash, its path."""
    for pattern, command in formatters.items() if isinstance(formatters, dict) else ():
        for glob in _without_braces(str(pattern)):
            subject = str(relative) if "/" in glob else relative.name
            fits = fnmatchcase(subject, glob) or fnmatchcase(subject, glob.replace("**/", ""))
            if fits and isinstance(command, str):
                return command.strip()
    return None


def _without_braces(glob: str) -> list[str]:
    """Expand braces: `*.{js,ts}` gives `*.js` and `*.ts`."""
    start, _, rest = glob.partition("{")
    choices, closed, end = rest.partition("}")
    return [start + choice + end for choice in choices.split(",")] if closed else [glob]


def _content_after_formatter(path: Path, name: str) -> bytes | None:
    try:
        # Don't follow a link put in the file's place, which could lead to what the model may not
        # read.
        return writable_content(path, name) if path.resolve() == path else None
    except ToolError:
        return None


def _with_formatted_text(
    ctx: ToolContext, plan: PlannedEdit, result: ToolResult, command: str
) -> ToolResult:
    formatted = _content_after_formatter(plan.path, plan.name)
    if formatted == plan.after:
        return result
    if formatted is None:
        return replace(result, text=f"{result.text}\n`{command}` then moved or removed the file.")
    change = file_diff(plan.name, plan.after, formatted)
    is_shown = is_whole(change) and len(change) < ctx.max_chars // 2
    knew_all = bool(result.seen and result.seen[str(plan.path)]["whole"])
    sighting = Sighting(content_digest(formatted), whole=knew_all and is_shown, own_change=True)
    news = f":\n{change.rstrip()}" if is_shown else ". Read it again before you edit it."
    return replace(
        result,
        text=f"{result.text}\n`{command}` then formatted the file{news}",
        diff=file_diff(plan.name, plan.before, formatted) or None,
        seen=sighting.of(plan.path),
    )
