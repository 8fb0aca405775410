"""Which files belong to a folder: those that git tracks or would add, with or without git."""

from __future__ import annotations

import os
import stat
import time
from collections import deque
from collections.abc import Collection, Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from chi.workspace.gitignore import IgnoreFile, is_ignored

# These folders are skipped by name, as outside a repository there is often no `.gitignore`.
_INSTALLED = ("__pycache__", "bower_components", "node_modules", "site-packages")


class FileList(NamedTuple):
    # The paths are sorted, and relative to the folder. A link is listed, and not followed.
    paths: list[str]
    # False if the listing hit its time limit or its count.
    complete: bool


def list_files(
    folder: Path,
    *,
    seconds: float = 60,
    most: int = 200_000,
    top: Path | None = None,
    skip: Collection[str] = (),
) -> FileList:
    """List the files in a folder.

    Outside a repository, hidden folders, installed packages and the folders named in `skip` are
    left out, and every `.gitignore` from `top` down applies. If `folder` itself is ignored, it is
    listed all the same.
    """
    lister = _Lister(time.monotonic() + seconds, {*_INSTALLED, *skip})
    paths: list[str] = []
    try:
        for path in lister.files(Path(os.path.abspath(folder)), top):
            if len(paths) == most:
                return FileList(sorted(paths), False)
            paths.append(path)
    except TimeoutError:
        return FileList(sorted(paths), False)
    return FileList(sorted(paths), True)


class _Lister:
    def __init__(self, deadline: float, skipped: Collection[str]) -> None:
        self._deadline, self._skipped = deadline, skipped

    def files(self, folder: Path, top: Path | None = None) -> Iterator[str]:
        repository = next(
            (at for at in (folder, *folder.parents) if os.path.exists(at / ".git")), None
        )
        if repository and (names := self._ask_git(folder)):
            return self._present(folder, names)
        top = repository or top or folder
        above = [at for at in reversed(folder.parents) if at.is_relative_to(top)]
        rules: list[IgnoreFile] = []
        for outer, inner in pairwise([*above, folder]):
            rules += IgnoreFile.within(os.path.join(outer, ""))
            if is_ignored(rules, str(inner), True):
                rules = []
        return self._walk(os.path.join(folder, ""), rules)

    def _time_left(self) -> float:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError
        return left

    def _ask_git(self, folder: Path) -> list[str]:
        """List files through git, which alone knows the global excludes and what is force-added."""
        from chi.workspace.git_output import git_bytes

        seconds = self._time_left()
        try:
            said = git_bytes(folder, "ls-files", "-zco", "--exclude-standard", seconds=seconds)
        except TimeoutError:
            raise
        except OSError:
            return []
        return sorted(set(os.fsdecode(said).split("\0")) - {"", "./"})

    def _present(self, folder: Path, names: list[str]) -> Iterator[str]:
        start = os.path.join(folder, "")
        for name in names:
            self._time_left()
            try:
                is_folder = stat.S_ISDIR(os.lstat(start + name).st_mode)
            except OSError:
                continue  # The file is deleted, though git still tracks it.
            if is_folder:  # A submodule, or a nested repository.
                yield from (f"{name.rstrip('/')}/{inner}" for inner in self.files(folder / name))
            else:
                yield name

    def _walk(self, start: str, inherited: list[IgnoreFile]) -> Iterator[str]:
        """Walk breadth first, so that a list that is cut short has the shallow files."""
        waiting = deque([(start, inherited)])
        while waiting:
            folder, rules = waiting.popleft()
            try:
                with os.scandir(folder) as found:
                    kinds = {entry.name: entry.is_dir(follow_symlinks=False) for entry in found}
            except OSError:
                if folder == start:
                    raise
                # List an unreadable folder as a file, so that whoever opens it gets the error.
                yield folder[len(start) : -1]
                continue
            if "pyvenv.cfg" in kinds and folder != start:
                continue
            if ".gitignore" in kinds:
                rules = rules + IgnoreFile.within(folder)
            for name, is_folder in sorted(kinds.items()):
                self._time_left()
                if name == ".git" or is_ignored(rules, folder + name, is_folder):
                    continue
                if not is_folder:
                    yield folder[len(start) :] + name
                elif name == ".github" or not (name.startswith(".") or name in self._skipped):
                    waiting.append((f"{folder}{name}/", rules))
