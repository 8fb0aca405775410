"""The tools for commands that run in the background."""

from __future__ import annotations

import asyncio
import json
import re
import time
from pathlib import Path
from typing import TYPE_CHECKING

from chi.core.errors import ToolError
from chi.core.threads import in_thread
from chi.engine.tool import Arguments, ToolContext, tool
from chi.guardrails.verdicts import Targets

if TYPE_CHECKING:
    from chi.workspace.tasks.store import Task, TaskStore

_MAX_TAIL_LINES = 100
_FIRST_POLL_SECONDS, _POLL_SECONDS = 0.02, 0.5
_FACT_CHARS = 1100
_ALIASES = {"id": "task_id"}


def _targets(arguments: Arguments, cwd: Path) -> Targets:
    """The command with its variables in front, as they change what it does."""
    from shlex import quote

    variables = _variables(arguments.get("env", ""))
    exports = "".join(f"export {name}={quote(value)}; " for name, value in variables.items())
    return Targets(command=exports + arguments["command"], cwd=arguments.get("cwd"))


@tool(rare=True, targets=_targets)
async def task_create(ctx: ToolContext, command: str, cwd: str = "", env: str = "") -> str:
    """Start a server or long job in the background; env is JSON."""
    from chi.tools.shell.task_starting import start_task

    return await _report(start_task(ctx.runtime, command, cwd, _variables(env)))


@tool(rare=True, harmless=True, aliases=_ALIASES)
async def task_wait(
    ctx: ToolContext,
    task_id: str,
    timeout: float = 600,
    tail_lines: int = 10,
    done_pattern: str = "",
) -> str:
    """Until it exits or prints the regex."""
    task, lines = _store(ctx).find(task_id), min(max(tail_lines, 1), _MAX_TAIL_LINES)
    try:
        re.compile(done_pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise ToolError(f"done_pattern is not a valid regular expression: {error}") from error
    deadline, pause, result = time.monotonic() + timeout, _FIRST_POLL_SECONDS, ""
    searched = ""
    while task.running and not result:
        latest = task.tail(_MAX_TAIL_LINES) if done_pattern else ""
        is_new, searched = latest != searched, latest
        if is_new and await _occurs(done_pattern, latest):
            result = "pattern_matched"
        elif (left := deadline - time.monotonic()) <= 0:
            result = "timeout"
        else:
            await asyncio.sleep(min(pause, left))
            pause = min(pause * 2, _POLL_SECONDS)
    report = await _report(task, wait_result=result)
    ctx.runtime.session.mask.look_around()
    tail = task.tail(lines)[-max(ctx.max_chars - _FACT_CHARS, 1) :]
    notes = _sandbox_notes(ctx, task)
    return "\n".join([report, *notes, *([f"output_tail:\n{tail}"] if tail else [])])


@tool(rare=True, reads_only=True, aliases=_ALIASES)
async def task_get(ctx: ToolContext, task_id: str) -> str:
    task = _store(ctx).find(task_id)
    facts = {key: task.facts.get(key) for key in ("command", "cwd", "started_at")}
    return "\n".join([await _report(task, **facts), *_sandbox_notes(ctx, task)])


@tool(rare=True, aliases=_ALIASES)
async def task_stop(ctx: ToolContext, task_id: str) -> str:
    task = _store(ctx).find(task_id)
    await in_thread(task.stop)
    return await _report(task)


@tool(rare=True, reads_only=True)
async def task_list(ctx: ToolContext) -> str:
    lines = await in_thread(lambda: [task.summary for task in _store(ctx).all()])
    return "\n".join(lines) or "No tasks."


def _sandbox_notes(ctx: ToolContext, task: Task) -> list[str]:
    notes = ctx.runtime.sandbox.task_notes.get(task.id)
    return notes() if notes else []


def _store(ctx: ToolContext) -> TaskStore:
    from chi.workspace.tasks.store import TaskStore

    return TaskStore(ctx.runtime.cwd)


async def _occurs(pattern: str, text: str) -> bool:
    """With `^` and `$` at each line."""
    from chi.core.patterns import LimitedPattern, SlowPatternError

    try:
        return bool(await in_thread(lambda: LimitedPattern(f"(?m){pattern}").search(text)))
    except SlowPatternError as error:
        advice = "use a simpler one. The task runs on"
        raise ToolError(f"done_pattern takes too long to match; {advice}") from error


async def _report(task: Task, **more: object) -> str:
    facts = {"task_id": task.id} | task.state() | {"output_path": task.log} | more
    facts["address"] = ", ".join(await in_thread(task.addresses))
    return "\n".join(f"{key}: {value}" for key, value in facts.items() if value)


def _variables(env: str) -> dict[str, str]:
    try:
        given = json.loads(env.strip() or "{}")
    except (ValueError, RecursionError):
        given = None
    if not isinstance(given, dict) or not all(re.fullmatch(r"(?a)(?!\d)\w+", key) for key in given):
        raise ToolError('env must be a JSON object of variables, such as {"PORT": "8000"}')
    return {key: each if isinstance(each, str) else json.dumps(each) for key, each in given.items()}
