"""What each file in a git folder is for."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple

# Never changes once it is written.
OBJECT = "object"
INDEX = "index"
# Says what a remote holds, which no undo changes.
REMOTE = "remote"
# Written along the way; git works without it.
INCIDENTAL = "incidental"
# HEAD, refs, the stash, config, a merge or rebase in progress, and all else.
STATE = "state"

# A submodule or a linked worktree has a git folder of its own inside its repository's.
_INNER_FOLDER = r"(?:(?:modules/.+?/)(?:worktrees/[^/]+/)?|worktrees/[^/]+/)??"
_OWN_NAMES = (
    r"(?:(?:objects|lfs|refs|logs|info|hooks|rebase-\w+)/.*|index|config|packed-refs|[A-Z_]+)"
)
_PLACE = re.compile(f"({_INNER_FOLDER})({_OWN_NAMES})", re.DOTALL)
_ROLES = {
    STATE: r"logs/refs/stash",
    REMOTE: r"(logs/)?refs/remotes/.*",
    INCIDENTAL: r"logs/.*|objects/info/(packs|commit-graph.*)|objects/pack/multi-pack-index.*|"
    r"info/refs|FETCH_HEAD|ORIG_HEAD|AUTO_MERGE|\w+_EDITMSG|gc\.\w+|sharedindex\..*",
    OBJECT: r"(lfs/)?objects/(?!info/).*",
    INDEX: r"index",
}


class GitFile(NamedTuple):
    git_folder: Path
    # From that folder on, such as `refs/heads/main`.
    name: str
    role: str


def git_file(repository: Path, path: Path) -> GitFile:
    name = str(path)[len(str(repository)) + 1 :]
    if place := _PLACE.fullmatch(name):
        repository, name = repository / place[1], place[2]
    role = next((role for role, names in _ROLES.items() if re.fullmatch(names, name)), STATE)
    return GitFile(repository, name, role)


def shared_git_folder(tree: Path) -> Path | None:
    """The git folder of a linked worktree or a submodule, which lies outside the work tree."""
    from chi.workspace.git_folders import git_folders

    if not os.path.isfile(tree / ".git"):
        return None
    return next(iter(git_folders(tree).shared), None)
