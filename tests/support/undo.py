"""Checkpoints without a worker, where a worker would add only time."""

import os
import stat
import subprocess

from chi.features.undo import wording
from chi.features.undo.reach import CommandReach
from chi.workspace.checkpoints.calls import REDO, UNDO, Call
from chi.workspace.checkpoints.coverage import Limits
from chi.workspace.checkpoints.recording import Recording
from chi.workspace.checkpoints.reverting import revert, since_last_undo
from chi.workspace.checkpoints.store import Checkpoints

_IDENTITY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "t"), ("EMAIL", "t@example.invalid"))
}


def sh(folder, script):
    done = subprocess.run(
        ["bash", "-ec", script], cwd=folder, capture_output=True, env=os.environ | _IDENTITY
    )
    assert done.returncode == 0, done.stderr.decode()
    return os.fsdecode(done.stdout)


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

    def run(self, line, *, turn="t", seconds=0, meanwhile=":"):
        """As a call. Returns what it would have been asked about."""
        command = CommandReach(line, self.root, self.root)
        recording = Recording(Call("execute", "s", turns=[turn], reach=command.reach))
        with self.checkpoints() as checkpoints:
            recording.begin_tree(checkpoints, self.root)
            uncovered = recording.uncovered(checkpoints, command.destroyed)
            self.sh(f"{line}\n{meanwhile}")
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
