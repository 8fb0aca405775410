"""The places that guardrails care about. Symlinks are resolved and letter case is ignored."""

from __future__ import annotations

import glob
import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from chi.core import paths

if TYPE_CHECKING:
    from chi.config.load import Config

_TEMP_FOLDERS = ("/tmp", "/var/tmp", "/var/folders")


def real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


def inside(path: Path, folder: Path) -> bool:
    """Whether `path` is `folder` or inside it. Case is ignored, as macOS ignores it."""
    return f"{path}/".casefold().startswith(f"{folder}".rstrip("/").casefold() + "/")


def approvals_dir() -> Path:
    return paths.state_dir() / "guardrails"


class Places:
    """One session's places. They are cached, so make a new instance for each turn."""

    def __init__(self, cwd: Path, config: Config) -> None:
        self.cwd = cwd
        self.config = config

    @cached_property
    def work_tree(self) -> Path:
        return real(paths.work_tree(self.cwd) or self.cwd)

    @cached_property
    def repository(self) -> Path:
        """The repository's root, which all of its worktrees share."""
        return paths.project_root(self.cwd) or real(self.cwd)

    @cached_property
    def memories(self) -> Path:
        return real(paths.memories_dir())

    @cached_property
    def chi_places(self) -> dict[str, Path]:
        """The files that control chi, by the id of the core check that guards each."""
        hooks = os.path.expanduser(str(self.config.raw("hooks.hooks_dir") or "hooks"))
        return {
            "chi-config": paths.config_file(),
            "chi-hooks": paths.config_dir() / hooks,
            "chi-approvals": approvals_dir(),
            "chi-bundles": paths.memories_dir() / ".bundles",
            "chi-context": paths.state_dir() / "context",
        }

    @cached_property
    def _real_chi_places(self) -> dict[str, Path]:
        return {name: real(place) for name, place in self.chi_places.items()}

    @cached_property
    def chi_folders(self) -> tuple[Path, Path]:
        return real(paths.config_dir()), real(paths.state_dir())

    @cached_property
    def chi_spellings(self) -> list[str]:
        """How a command's text would name chi's places, in lower case."""
        names = map(paths.abbreviate, self.chi_places.values())
        return [name.removeprefix("~/").casefold() for name in names]

    @cached_property
    def web_token(self) -> tuple[Path, Path]:
        """The web token's path as it is spelled, and with links resolved."""
        return paths.web_token_file(), real(paths.web_token_file())

    def chi_place(self, path: Path) -> str | None:
        return next((name for name, at in self._real_chi_places.items() if inside(path, at)), None)

    @cached_property
    def _temp_folders(self) -> list[Path]:
        return [real(folder) for folder in (*_TEMP_FOLDERS, os.environ.get("TMPDIR")) if folder]

    def is_scratch(self, path: Path) -> bool:
        """Whether a path is in a temp folder, and is neither the user's home nor the work tree."""
        if path.name == "*":
            path = path.parent
        home = real(Path.home())
        return (
            path not in self._temp_folders
            and any(inside(path, temp) for temp in self._temp_folders)
            and not (inside(path, home) or inside(home, path) or inside(self.work_tree, path))
        )

    def outside_repo(self, path: Path) -> bool:
        if path.is_relative_to(self.work_tree) or str(path) == os.devnull:
            return False
        if self.is_memory(path) and path.name.casefold() != "index.md":
            return False
        temps = [temp for temp in self._temp_folders if inside(path, temp)]
        return not temps or any(inside(self.work_tree, temp) for temp in temps)

    def is_memory(self, path: Path) -> bool:
        scope = path.parent
        if scope.parent.name.casefold() == "projects":
            scope = scope.parent.parent
        in_scope = inside(scope, self.memories) and inside(self.memories, scope)
        return in_scope and path.suffix.casefold() == ".md"

    def memory_files(self, path: Path) -> list[Path]:
        """The memories that are the file `path`, or are links to it."""
        # A project's folder is named after its root, plus a hash.
        project = f"projects/{glob.escape(self.repository.name)}_*/*.md"
        files = [*self.memories.glob("*.md"), *self.memories.glob(project)]
        links = [file for file in files if file.is_symlink() and real(file) == path]
        return [*links, path] if self.is_memory(path) else links
