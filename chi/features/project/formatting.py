"""The formatters of `format:`, whose change becomes part of the edit that they follow."""

from __future__ import annotations

import shlex
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from chi.core.errors import ToolError
from chi.core.preview import capped
from chi.engine.tool import ToolContext, ToolResult
from chi.features.project.running import run_configured
from chi.project.places import project_top
from chi.tools.files.editing import Plan, writable_content
from chi.tools.files.seen import Sighting, content_digest
from chi.workspace.diffs import file_diff, is_whole

_SECONDS = 60
_ERROR_CHARS = 600


async def format_edited(ctx: ToolContext, plan: Plan, result: ToolResult) -> ToolResult:
    """`result` is that of the edit, which stands whatever the formatter does."""
    runtime, top = ctx.runtime, project_top(ctx.runtime.cwd).resolve()
    if plan.after == plan.before or not plan.path.is_relative_to(top):
        return result
    own, projects = runtime.config.raw("format"), runtime.config.project.get("format")
    relative = plan.path.relative_to(top)
    of_project = _command_for(relative, projects)
    if not (command := of_project or _command_for(relative, own)):
        return result
    line = f"{command} {shlex.quote(str(plan.path))}"
    done = await run_configured(runtime, line, from_project=bool(of_project), seconds=_SECONDS)
    result = _with_formatted_text(ctx, plan, result, command)
    if done.code != 0:
        why = capped(done.stderr or done.stdout or f"exit {done.code}", _ERROR_CHARS)
        runtime.bus.warn(f"the formatter `{command}` failed on {relative}")
        failure = f"The change is saved, but the formatter `{command}` failed: {why}"
        return replace(result, text=f"{result.text}\n{failure}")
    return result


def _command_for(relative: Path, formatters: object) -> str | None:
    """The first whose glob fits the file's name or, if it has a slash, its path."""
    for pattern, command in formatters.items() if isinstance(formatters, dict) else ():
        for glob in _without_braces(str(pattern)):
            subject = str(relative) if "/" in glob else relative.name
            fits = fnmatchcase(subject, glob) or fnmatchcase(subject, glob.replace("**/", ""))
            if fits and isinstance(command, str):
                return command.strip()
    return None


def _without_braces(glob: str) -> list[str]:
    """`*.{js,ts}` as `*.js` and `*.ts`."""
    start, _, rest = glob.partition("{")
    choices, closed, end = rest.partition("}")
    return [start + choice + end for choice in choices.split(",")] if closed else [glob]


def _with_formatted_text(
    ctx: ToolContext, plan: Plan, result: ToolResult, command: str
) -> ToolResult:
    try:
        # A link in the file's place could lead to what the model may not read.
        is_same_file = plan.path.resolve() == plan.path
        formatted = writable_content(plan.path, plan.name) if is_same_file else None
    except ToolError:
        formatted = None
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
