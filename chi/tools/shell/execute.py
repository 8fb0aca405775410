"""`execute`, and the user's own `!command`."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from chi.config.secrets import scrubbed_environment
from chi.core.errors import ToolError, describe
from chi.core.events import OutputDelta
from chi.engine.tool import Arguments, Tool, ToolContext, ToolResult, tool
from chi.guardrails.verdicts import Targets
from chi.workspace.sandbox.escape import without_escape

if TYPE_CHECKING:
    from chi.runtime import Runtime
    from chi.tools.capture import Capture
    from chi.workspace.process import CommandSpec

_USE_A_TASK = "Use task_create for a server or a long job."
# Room for the labels and the exit code around stdout and stderr.
_FRAME_CHARS = 250
_SANDBOX_NOTE_CHARS = 400
_MAX_TIMEOUT = 3600
# git's own variables outrank its config. An editor that changes nothing keeps a prepared message.
_NOBODY_TYPES = (
    dict.fromkeys(("EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR"), "true")
    | dict.fromkeys(("PAGER", "GIT_PAGER", "GH_PAGER", "MANPAGER"), "cat")
    | {"GIT_TERMINAL_PROMPT": "0"}
)


def _targets(arguments: Arguments, cwd: Path) -> Targets:
    return Targets(command=arguments["command"], cwd=arguments.get("cwd"))


def _only_reads(arguments: Arguments) -> bool:
    from chi.guardrails.readers import is_reader

    return is_reader(str(arguments.get("command", "")))


def execute_tool(*, described: bool) -> Tool:
    """`described` is the setting `execute.description`."""

    @tool(reads_only=_only_reads, targets=_targets)
    async def execute(
        ctx: ToolContext, command: str, description: str = "", cwd: str = "", timeout: int = 0
    ) -> ToolResult:
        """Run a bash command (no stdin).

        Args:
            description: a few words
            timeout: seconds
        """
        if not 0 <= timeout <= _MAX_TIMEOUT:
            raise ToolError(f"timeout is in seconds, up to {_MAX_TIMEOUT}. {_USE_A_TASK}")
        delta = partial(OutputDelta, call_id=ctx.call_id)
        return await _run(ctx.runtime, command, cwd, ctx.max_chars, delta, timeout)

    if not described:
        del execute.spec.parameters["properties"]["description"]
    return execute


async def run_for_user(runtime: Runtime, command: str) -> str:
    """No guardrail applies, nor the sandbox: the user typed it."""
    room = runtime.config.integer("max_tool_output_chars")
    delta = partial(OutputDelta, line=command)
    return (await _run(runtime, command, "", room, delta, confined=False)).text


def shell_command(
    runtime: Runtime, command: str, cwd: str, variables: Mapping[str, str] = {}
) -> CommandSpec:
    """What to start for `command`. It is not confined until a `SandboxBroker` has had it."""
    from chi.workspace.process import CommandSpec, bash

    if not command.strip():
        raise ToolError("the command is empty")
    folder = runtime.cwd / os.path.expanduser(cwd)
    if not os.path.isdir(folder):
        raise ToolError(f"cwd {folder} is not a folder")
    if cwd:
        runtime.session.mask.look_around(folder)
    words, environment = bash(without_escape(command) or command), command_environment(runtime)
    ours = ("SAMAGOTCHI_PARENT_SESSION", "CHI_PARENT_SESSION", "SAMAGOTCHI_SESSION_MODEL")
    if settings := [f"{name}={value}" for name, value in variables.items() if name not in ours]:
        # They are set inside, or LD_PRELOAD would reach the programs that build the sandbox.
        words = ("/usr/bin/env", *settings, *words)
    return CommandSpec(words, folder, environment)


def command_environment(runtime: Runtime) -> dict[str, str]:
    """The worker's environment without provider keys, and with the session's id for `chi`."""
    ours = {
        "PARENT_SESSION": runtime.session.id,
        "SESSION_MODEL": runtime.session.record.model_name,
    }
    environment = scrubbed_environment(runtime.config) | _NOBODY_TYPES
    for name, value in ours.items():
        environment.pop(f"CHI_{name}", None)
        environment[f"SAMAGOTCHI_{name}"] = value
    return environment


async def _run(
    runtime: Runtime,
    line: str,
    cwd: str,
    room: int,
    delta: Callable[[str], OutputDelta],
    timeout: float = 0,
    *,
    confined: bool = True,
) -> ToolResult:
    from chi.core.preview import with_cut_note
    from chi.tools.capture import Capture
    from chi.tools.shell.live_output import LiveOutput
    from chi.tools.shell.sandboxing import SandboxBroker
    from chi.workspace import foreground

    command = shell_command(runtime, line, cwd)
    broker = SandboxBroker(runtime, line, tool="execute" if confined else None)
    timeout = timeout or runtime.config.number("execute.timeout_sec")
    with (
        closing(Capture("stdout", runtime)) as stdout,
        closing(Capture("stderr", runtime)) as stderr,
        closing(LiveOutput(lambda text: runtime.bus.emit(delta(text)))) as live,
    ):
        try:
            sinks = live.tee(stdout.add), live.tee(stderr.add)
            with closing(broker):
                command = broker.confined(command)
                exited = await foreground.run(command, timeout, *sinks, broker.pause)
        except (OSError, ValueError) as error:
            too_long = isinstance(error, OSError) and error.errno == errno.E2BIG
            advice = "; write it to a script file and run that" if too_long else ""
            raise ToolError(f"could not run the command: {describe(error)}{advice}") from error
        runtime.session.mask.look_after_command(line, command.cwd)
        room -= _FRAME_CHARS + (_SANDBOX_NOTE_CHARS if command.confinement else 0)
        blocks = _blocks([stdout, stderr], room)
    blocks += broker.notes("\n".join(blocks), command.cwd)
    cut_chars = stdout.cut_chars + stderr.cut_chars
    cut = stdout.is_cut or stderr.is_cut
    count = stdout.lines + stderr.lines
    # Both, so that a person can be shown all of it from the files alone.
    saved = tuple(filter(None, (stdout.saved(), stderr.saved()))) if cut else ()
    if exited.code is None:
        problem = f"command timed out after {timeout:g}s. {_USE_A_TASK}"
        failure = ToolResult.failure(with_cut_note("\n".join([problem, *blocks]), cut_chars))
        return replace(failure, cut=cut, lines=count, saved=saved)
    exit_code = exited.code if exited.code >= 0 else 128 - exited.code
    code = exit_code if exited.code >= 0 else f"{exit_code} (signal {-exited.code})"
    lines = [*blocks, f"exit: {code}" if blocks else f"exit: {code} (no output)"]
    if exited.lingered:
        did = "was left running" if command.confinement else "kept the output open"
        lines.append(f"A background process {did}, and was stopped. {_USE_A_TASK}")
    text = with_cut_note("\n".join(lines), cut_chars)
    return ToolResult(text, exit_code=exit_code, cut=cut, lines=count, saved=saved)


def _blocks(streams: list[Capture], room: int) -> list[str]:
    """The shorter stream gets up to half of `room`, and the longer one the rest."""
    texts = {}
    waiting = sorted((stream for stream in streams if stream.size), key=lambda stream: stream.size)
    for at, stream in enumerate(waiting):
        texts[stream] = stream.render(room // (len(waiting) - at))
        room -= len(texts[stream])
    return [f"{stream.name}:\n{texts[stream]}" for stream in streams if stream in texts]
