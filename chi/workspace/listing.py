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

# Outside a repository there is often no `.gitignore` to name these.
_INSTALLED = ("__pycache__", "bower_components", "node_modules", "site-packages")


class FileList(NamedTuple):
    # Sorted, and relative to the folder. A link is listed and not followed.
    paths: list[str]
    # False if the time or the count ran out.
    complete: bool


def list_files(
    folder: Path,
    *,
    seconds: float = 60,
    most: int = 200_000,
    top: Path | None = None,
    skip: Collection[str] = (),
) -> FileList:
    """Outside a repository, hidden and installed folders are left out, and those named in `skip`;
    and every `.gitignore` from `top` down applies. An ignored folder is listed if it is asked for.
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
            if is_ignored(rules, str(inner), inner.name, True):
                rules = []
        return self._walk(os.path.join(folder, ""), rules)

    def _time_left(self) -> float:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError
        return left

    def _ask_git(self, folder: Path) -> list[str]:
        """Only git knows what is tracked in spite of a rule, and the user's global excludes."""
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
                continue  # Deleted, though git still tracks it.
            if is_folder:  # A submodule, or a nested repository.
                yield from (f"{name.rstrip('/')}/{inner}" for inner in self.files(folder / name))
            else:
                yield name

    def _walk(self, start: str, inherited: list[IgnoreFile]) -> Iterator[str]:
        """Shallow files first, so that a list which is cut has those."""
        waiting = deque([(start, inherited)])
        while waiting:
            folder, rules = waiting.popleft()
            try:
                with os.scandir(folder) as found:
                    kinds = {entry.name: entry.is_dir(follow_symlinks=False) for entry in found}
            except OSError:
                if folder == start:
                    raise
                # Listed as a file, so that whoever opens it learns why that can't be done.
                yield folder[len(start) : -1]
                continue
            if "pyvenv.cfg" in kinds and folder != start:
                continue
            if ".gitignore" in kinds:
                rules = rules + IgnoreFile.within(folder)
            for name, is_folder in sorted(kinds.items()):
                self._time_left()
                if name == ".git" or is_ignored(rules, folder + name, name, is_folder):
                    continue
                if not is_folder:
                    yield folder[len(start) :] + name
                elif name == ".github" or not (name.startswith(".") or name in self._skipped):
                    waiting.append((f"{folder}{name}/", rules))
