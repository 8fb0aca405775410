"""Running the user's check, and reading its output."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable
from typing import NamedTuple

from chi.core.errors import ToolError, UsageError
from chi.core.events import Progress
from chi.core.ids import new_id
from chi.core.text import one_line
from chi.engine.tool import ToolContext
from chi.runtime import Runtime
from chi.tools.shell.execute import execute_tool
from chi.workspace.sandbox.escape import without_escape
from chi.workspace.search.kinds import is_test

_MIN_SECONDS = 600
_OUTPUT_CHARS = 100_000
_BRIEF_CHARS, _LINE_CHARS, _LAST_LINES = 1200, 200, 4
# The shell exits with these codes for a program that it can't run, or can't find.
_NOT_RUNNABLE = (126, 127)
# Test runners, compilers and linters mark the lines that say what went wrong like this.
_FAILURE_LINE = re.compile(r"^[E>] |(?i:^not ok|error\b|fail|expected|actual|panic)|^\S+:\d+:\d+")
_VARYING = re.compile(r"\d[\d.,]*\s?(?:[mµ]?s|sec|seconds)\b|0x[0-9a-f]+|duration\S* \S+|/tmp\S*")
_RUNNER_FILES = ("pytest.ini", "tox.ini", "noxfile.py", "Makefile", "justfile")


class CheckResult(NamedTuple):
    command: str
    passed: bool
    output: str
    # True if the command itself is wrong, so that no repair of the files would help.
    cannot_run: bool = False

    @property
    def fingerprint(self) -> str:
        """The output without times and addresses, so that two equal failures compare equal."""
        return _VARYING.sub("", self.output)


async def run_check(runtime: Runtime, command: str) -> CheckResult:
    """Run the check in the session's sandbox, as the model's commands run."""
    if without_escape(command) is not None:
        raise UsageError("a check runs in the sandbox; to run it outside, start with --no-sandbox")
    # Python would reuse stale bytecode after a repair that keeps the file's size within a second.
    script = f"export PYTHONDONTWRITEBYTECODE=1\n{command}"
    seconds = max(int(runtime.config.number("execute.timeout_sec")), _MIN_SECONDS)
    context = ToolContext(runtime, new_id(), _OUTPUT_CHARS)
    label, state, detail = f"check: {one_line(command, 80)}", "error", ""
    runtime.bus.emit(Progress(context.call_id, None, label))
    try:
        arguments = {"command": script, "timeout": min(seconds, 3600)}
        result = await execute_tool(described=False).run(context, arguments)
        output = runtime.session.mask(result.text)
        state, detail = (
            ("done", "") if result.exit_code == 0 else ("error", closing_summary(output))
        )
    except ToolError as error:
        return CheckResult(command, False, str(error), cannot_run=True)
    finally:
        runtime.bus.emit(Progress(context.call_id, None, label, state, detail))
    return CheckResult(command, result.exit_code == 0, output, result.exit_code in _NOT_RUNNABLE)


def brief(output: str, chars: int = _BRIEF_CHARS) -> str:
    """Shorten output to the first lines that say what failed, and the closing summary."""
    output = re.sub(r": \|-\n\s*", ": ", output)  # TAP puts a value on the line after its name.
    lines = [re.sub(r"([-=_])\1{3,}", r"\1\1", line.rstrip()) for line in output.split("\n")]
    lines = [line[:_LINE_CHARS] for line in lines if line and line not in ("stdout:", "stderr:")]
    if len("\n".join(lines)) <= chars:
        return "\n".join(lines)
    ending = lines[-_LAST_LINES:]
    while len(ending) > 1 and len("\n".join(ending)) > chars // 2:
        del ending[0]
    earlier = lines[: -len(ending)]
    kept, room = [], chars - len("\n".join(ending))
    for line in dict.fromkeys(filter(_FAILURE_LINE.search, earlier)) or earlier:
        if (room := room - len(line) - 1) < 0:
            break
        kept.append(line)
    return "\n".join([*kept, "…", *ending])


def closing_summary(output: str) -> str:
    """Return the runner's closing summary, which comes before the line with the exit code."""
    lines = brief(output).split("\n")
    return one_line(" ".join(lines[-3:-1] or lines), 240)


def own_files(command: str, changed: Iterable[str]) -> tuple[str, ...]:
    """Return the changed files that are part of the check, such as its tests or script."""
    try:
        words = shlex.split(command)
    except ValueError:
        words = command.split()
    # A linter's arguments are what it checks, so only the program and its script count.
    scripts = {
        os.path.normpath(word)
        for word in words[:2]
        if word in words[:1] or _is_interpreter(words[0])
    }
    if words and words[0] in ("npm", "pnpm", "yarn"):
        scripts.add("package.json")
    return tuple(path for path in changed if is_test(path) or path in (*scripts, *_RUNNER_FILES))


def _is_interpreter(program: str) -> bool:
    """Whether the program is an interpreter, whose first argument is a script."""
    return bool(re.fullmatch(r"(ba|z)?sh|python[\d.]*|node|ruby|perl", os.path.basename(program)))
