"""What a snapshot covers, and why it leaves out the rest."""

from __future__ import annotations

import os
import tempfile
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from chi.config.load import Config
from chi.core import paths
from chi.core.errors import ChiError
from chi.workspace.checkpoints.stamps import stamp_of
from chi.workspace.git_output import git_output
from chi.workspace.gitignore import IgnoreFile

# What is left out for these reasons can be made again, so its loss is no loss.
CACHE, DEPENDENCIES, BUILD_OUTPUT, CHI_FILES = (
    "a cache",
    "dependencies",
    "build output",
    "chi's own",
)
REPLACEABLE = (CACHE, DEPENDENCIES, BUILD_OUTPUT, CHI_FILES)
NO_ROOM = "no room under checkpoints.max_store_mb"
TOO_MANY, TOO_DEEP, UNREADABLE = "too many files", "nested too deep", "unreadable"

MAX_ENTRIES = 300_000
# An ignored folder is left out if it would take a snapshot beyond this many.
MAX_WITH_IGNORED = 200_000

_BY_NAME = {
    **dict.fromkeys(("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"), CACHE),
    **dict.fromkeys(("node_modules", "bower_components"), DEPENDENCIES),
}
_BY_MARKER = {"pyvenv.cfg": DEPENDENCIES, "conda-meta": DEPENDENCIES, "CACHEDIR.TAG": BUILD_OUTPUT}
# A folder of such a name may also hold sources, so it is left out only if git ignores it.
_BY_NAME_IF_IGNORED = {
    **dict.fromkeys(("vendor", "Pods", ".tox", ".nox", ".terraform", ".gradle"), DEPENDENCIES),
    **dict.fromkeys(("build", "_build", ".build", "dist", "target", "htmlcov"), BUILD_OUTPUT),
    **dict.fromkeys((".next", ".nuxt", ".svelte-kit", ".turbo", ".parcel-cache"), BUILD_OUTPUT),
}


class NoCheckpointError(ChiError):
    """No snapshot can be taken of this folder."""


class TooManyFilesError(NoCheckpointError):
    """The tree has too many files. Counting takes seconds, so a turn doesn't try again."""


class Limits(NamedTuple):
    file_bytes: float
    store_bytes: float

    @classmethod
    def of(cls, config: Config) -> Limits:
        store_bytes = config.number("checkpoints.max_store_mb") * 1e6
        # One snapshot may fill half of the store, so no larger file can ever be kept.
        return cls(store_bytes / 2, store_bytes)


def work_tree_of(cwd: Path) -> Path:
    return Path(os.path.realpath(paths.work_tree(cwd) or cwd))


def why_too_wide(root: Path) -> str | None:
    """Why `root` gets no checkpoint: such a folder is huge, and mostly other programs'."""
    home = Path(os.path.realpath(Path.home()))
    if home.is_relative_to(root):
        return "it is the home folder" if root == home else "it holds the home folder"
    if str(root) in map(os.path.realpath, ("/tmp", "/var/tmp", tempfile.gettempdir())):
        return "it is the temp folder"
    return None


def why_replaceable(folder: str, is_ignored: bool) -> str | None:
    """Why a folder needs no copy, going by its name and its marker files; else None."""
    name = os.path.basename(folder)
    if name in _BY_NAME:
        return _BY_NAME[name]
    if is_ignored and name in _BY_NAME_IF_IGNORED:
        return _BY_NAME_IF_IGNORED[name]
    for marker, reason in _BY_MARKER.items():
        # `python -m venv .` in a folder of sources doesn't make them replaceable.
        if (is_ignored or "env" in name) and os.path.lexists(f"{folder}/{marker}"):
            return reason
    return None


def has_tracked_files(folder: str) -> bool:
    """Whether git tracks a file there. Some projects ignore `build/` yet keep scripts in it."""
    return bool(paths.work_tree(folder) and git_output(Path(folder), "ls-files"))


def has_more_files(folder: str, most: int) -> bool:
    count = 0
    for _, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name not in _BY_NAME]
        if (count := count + len(folders) + len(files)) > most:
            return True
    return False


def global_ignore_rules(root: Path) -> list[IgnoreFile]:
    """Those of `core.excludesFile` and `.git/info/exclude`."""
    repository = paths.project_root(root) or root
    xdg = paths.config_dir().parent / "git"
    configs = (Path.home() / ".gitconfig", xdg / "config", repository / ".git/config")
    times = tuple((str(file), file.stat().st_mtime_ns) for file in configs if file.is_file())
    excludes = _excludes_file(root, times) if times else ""
    files = (excludes or str(xdg / "ignore"), str(repository / ".git/info/exclude"))
    return [rules for file in files for rules in ignore_rules(f"{root}/", file)]


def ignore_rules(folder: str, name: str = ".gitignore") -> list[IgnoreFile]:
    """Compiling the rules takes longer than reading a small work tree, so they are kept."""
    try:
        return _compiled(folder, name, stamp_of(os.stat(os.path.join(folder, name))))
    except OSError:
        return []


@lru_cache(maxsize=64)
def _compiled(folder: str, name: str, stamp: int) -> list[IgnoreFile]:
    return IgnoreFile.within(folder, name)


@lru_cache(maxsize=8)
def _excludes_file(root: Path, config_times: object) -> str:
    """`config_times` only makes the cache ask git again."""
    return git_output(root, "config", "--path", "core.excludesFile")
