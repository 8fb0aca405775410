"""What the sandbox adds to a command, and what a checkpoint costs beside `git status`.

    python -m benchmarks.safety [FILES]

It fails if a level adds over 15 ms, or a checkpoint of unchanged files takes 1.5 times as long.
"""

import asyncio
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from unittest import mock

from chi.config.load import Config
from chi.sessions.sidecar import Sidecar
from chi.workspace import foreground
from chi.workspace.checkpoints.report import limits_of
from chi.workspace.checkpoints.spans import Span
from chi.workspace.process import Command, bash
from chi.workspace.sandbox.confined import Sandbox, UnavailableError
from tests.support.agent import git
from tests.support.harness import isolated_environment

MOST_ADDED_MS, MOST_RATIO = 15, 1.5
FILES_PER_FOLDER = 50
SESSION = "benchmark"


def medians_ms(rounds, *works):
    """Taken in turns, so that a busy moment weighs on all alike."""
    times = [[] for _ in works]
    for _ in range(rounds):
        for work, own in zip(works, times, strict=True):
            started = time.perf_counter()
            work()
            own.append(1000 * (time.perf_counter() - started))
    return [median(own) for own in times]


def sandbox_cost(project, level):
    config = Config({"sandbox": {"level": level}})

    def run(confined):
        sandbox = Sandbox(config, Sidecar(SESSION), project) if confined else None
        command = Command(bash("true"), project, os.environ, sandbox)
        assert asyncio.run(foreground.run(command, 60, print, print)).code == 0

    try:
        plain, confined = medians_ms(60, lambda: run(False), lambda: run(True))
    except UnavailableError as error:
        print(f"{level}: {error}")
        return True
    print(f"{level}: adds {confined - plain:.1f} ms to a command of {plain:.1f} ms")
    return confined - plain <= MOST_ADDED_MS


def checkpoint_cost(project, count):
    for number in range(count):
        group = number // FILES_PER_FOLDER
        folder = project / f"package{group // 40}/module{group % 40}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"file{number}.py").write_text(f"value = {number}\n")
    (project / ".gitignore").write_text("*.pyc\nbuild/\n")
    git(project, "add", ".")
    git(project, "-c", "gc.auto=0", "commit", "-qm", "files")
    turn = Sidecar(SESSION).path / "changes/turn"
    turn.mkdir(parents=True)

    def checkpoint():
        Span.begin(project, SESSION, [turn], limits_of(Config()))

    def status():
        subprocess.run(["git", "status"], cwd=project, check=True, capture_output=True)

    (first,) = medians_ms(1, checkpoint)
    ours, gits = medians_ms(9, checkpoint, status)
    print(f"the first checkpoint of {count:,} files: {first:.0f} ms")
    print(f"a later one: {ours:.0f} ms, {ours / gits:.2f} times git status ({gits:.0f} ms)")
    return ours / gits <= MOST_RATIO


def main(count=100_000):
    with tempfile.TemporaryDirectory() as scratch:
        home, project = (Path(scratch).resolve() / name for name in ("home", "project"))
        (home / ".ssh").mkdir(parents=True)
        with mock.patch.dict(os.environ, isolated_environment(home), clear=True):
            git(scratch, "init", "-q", project)
            met = [sandbox_cost(project, level) for level in ("bubblewrap", "landlock")]
            return 0 if checkpoint_cost(project, int(count)) and all(met) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
