"""Finding the files in which a user or a project tells agents how to work."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from chi.core import paths

# A folder's is the first of these that it has.
_NAMES = ("AGENT.md", "AGENTS.md", "CLAUDE.md")


class Instructions(NamedTuple):
    path: Path
    # From the top of the work tree.
    name: str
    # What stands above its text in the prompt.
    heading: str


def instructions_in(folder: Path) -> Path | None:
    return next((folder / name for name in _NAMES if os.path.isfile(folder / name)), None)


def instruction_files(cwd: Path) -> list[Instructions]:
    """The config folder's, then each folder's from the top of the work tree down to `cwd`."""
    found = []
    if own := instructions_in(paths.config_dir()):
        found.append(Instructions(own, paths.abbreviate(own), "The user's instructions:"))
    folders = paths.folders_down_to(cwd)
    for path in filter(None, map(instructions_in, folders)):
        name = str(path.relative_to(folders[0]))
        where = "" if path.parent == folders[0] else f" (from {name})"
        found.append(Instructions(path, name, f"Project specific description{where}:"))
    # A package may link to the file at the top.
    first = {os.path.realpath(each.path): each for each in reversed(found)}
    return [each for each in found if each in first.values()]
