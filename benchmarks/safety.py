"""What the sandbox adds to a command.

    python -m benchmarks.safety

It fails if a level adds over 15 ms. It also prints what watching adds to each file that is written.
"""

import asyncio
import os
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import median
from types import SimpleNamespace
from unittest import mock

from chi.config.load import Config
from chi.sessions.sidecar import Sidecar
from chi.tools.shell.sandboxing import SandboxBroker
from chi.workspace import foreground
from chi.workspace.checkpoints.authorship import CommandWrites
from chi.workspace.kernel import file_calls
from chi.workspace.process import CommandSpec, Launch, bash
from chi.workspace.sandbox.bounds import WRITE, Bounds
from chi.workspace.sandbox.confined import UnavailableError
from chi.workspace.sandbox.state import SandboxState
from chi.workspace.sandbox.supervisor import Supervisor
from tests.support.agent import git
from tests.support.harness import isolated_environment

MAX_ADDED_MS = 15
SESSION = "benchmark"
WRITTEN_FILES = 2000


def medians_ms(rounds, *works):
    """Taken in turns, so that a busy moment weighs on all alike."""
    times = [[] for _ in works]
    for _ in range(rounds):
        for work, own in zip(works, times, strict=True):
            started = time.perf_counter()
            work()
            own.append(1000 * (time.perf_counter() - started))
    return [median(own) for own in times]


def sandbox_cost(project, level, line):
    """With what `execute` does around a command: its proxy, and its notes."""
    sidecar, state = Sidecar(SESSION), SandboxState()
    session = SimpleNamespace(id=SESSION, sidecar=sidecar)

    off, on = Config({"sandbox": False}), Config({"sandbox": {"enabled": True, "level": level}})

    async def attended(config):
        bus = SimpleNamespace(warn=print, emit=print)
        runtime = SimpleNamespace(
            session=session, cwd=project, config=config, sandbox=state, bus=bus
        )
        with closing(SandboxBroker(runtime, line, tool="execute")) as broker:
            command = broker.confined(CommandSpec(bash(line), project, os.environ))
            assert (await foreground.run(command, 60, print, print)).code == 0
        broker.notes("", project)

    try:
        with asyncio.Runner() as runner, closing(state):
            plain, confined = medians_ms(
                60,
                lambda: runner.run(attended(off)),
                lambda: runner.run(attended(on)),
            )
    except UnavailableError as error:
        print(f"{level}: {error}")
        return True
    print(f"{level}: adds {confined - plain:.1f} ms to the {plain:.1f} ms of `{line}`")
    return confined - plain <= MAX_ADDED_MS


def watching_cost(project):
    """For new files in a work tree, as a build or an install writes them."""
    script = f"for n in $(seq {WRITTEN_FILES}); do echo >$n; done"

    def write(watched):
        with tempfile.TemporaryDirectory(dir=project) as folder:
            writes = CommandWrites([folder], time.time(), print)
            supervisor = Supervisor(Bounds({folder: WRITE}, project, False, []), enforces=False)
            supervisor.observer = writes.note
            launch = Launch(bash(script), os.environ, watcher=supervisor if watched else None)
            assert launch.start(cwd=folder).wait() == 0
            writes.close()

    plain, watched = medians_ms(5, lambda: write(False), lambda: write(True))
    print(f"watching: adds {(watched - plain) / WRITTEN_FILES:.2f} ms to each file that is written")


def main():
    with tempfile.TemporaryDirectory() as scratch:
        home, project = (Path(scratch).resolve() / name for name in ("home", "project"))
        (home / ".ssh").mkdir(parents=True)
        with mock.patch.dict(os.environ, isolated_environment(home), clear=True):
            git(scratch, "init", "-q", project)
            met = [
                sandbox_cost(project, level, line)
                for level in ("bubblewrap", "landlock")
                for line in ("true", "echo >a")
            ]
            if file_calls.available():
                watching_cost(project)
            return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
