"""Markdown files that are slash commands. A template is only text: nothing in it runs."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from chi.core import paths
from chi.core.errors import StorageError, UsageError
from chi.core.text import one_line, printable
from chi.guardrails.links import private_link
from chi.memory.front_matter import split_front_matter, stated_description
from chi.memory.scopes import read_small

_PROJECT_FOLDERS = (".agents/commands", ".claude/commands")
_NAME = r"\w[\w.:-]*"
_PLACEHOLDER = r"\$(ARGUMENTS|[1-9](?!\d))"
_ARGUMENT = r"""("[^"]*"|'[^']*')(?!\S)|(\S+)"""


class Template(NamedTuple):
    # With its slash.
    name: str
    path: Path
    # Why it must not be read, if it is a link to somewhere private.
    refusal: str | None = None

    def _text(self) -> str:
        if self.refusal:
            raise StorageError(f"{self.path} is left out: {self.refusal}")
        return read_small(self.path)

    def description(self) -> str:
        try:
            text = self._text()
        except StorageError as error:
            return str(error)
        first_line = split_front_matter(text)[1].strip().partition("\n")[0].lstrip("# ")
        return one_line(printable(stated_description(text) or first_line), 80)

    def filled(self, arguments: str) -> str:
        """Arguments that it has no place for follow it."""
        body = split_front_matter(self._text())[1].strip()
        if not body:
            raise UsageError(f"the template {self.path} is empty")
        if not re.search(_PLACEHOLDER, body):
            return f"{body}\n\n{arguments}".strip()
        words = [quoted[1:-1] or bare for quoted, bare in re.findall(_ARGUMENT, arguments)]
        values = {str(place): word for place, word in enumerate(words, 1)}
        values["ARGUMENTS"] = arguments
        return re.sub(_PLACEHOLDER, lambda found: values.get(found[1], ""), body).strip()


def templates(cwd: Path) -> dict[str, Template]:
    """By name. The nearest folder wins, and `git/sync.md` is `/git:sync`."""
    projects = dict.fromkeys((cwd, paths.work_tree(cwd) or cwd))
    folders = [project / name for project in projects for name in _PROJECT_FOLDERS]
    found: dict[str, Template] = {}
    for folder in (*folders, paths.config_dir() / "commands"):
        if not os.path.isdir(folder):
            continue
        for path in sorted((*folder.glob("*.[mM][dD]"), *folder.glob("*/*.[mM][dD]"))):
            name = "/" + ":".join(path.relative_to(folder).with_suffix("").parts).lower()
            if re.fullmatch(_NAME, name[1:]) and os.path.isfile(path):
                found.setdefault(name, Template(name, path, private_link(path, cwd)))
    return found


def expand(line: str, known: Mapping[str, Template]) -> str | None:
    """The message that `/name arguments` stands for; None if no template has that name."""
    if not line.startswith("/"):
        return None
    name, *arguments = line.split(None, 1)
    template = known.get(name.lower())
    return template.filled("".join(arguments).strip()) if template else None
