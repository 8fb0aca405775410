"""Working out the bounds of a session's commands from its settings, its project and its home."""

from __future__ import annotations

import os
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from chi.config.load import Config
from chi.core import paths
from chi.secrets.home import credentials, home_version, needed_inside_private, other_programs_files
from chi.sessions.sidecar import Sidecar
from chi.workspace.git_folders import git_folders
from chi.workspace.sandbox.bounds import HIDE, READ, WRITE, Bounds

# Start-up files run code later, so they stay read-only even if the home folder is writable.
_START_UP = """.gitconfig .config/git .profile .bashrc .bash_profile .zshenv .zshrc .zprofile
.config/fish"""


def bounds_of(
    config: Config, sidecar: Sidecar, cwd: Path, *, opens_git_config: bool = False
) -> Bounds:
    tree, home = Path(os.path.realpath(paths.work_tree(cwd) or cwd)), Path.home()
    git, temp = git_folders(tree), sidecar.temp
    bounds = Bounds({}, temp, config.flag("sandbox.network"), [])

    def mark(access: str, places: Iterable[str | Path]) -> None:
        existing = filter(os.path.exists, places)
        bounds.places.update(dict.fromkeys(map(os.path.realpath, existing), access))

    def listed(key: str) -> list[Path]:
        return [tree / os.path.expanduser(name) for name in config.text(key).split("|") if name]

    version = home_version()
    bounds.places.update(_private_places(home, tree, version))
    mark(HIDE, credentials())
    needed = _needed_places(home, version)
    mark(READ, [at for at in needed if bounds.access(at) == HIDE])
    mark(READ, listed("sandbox.readable"))
    # One in the work tree is writable as it is, and a command could make it a link to anywhere.
    named = (Path(os.path.normpath(at)) for at in listed("sandbox.writable"))
    extra = [at for at in named if not at.is_relative_to(tree)]
    if sidecar.read_only:
        mark(WRITE, [at for at in extra if not _overlaps(Path(os.path.realpath(at)), tree)])
        mark(READ, [tree, *git.shared])
    else:
        mark(WRITE, [*extra, tree, *git.shared])
    startup = [home / name for name in _START_UP.split()]
    controls = [at for at in git.controls if not (opens_git_config and at in git.configs)]
    for path in (*controls, *startup, paths.config_dir(), paths.cache_dir()):
        if bounds.access(os.path.realpath(path)) == WRITE:
            mark(READ, [path])
            if path in controls and not os.path.lexists(path):
                bounds.absent.append(path)
    mark(HIDE, [paths.state_dir(), paths.config_file(), paths.prompt_cache_dir()])
    mark(HIDE, listed("sandbox.hidden"))
    # Tool results point the model to files in these folders.
    mark(READ, [sidecar.path / "full_output", paths.tasks_dir(cwd)])
    bounds.places.update({str(temp.parent): HIDE, str(temp): WRITE})
    return bounds


@lru_cache(maxsize=4)
def _private_places(home: Path, tree: Path, version: object) -> dict[str, str]:
    """The hidden places in the home folder, cached until its `version` changes."""
    home = home.resolve()
    found = (Path(os.path.realpath(path)) for path in other_programs_files())
    # A dot file may be a link to /dev/null, or into a project that must stay whole.
    in_home = (path for path in found if home in path.parents and os.path.exists(path))
    is_own = tree != home and tree not in home.parents
    return {str(path): HIDE for path in in_home if not (is_own and path.is_relative_to(tree))}


@lru_cache(maxsize=4)
def _needed_places(home: Path, version: object) -> list[str]:
    return sorted(map(os.path.realpath, needed_inside_private()))


def _overlaps(one: Path, other: Path) -> bool:
    return one.is_relative_to(other) or other.is_relative_to(one)
