"""Which of git's files a commit needs to write, and which would let a command run code later."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

# Each makes git run a program, or read its config from somewhere else.
_CONTROLS = ("hooks", "config", "config.worktree", "commondir", "gitdir")


class GitFolders(NamedTuple):
    # Outside the work tree, as for a linked worktree or a submodule.
    shared: list[Path]
    # They need not exist.
    controls: list[Path]

    @property
    def configs(self) -> list[Path]:
        return [path for path in self.controls if path.name in ("config", "config.worktree")]


def git_folders(tree: Path) -> GitFolders:
    entry = tree / ".git"
    if entry.is_dir():
        common, shared, pointer = entry, [], []
    elif own := _pointed_at(entry):
        common = _named(own / "commondir") or own
        shared, pointer = [common], [entry]
    else:
        return GitFolders([], [])
    controls = [folder / name for folder in _repositories(common) for name in _CONTROLS]
    return GitFolders(shared, [*pointer, *controls, *_configured(common / "config", tree)])


def _pointed_at(entry: Path) -> Path | None:
    """A command may have written this file, so the folder that it names must point back."""
    folder = _named(entry)
    if folder is None or folder.is_relative_to(entry.parent):
        return None
    trees = (_real(folder / value) for value in _values(folder / "config", "worktree"))
    return folder if _named(folder / "gitdir") == entry or entry.parent in trees else None


def _repositories(folder: Path) -> Iterator[Path]:
    """The folder, and those of its worktrees and submodules."""
    yield folder
    yield from folder.glob("worktrees/*/")
    for parent, folders, files in os.walk(folder / "modules"):
        if "HEAD" in files:
            folders.clear()
            yield from _repositories(Path(parent))


def _configured(config: Path, tree: Path) -> Iterator[Path]:
    """Hooks and included config that are kept in the work tree."""
    for key, base in (("hookspath", tree), ("path", config.parent)):
        yield from (_real(base / os.path.expanduser(value)) for value in _values(config, key))


def _values(config: Path, key: str) -> list[str]:
    return re.findall(rf'(?im)^\s*{key}\s*=\s*"?([^"\n\0]+?)"?\s*$', _text(config))


def _named(file: Path) -> Path | None:
    name = _text(file).removeprefix("gitdir:").strip()
    return _real(file.parent / name) if name and "\0" not in name else None


def _text(file: Path) -> str:
    with suppress(OSError):
        if file.is_file():
            return os.fsdecode(file.read_bytes())
    return ""


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
