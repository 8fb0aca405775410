"""The git worktrees that chi makes for sessions: `.chi/worktrees/NAME`, on the branch `chi/NAME`.

A worktree is recognized by its path alone, so forks and resumed sessions need no record of it.
"""

from __future__ import annotations

import os
import re
import shlex
from pathlib import Path
from typing import NamedTuple

from chi.core import paths
from chi.core.errors import SessionError, UsageError
from chi.core.files import locked, storing
from chi.core.text import one_line, plural
from chi.workspace.git_output import git_bytes

# Ignored folders that tools recreate by themselves. Any other ignored file may be someone's work.
_CACHES = {"__pycache__", ".pytest_cache", ".ruff_cache", ".mypy_cache", "node_modules", ".venv"}


class Worktree(NamedTuple):
    # The repository's main checkout.
    root: Path
    name: str

    @classmethod
    def holding(cls, folder: Path) -> Worktree | None:
        """Return the worktree that `folder` is in, whether or not it exists now."""
        for at in (folder, *folder.parents):
            if at.parts[-3:-1] == (".chi", "worktrees"):
                return cls(at.parents[2], at.name)
        return None

    @property
    def path(self) -> Path:
        return self.root / ".chi" / "worktrees" / self.name

    @property
    def branch(self) -> str:
        return f"chi/{self.name}"

    def create(self, source: Path) -> None:
        """Create the worktree on its branch, making that from `source`'s commit if it is new."""
        parent = self.path.parent
        if os.path.realpath(self.path) != str(self.path):
            raise SessionError(f"no worktree can be made in {parent}: a link leads elsewhere")
        with storing(parent, "create"):
            parent.mkdir(parents=True, exist_ok=True)
            if not os.path.lexists(ignore := parent / ".gitignore"):
                ignore.write_text("*\n")
        with locked(parent):
            if (self.path / ".git").exists():
                return
            if _git(source, "branch", "--list", self.branch):
                # --force is needed for a folder that was deleted by hand, which git still lists.
                is_listed = f"worktree {self.path}\n" in _git(
                    source, "worktree", "list", "--porcelain"
                )
                force = ["--force"] if is_listed else []
                _git(source, "worktree", "add", *force, str(self.path), self.branch)
            else:
                _git(source, "worktree", "add", "-b", self.branch, str(self.path), "HEAD")

    def merge_advice(self) -> str:
        """Say what the worktree has that the main checkout lacks, and how to merge it; or ""."""
        changes = len(_git(self.path, "status", "--porcelain", "-unormal").splitlines())
        branch = paths.git_branch(self.path) or _git(self.path, "rev-parse", "--short", "HEAD")
        commits = int(_git(self.root, "rev-list", "--count", f"HEAD..{branch}", "--"))
        if not (changes or commits):
            return ""
        held = [plural(commits, "commit")] if commits else []
        steps = [f"git merge {shlex.quote(branch)}"]
        if changes:
            held.append(plural(changes, "uncommitted change"))
            there = f"git -C {shlex.quote(str(self.path.relative_to(self.root)))}"
            steps = [f"{there} add -A", f"{there} commit -m {shlex.quote(self.name)}", *steps]
        return (
            f"the worktree {self.name} has {' and '.join(held)}. "
            f"To merge, in {paths.abbreviate(self.root)}: {' && '.join(steps)}"
        )

    def remove_if_merged(self) -> bool:
        """Remove the worktree if its commits are merged, and git could restore all its files."""
        if paths.git_branch(self.path) != self.branch or self.merge_advice():
            return False
        ignored = _git(self.path, "status", "--porcelain", "-z", "-unormal", "--ignored=matching")
        if any(_CACHES.isdisjoint(Path(line[3:]).parts) for line in ignored.split("\0") if line):
            return False
        with locked(self.path.parent):
            _git(self.root, "worktree", "remove", str(self.path))
            _git(self.root, "branch", "-d", self.branch)
        return True


def check_worktree(folder: Path, name: str) -> None:
    """Raise an error unless `open_worktree` would succeed."""
    if paths.work_tree(folder) is None:
        raise UsageError(f"a worktree needs a git repository, and {folder} is in none")
    if not re.fullmatch(r"\w[\w-]{0,63}", name):
        raise UsageError("a worktree's name has up to 64 letters, digits, - and _")
    if not _git(folder, "rev-list", "-n", "1", "--all"):
        raise UsageError("a worktree starts from a commit, and this repository has none yet")


def open_worktree(folder: Path, name: str) -> Path:
    """Return the counterpart of `folder` in the worktree `name`, creating that if need be."""
    top = paths.work_tree(folder) or folder
    worktree = Worktree(paths.project_root(top) or top, name)
    worktree.create(top)
    inside = worktree.path / folder.relative_to(top)
    return inside if inside.is_dir() else worktree.path


def _git(folder: Path, *arguments: str) -> str:
    try:
        return os.fsdecode(git_bytes(folder, *arguments, seconds=None)).strip("\n")
    except OSError as error:
        why = one_line(str(error), 300)
        raise SessionError(f"git {arguments[0]} failed in {folder}: {why}") from error
