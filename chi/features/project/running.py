"""Running a hook or a formatter.

The model can edit a project's scripts, and the files that its tools load. So these commands run in
the session's sandbox, unless the user's own config.yml says otherwise.
"""

from __future__ import annotations

import os
import re
import shlex
from contextlib import closing
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import NamedTuple

from chi.core.errors import ChiError, describe
from chi.core.text import output_text
from chi.project.files import shell_words
from chi.project.places import project_top
from chi.runtime import Runtime
from chi.tools.shell.execute import shell_command
from chi.tools.shell.sandboxing import SandboxBroker
from chi.workspace import foreground
from chi.workspace.sandbox.escape import ESCAPE, without_escape

_KEPT_BYTES = 1024 * 1024
_INTERPRETERS = r"(ba|z)?sh|python[\d.]*|node|ruby|perl"


class Finished(NamedTuple):
    # The code is None if the command could not start, or ran out of time.
    code: int | None
    stdout: str
    stderr: str


async def run_configured(
    runtime: Runtime, line: str, *, from_project: bool, seconds: float, stdin: str = ""
) -> Finished:
    """Run a configured command in the project's top folder."""
    top = project_top(runtime.cwd)
    if from_project and without_escape(line) is not None:
        return Finished(None, "", f"only your own config.yml may use {ESCAPE}")
    is_outside = not from_project and (without_escape(line) or _is_users_script(line, top))
    line = without_escape(line) or line
    variables = dict.fromkeys(("CLAUDE_PROJECT_DIR", "CHI_PROJECT_DIR"), str(top))
    stdout, stderr = bytearray(), bytearray()
    try:
        with closing(
            SandboxBroker(runtime, line, tool=None if is_outside else "execute")
        ) as broker:
            sandbox = broker.sandbox
            folder = sandbox.bounds.temp if sandbox else runtime.session.sidecar.path
            with NamedTemporaryFile(dir=folder, prefix=".stdin-") as file:
                file.write(stdin.encode(errors="replace"))
                file.flush()
                script = f"exec <{shlex.quote(file.name)}; {line}"
                exited = await foreground.run(
                    broker.confined(shell_command(runtime, script, str(top), variables)),
                    seconds,
                    lambda data: stdout.extend(data[: _KEPT_BYTES - len(stdout)]),
                    lambda data: stderr.extend(data[: _KEPT_BYTES - len(stderr)]),
                    broker.pause,
                )
    except (OSError, ValueError, ChiError) as error:
        return Finished(None, "", f"it could not start: {describe(error)}")
    out, err = (output_text(bytes(data)).strip() for data in (stdout, stderr))
    if broker.notes(err, top) and not from_project:
        runtime.bus.warn(f"to run `{line}` outside the sandbox, put {ESCAPE} before it")
    if exited.code is None:
        return Finished(None, out, f"it was stopped after {seconds:g} s")
    return Finished(exited.code, out, err)


def _is_users_script(line: str, top: Path) -> bool:
    """Whether the line only runs a script that is outside the project and not on PATH.

    A program on PATH doesn't count, since make, npm and their like run the project's code.
    """
    if re.search(r"[;&|`\n]|[$<>]\(", line) or not (words := shell_words(line)):
        return False
    is_interpreted = words[1:] and re.fullmatch(_INTERPRETERS, words[0])
    script = Path(os.path.expanduser(os.path.expandvars(words[1 if is_interpreted else 0])))
    if not (script.is_absolute() and os.path.isfile(script)):
        return False
    is_in_project = script.is_relative_to(top) or script.resolve().is_relative_to(top.resolve())
    return not is_in_project and str(script.parent) not in os.get_exec_path()
