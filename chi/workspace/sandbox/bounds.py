"""What a confined command may do with each place, whichever mechanism enforces it."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from chi.config.load import Config
from chi.core import paths
from chi.core.errors import StorageError
from chi.core.files import make_dir
from chi.sessions.sidecar import Sidecar
from chi.workspace.sandbox.git_folders import git_folders

WRITE, READ, HIDE = "write", "read", "hide"

_CREDENTIALS = """.ssh .gnupg .aws .azure .kube .docker .netrc .pgpass .git-credentials .npmrc
.pypirc .vault-token .password-store .terraform.d .config/gh .config/gcloud .config/git/credentials
.cargo/credentials.toml .gem/credentials .cache/huggingface/token .local/share/keyrings
.claude .codex Library/Keychains"""
# These run code later, unseen. It matters where the home folder itself is writable.
_START_UP = """.gitconfig .config/git .profile .bashrc .bash_profile .zshenv .zshrc .zprofile
.config/fish"""


class Bounds(NamedTuple):
    # By real path. The innermost decides, and all else can only be read.
    places: dict[str, str]
    temp: Path
    network: bool
    # git's hooks and config that don't exist, and so can't be made read-only.
    absent: list[Path]

    def access(self, path: str | Path) -> str:
        path = str(path)
        while path not in self.places and path != "/":
            path = os.path.dirname(path)
        return self.places.get(path, READ)

    def around(self, path: str) -> str:
        """The access to the folder that holds `path`."""
        return self.access(os.path.dirname(path))

    def program(self, name: str) -> str | None:
        """As on PATH, less the folders that a command could put its own in, such as `.venv/bin`."""
        folders = filter(os.path.isabs, [*os.get_exec_path(), "/usr/bin"])
        found = filter(os.path.isfile, (f"{folder}/{name}" for folder in folders))
        for path in found:
            places = os.path.realpath(path), os.path.realpath(os.path.dirname(path))
            if os.access(path, os.X_OK) and WRITE not in map(self.access, places):
                return path
        return None

    def outermost_first(self) -> list[tuple[str, str]]:
        return sorted(self.places.items(), key=lambda place: len(place[0]))


def temp_folder(sidecar: Sidecar) -> Path:
    """Not in the sidecar, as a Unix socket's path must be short."""
    return Path(os.path.realpath(tempfile.gettempdir()), f"chi-{os.getuid()}", sidecar.id[:13])


def make_temp_folder(temp: Path) -> None:
    make_dir(temp.parent)
    if temp.parent.lstat().st_uid != os.getuid():
        raise StorageError(f"{temp.parent} belongs to another user; set TMPDIR to another folder")
    make_dir(temp)


def bounds_of(config: Config, sidecar: Sidecar, cwd: Path) -> Bounds:
    tree, home = Path(os.path.realpath(paths.work_tree(cwd) or cwd)), Path.home()
    git, temp = git_folders(tree), temp_folder(sidecar)
    bounds = Bounds({}, temp, config.flag("sandbox.network"), [])

    def mark(access: str, places: Iterable[Path]) -> None:
        existing = filter(os.path.exists, places)
        bounds.places.update(dict.fromkeys(map(os.path.realpath, existing), access))

    def listed(key: str) -> list[Path]:
        return [tree / os.path.expanduser(name) for name in config.text(key).split("|") if name]

    mark(HIDE, [home / name for name in _CREDENTIALS.split()])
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
    for path in (*git.controls, *startup, paths.config_dir(), paths.cache_dir()):
        if bounds.access(os.path.realpath(path)) == WRITE:
            mark(READ, [path])
            bounds.absent.extend([path] * (path in git.controls and not os.path.lexists(path)))
    mark(HIDE, [paths.state_dir(), paths.config_file(), *listed("sandbox.hidden")])
    # Tool results name these, for the model to look into.
    mark(READ, [sidecar.path / "full_output", paths.tasks_dir(cwd)])
    bounds.places.update({str(temp.parent): HIDE, str(temp): WRITE})
    return bounds


def _overlaps(one: Path, other: Path) -> bool:
    return one.is_relative_to(other) or other.is_relative_to(one)
