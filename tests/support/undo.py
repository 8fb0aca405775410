"""Checkpoints without a worker, where a worker would add only time."""

import os
import stat
import subprocess
import time
from pathlib import Path

import pytest

from chi.features.undo import wording
from chi.features.undo.reach import CommandReach
from chi.workspace.checkpoints.calls import REDO, UNDO, LoggedCall
from chi.workspace.checkpoints.coverage import Limits
from chi.workspace.checkpoints.recording import Recording
from chi.workspace.checkpoints.reverting import revert, since_last_undo
from chi.workspace.checkpoints.store import Checkpoints
from chi.workspace.kernel import file_calls
from chi.workspace.process import Launch
from chi.workspace.sandbox.bounds import WRITE, Bounds
from chi.workspace.sandbox.supervisor import Supervisor

_IDENTITY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "t"), ("EMAIL", "t@example.invalid"))
}


def sh(folder, script, supervisor=None):
    launch = Launch(["bash", "-ec", script], os.environ | _IDENTITY, watcher=supervisor)
    process = launch.start(cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    out, err = process.communicate()
    assert process.returncode == 0, err.decode()
    return os.fsdecode(out)


def unconfining_supervisor():
    return Supervisor(Bounds({"/": WRITE}, Path(), False, []), enforces=False)


def follow_writes(supervisor, recording, limits):
    writes = recording.follow_writes(limits, print)
    supervisor.observer, writes.is_watching = writes.note, True
    return supervisor


def state(folder, *, with_git=False):
    """Every path's mode, and its content or target."""
    found = {}
    for parent, folders, files in os.walk(folder):
        if not with_git and ".git" in folders:
            folders.remove(".git")
        for path in (folder / parent / name for name in (*folders, *files)):
            mode = path.lstat().st_mode
            is_file = stat.S_ISREG(mode)
            content = os.readlink(path) if stat.S_ISLNK(mode) else is_file and path.read_bytes()
            found[str(path.relative_to(folder))] = mode, content
    return found


class Project:
    def __init__(self, root):
        self.root, self.limits, self.warnings = root, Limits(100_000, 10_000_000), []

    def checkpoints(self):
        return Checkpoints(self.limits, self.warnings.append)

    def sh(self, script):
        """As the user."""
        return sh(self.root, script)

    def run(self, line, *, turn="t", seconds=0, first="", meanwhile="", watch=True):
        """As a call. Returns what it would have been asked about.

        While it runs, the user does `first` before its writes and `meanwhile` after them.
        """
        if watch and not file_calls.available():
            pytest.skip("a command's system calls can't be watched here")
        command = CommandReach(line, self.root, self.root)
        recording = Recording(LoggedCall("execute", "s", turns=[turn], reach=command.reach))
        with self.checkpoints() as checkpoints:
            recording.begin_tree(checkpoints, self.root)
            uncovered = recording.uncovered(checkpoints, command.destroyed)
            if first:
                time.sleep(0.02)  # A file's time is up to a tick of the kernel behind.
                self.sh(first)
            supervisor = watch and follow_writes(unconfining_supervisor(), recording, self.limits)
            sh(self.root, line, supervisor or None)
            if meanwhile:
                self.sh(meanwhile)
            recording.finish(checkpoints, seconds)
        return sorted(str(path.relative_to(self.root)) for path in uncovered)

    def undo(self, turn="t", **options):
        """The lines that /undo would print."""
        return self._revert(turn, UNDO, lambda calls: calls, **options)

    def redo(self, turn="t"):
        return self._revert(turn, REDO, since_last_undo)

    def _revert(self, turn, tool, choose, **options):
        with self.checkpoints() as checkpoints:
            calls = {turn: choose(checkpoints.log.of_turn(turn))}
            reverted = revert(checkpoints, calls, tool, "s", **options)
            return wording.file_lines(checkpoints, self.root, reverted, back=tool == UNDO)
