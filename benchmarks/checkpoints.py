"""What checkpoints add to a command's step in a large repository, beside `git status`.

    python -m benchmarks.checkpoints [FILES [FOLDER]]

A step is the time from the end of one response to the next request, in a real worker. With FOLDER,
the repository and its first checkpoint are kept there for the next run.
"""

import os
import sys
import tempfile
from itertools import pairwise
from pathlib import Path
from statistics import median
from unittest import mock

from benchmarks.bench import Verdicts, milliseconds
from tests.support.agent import git
from tests.support.harness import Chi, end_workers, isolated_environment
from tests.support.model_server import ModelServer, run

FILES_PER_FOLDER = 50
ROUNDS, STEPS = 5, 3


def make_repository(project, count):
    git(project.parent, "init", "-q", project)
    for number in range(count):
        group = number // FILES_PER_FOLDER
        folder = project / f"package{group // 40}/module{group % 40}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"file{number}.py").write_text(f"value = {number}\n")
    (project / ".gitignore").write_text("*.pyc\nbuild/\n")
    git(project, "add", ".")
    git(project, "-c", "gc.auto=0", "commit", "-qm", "files")


def steps_ms(chi, session, *commands):
    first = len(chi.server.requests)
    chi.server.script = [*map(run, commands), "done"]
    assert chi.client.wait(chi.client.send(session, "go"), timeout=600).status == "answered"
    pairs = pairwise(chi.server.requests[first:])
    return [1000 * (after.arrived - before.finished) for before, after in pairs]


def measure(chi, count):
    session, verdicts = chi.new(), Verdicts()
    (first,) = steps_ms(chi, session, "touch note")
    print(f"the first command in {count:,} files: {first / 1000:.1f} s")
    changing, reading, status = [], [], []
    for turn in range(ROUNDS):
        changing += steps_ms(chi, session, *(f"echo {turn}{at} >note" for at in range(STEPS)))
        reading += steps_ms(chi, session, *(f"echo {turn}{at}" for at in range(STEPS)))
        status += [milliseconds(["git", "status"], cwd=chi.workspace)[0] for _ in range(STEPS)]
    assert "restored note" in chi.say(session, f"/rewind {2 * ROUNDS} files")
    print(f"git status: {median(status):.0f} ms")
    print(f"a step whose command only reads: {median(reading):.0f} ms")
    print(f"a step whose command writes a file: {median(changing):.0f} ms")
    verdicts.at_most("that step, beside git status", median(changing) / median(status), 2)
    return verdicts.exit_code


def main(count=100_000, folder=None):
    with tempfile.TemporaryDirectory() as scratch, ModelServer() as server:
        home, project = (Path(folder or scratch).resolve() / name for name in ("home", "project"))
        home.mkdir(parents=True, exist_ok=True)
        with mock.patch.dict(os.environ, isolated_environment(home), clear=True):
            if not project.exists():
                make_repository(project, int(count))
            try:
                return measure(Chi(home, project, server), int(count))
            finally:
                end_workers(home)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
