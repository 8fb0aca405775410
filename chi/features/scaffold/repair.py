"""The file that a small model means by a path that it has half remembered, or made up."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Container

from chi.core.errors import ToolError
from chi.features.scaffold.folder import Folder
from chi.features.scaffold.lookup import best_lines

_RUNNERS = {".py": "python3", ".sh": "sh"}
# Only the script that a command runs: any other word may name a file that it is to make.
_SCRIPT = re.compile(r"((?:(?:ba)?sh|node|python3?) )?([\w./-]+\.(?:py|sh|js))(?!\S)")


class PathRepair:
    """For one call. `remarks` tells the model, and the person, of each repair."""

    def __init__(self, folder: Folder, techniques: Container[str]) -> None:
        self._folder, self._techniques = folder, techniques
        self.remarks = ""

    def exact(self, path: str) -> str:
        """A file of that name, wherever it is. What is deleted is never guessed."""
        if "paths" not in self._techniques:
            return path
        if (meant := self._folder.meant(path)) is None:
            raise self._missing(path)
        return self._noted(path, meant)

    def existing(self, path: str) -> str:
        """As `exact`; for a path that the user didn't write, else the one file that they name."""
        try:
            return self.exact(path)
        except ToolError:
            if self._folder.said(path) or len(named := self._folder.named()) != 1:
                raise
            return self._noted(path, named[0])

    def likeliest(self, path: str) -> str:
        """As `existing`; else the file that the message is most about."""
        folder = self._folder
        try:
            return self.existing(path)
        except ToolError:
            if "lookup" not in self._techniques or self.is_new(path):
                raise
            if not (hits := best_lines(folder, folder.named() or folder.files)):
                raise
            return self._noted(path, hits[0].path)

    def is_new(self, path: str) -> bool:
        """The user names this file, and there is none."""
        return "." in path and self._folder.said(path) and not self._folder.meant(path)

    def new(self, path: str, *, folder: bool = False) -> str:
        if "paths" not in self._techniques:
            return path
        return self._noted(path, self._folder.new_path(path, folder=folder))

    def command(self, command: str) -> str:
        """With its script found, and given an interpreter if it can't run alone."""
        found = _SCRIPT.match(command.strip())
        if not (found and "paths" in self._techniques and (meant := self._folder.meant(found[2]))):
            return command
        runner, script = found[1] or "", self._noted(found[2], meant)
        if not (runner or ("/" in script and os.access(self._folder.cwd / script, os.X_OK))):
            runner = _RUNNERS.get(os.path.splitext(script)[1], "node") + " "
        return runner + shell_word(script) + found.string[found.end() :]

    def _noted(self, given: str, meant: str) -> str:
        if os.path.normpath(given) != os.path.normpath(meant):
            self.remarks += f"(Used {meant} for {given}.)\n"
        return meant

    def _missing(self, path: str) -> ToolError:
        return ToolError(f"there is no {path}. The files here: {self._folder.listing()}")


def shell_word(path: str) -> str:
    """The shell must take it neither for several words nor for an option."""
    return shlex.quote(os.path.expanduser(f"./{path}" if path.startswith("-") else path))
