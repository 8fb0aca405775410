"""Finds the instruction files, such as AGENTS.md, of the user and the project."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from chi.core import paths
from chi.core.errors import StorageError
from chi.guardrails.links import is_private, private_link
from chi.memory.scopes import read_small

# A folder's main file is the first of these that it has.
_MAIN_NAMES = ("AGENT.md", "AGENTS.md", "CLAUDE.md")
_FURTHER_NAMES = (".claude/CLAUDE.md", "CLAUDE.local.md")
_IMPORT_DEPTH = 5
# This matches either an `@path` import or code, in which `@` imports nothing.
_CODE_OR_IMPORT = r"(?ms)^[ \t]*(```|~~~).*?(?:^[ \t]*\1|\Z)|`[^`\n]*`|(?<![^\s(])@((?:\\ |\S)+)"

# The folders that a session is confined to, or None if it isn't confined.
AllowedFolders = Sequence[str] | None


class Instructions(NamedTuple):
    path: Path
    # The file's path from the top of the work tree.
    name: str
    # The heading above the file's text in the prompt.
    heading: str
    # The reason not to read the file, if it is private.
    refusal: str | None = None

    def text(self) -> str:
        if self.refusal:
            raise StorageError(self.refusal)
        return read_small(self.path).strip()


def instructions_in(folder: Path) -> Path | None:
    return next((folder / name for name in _MAIN_NAMES if os.path.isfile(folder / name)), None)


def instruction_files(cwd: Path, allowed_folders: AllowedFolders = None) -> list[Instructions]:
    """List the user's files, then each folder's from the top of the work tree down to `cwd`."""
    found: list[Instructions] = []
    own = instructions_in(paths.config_dir()) or Path.home() / ".claude" / "CLAUDE.md"
    if os.path.isfile(own):
        users = Instructions(own, paths.abbreviate(own), "The user's instructions:")
        found += _with_imports(users, None, None)
    return _each_once([*found, *_of_folders(paths.folders_down_to(cwd), cwd, allowed_folders)])


def instructions_below(
    cwd: Path, folder: Path, allowed_folders: AllowedFolders
) -> list[Instructions]:
    """List the files that apply in `folder` and aren't in the session's prompt already."""
    top, in_prompt = paths.work_tree(cwd) or cwd, paths.folders_down_to(cwd)
    chain = (at for at in (*reversed(folder.parents), folder) if at.is_relative_to(top))
    found = _of_folders([at for at in chain if at not in in_prompt], cwd, allowed_folders)
    if not found:
        return []
    known = instruction_files(cwd, allowed_folders)
    return _each_once([*known, *found])[len(known) :]


def _of_folders(
    folders: Iterable[Path], cwd: Path, allowed_folders: AllowedFolders
) -> list[Instructions]:
    top = paths.work_tree(cwd) or cwd
    found: list[Instructions] = []
    for folder in folders:
        further = filter(os.path.isfile, (folder / name for name in _FURTHER_NAMES))
        for path in filter(None, (instructions_in(folder), *further)):
            name = str(path.relative_to(top))
            where = "" if folder == top else f" for {folder.relative_to(top)}/"
            heading = f"Project instructions{where} ({path.name}):"
            file = Instructions(path, name, heading, private_link(path, cwd, allowed_folders))
            found += _with_imports(file, cwd, allowed_folders)
    return found


def _with_imports(
    file: Instructions, cwd: Path | None, allowed_folders: AllowedFolders
) -> list[Instructions]:
    """Add the files that a CLAUDE.md imports as `@path`. `cwd` is None for the user's file."""
    found = {os.path.realpath(file.path): file}
    importers = [file] if file.path.name.startswith("CLAUDE") else []
    for _ in range(_IMPORT_DEPTH):
        imported = [path for each in importers for path in _imports(each)]
        importers = []
        for path in imported:
            if (real := os.path.realpath(path)) not in found:
                found[real] = _imported(path, cwd, allowed_folders)
                importers.append(found[real])
    return list(found.values())


def _imports(file: Instructions) -> Iterator[Path]:
    try:
        text = file.text()
    except StorageError:
        return  # The error is reported when the file's text is used.
    for _, word in re.findall(_CODE_OR_IMPORT, text):
        # A sentence's punctuation may follow the name.
        names = (word.replace("\\ ", " "), word.rstrip(".,;:!?)"))
        places = (os.path.normpath(file.path.parent / os.path.expanduser(at)) for at in names)
        if word and (path := next(filter(os.path.isfile, places), None)):
            yield Path(path)


def _imported(path: Path, cwd: Path | None, allowed_folders: AllowedFolders) -> Instructions:
    top = cwd and (paths.work_tree(cwd) or cwd)
    name = str(path.relative_to(top)) if top and path.is_relative_to(top) else None
    name = name or paths.abbreviate(path)
    is_refused = cwd and is_private(Path(os.path.realpath(path)), cwd, allowed_folders)
    refusal = "an instruction file imports it, but it is private" if is_refused else None
    return Instructions(path, name, f"Imported from {name}:", refusal)


def _each_once(files: list[Instructions]) -> list[Instructions]:
    """Remove duplicates, which come from links and from CLAUDE.md importing AGENTS.md."""
    first: dict[str, Instructions] = {}
    for file in files:
        first.setdefault(os.path.realpath(file.path), file)
    return list(first.values())
