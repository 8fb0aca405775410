"""`execute`, and the user's own `!command`."""

from __future__ import annotations

import errno
import os
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from chi.config.secrets import scrubbed_environment
from chi.core.errors import ToolError, describe
from chi.engine.tool import Arguments, Tool, ToolContext, ToolResult, tool
from chi.guardrails.verdicts import Targets

if TYPE_CHECKING:
    from chi.runtime import Runtime
    from chi.tools.capture import Capture
    from chi.workspace.process import Command

_USE_A_TASK = "Use task_create for a server or a long job."
# For the lines around the two streams.
_FRAME_CHARS = 250


def _targets(arguments: Arguments, cwd: Path) -> Targets:
    return Targets(command=arguments["command"], cwd=arguments.get("cwd"))


def _only_reads(arguments: Arguments) -> bool:
    from chi.guardrails.readers import is_reader

    return is_reader(str(arguments.get("command", "")))


def execute_tool(*, described: bool) -> Tool:
    """`described` is the setting `execute.description`."""

    @tool(reads_only=_only_reads, targets=_targets)
    async def execute(
        ctx: ToolContext, command: str, description: str = "", cwd: str = ""
    ) -> ToolResult:
        """Run a shell command (sh, no stdin). Returns stdout, stderr and the exit code.

        Args:
            description: what it does, in a few words
        """
        return await _run(ctx.runtime, shell_command(ctx.runtime, command, cwd), ctx.max_chars)

    if not described:
        del execute.spec.parameters["properties"]["description"]
    return execute


async def run_for_user(runtime: Runtime, command: str) -> str:
    """No guardrail applies: the user typed it."""
    room = runtime.config.integer("max_tool_output_chars")
    return (await _run(runtime, shell_command(runtime, command, ""), room)).text


def shell_command(
    runtime: Runtime, command: str, cwd: str, variables: Mapping[str, str] = {}
) -> Command:
    """What to start for `command`, once it is clear that it can run."""
    from chi.workspace.process import Command, shell

    if not command.strip():
        raise ToolError("the command is empty")
    folder = runtime.cwd / os.path.expanduser(cwd)
    if not os.path.isdir(folder):
        raise ToolError(f"cwd {folder} is not a folder")
    return Command(shell(command), folder, command_environment(runtime, variables))


def command_environment(runtime: Runtime, extra: Mapping[str, str] = {}) -> dict[str, str]:
    """The worker's, without provider keys, and naming the session for any `chi` inside."""
    ours = {
        "PARENT_SESSION": runtime.session.id,
        "SESSION_MODEL": runtime.session.record.model_name,
    }
    environment = scrubbed_environment(runtime.config) | dict(extra)
    for name, value in ours.items():
        environment.pop(f"CHI_{name}", None)
        environment[f"SAMAGOTCHI_{name}"] = value
    return environment


async def _run(runtime: Runtime, command: Command, room: int) -> ToolResult:
    from chi.core.preview import with_cut_note
    from chi.tools.capture import Capture
    from chi.workspace import foreground

    timeout = runtime.config.number("execute.timeout_sec")
    with (
        closing(Capture("stdout", runtime)) as stdout,
        closing(Capture("stderr", runtime)) as stderr,
    ):
        try:
            exited = await foreground.run(command, timeout, stdout.add, stderr.add)
        except (OSError, ValueError) as error:
            too_long = isinstance(error, OSError) and error.errno == errno.E2BIG
            advice = "; write it to a script file and run that" if too_long else ""
            raise ToolError(f"could not run the command: {describe(error)}{advice}") from error
        blocks = _blocks([stdout, stderr], room - _FRAME_CHARS)
    cut_chars = stdout.cut_chars + stderr.cut_chars
    cut = stdout.is_cut or stderr.is_cut
    if exited.code is None:
        problem = f"command timed out after {timeout:g}s. {_USE_A_TASK}"
        failure = ToolResult.failure(with_cut_note("\n".join([problem, *blocks]), cut_chars))
        return replace(failure, cut=cut)
    exit_code = exited.code if exited.code >= 0 else 128 - exited.code
    code = exit_code if exited.code >= 0 else f"{exit_code} (signal {-exited.code})"
    lines = [*blocks, f"exit: {code}" if blocks else f"exit: {code} (no output)"]
    if exited.lingered:
        lines.append(f"A background process kept the output open, and was stopped. {_USE_A_TASK}")
    text = with_cut_note("\n".join(lines), cut_chars)
    return ToolResult(text, exit_code=exit_code, cut=cut)


def _blocks(streams: list[Capture], room: int) -> list[str]:
    """The shorter stream gets up to half of `room`, and the longer one the rest."""
    texts = {}
    waiting = sorted((stream for stream in streams if stream.size), key=lambda stream: stream.size)
    for at, stream in enumerate(waiting):
        texts[stream] = stream.render(room // (len(waiting) - at))
        room -= len(texts[stream])
    return [f"{stream.name}:\n{texts[stream]}" for stream in streams if stream in texts]
