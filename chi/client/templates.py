"""Turns command files and skills into slash commands. A template is text and runs nothing."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from chi.client.terminal_commands import TERMINAL_COMMANDS
from chi.core import paths
from chi.core.errors import StorageError, UsageError
from chi.core.text import one_line, printable
from chi.guardrails.links import private_link
from chi.memory.front_matter import is_model_only, split_front_matter, stated_description
from chi.memory.library import MemoryLibrary
from chi.memory.scopes import read_small

# These folders are searched in the project and in the home folder.
_COMMAND_FOLDERS = (".agents/commands", ".claude/commands")
_NAME = r"\w[\w.:-]*"
# This matches an argument placeholder, or an awk program so that its `$1` is left alone. A price
# such as `$5.00` doesn't match.
_PLACEHOLDER = re.compile(
    r"(?P<awk>\b[gmn]?awk\b[^'\n|]*(?:'.'\s+)?'[^']*')|(?P<escaped>\\)?"
    r"\$(?:ARGUMENTS\[(?P<index>\d{1,3})\]|(?P<all>ARGUMENTS)|(?P<number>\d{1,3})(?![.,]?\d|\w))"
)
_ARGUMENT = r"""("[^"]*"|'[^']*')(?!\S)|(\S+)"""


class Template(NamedTuple):
    # The name includes its slash.
    name: str
    path: Path
    # The reason not to read the file, if it is a link to a private path.
    refusal: str | None = None
    # True if `path` is a SKILL.md.
    skill: bool = False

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
        body = split_front_matter(self._text())[1].strip()
        if not body:
            raise UsageError(f"the template {self.path} is empty")
        if not self.skill:
            return _with_arguments(body, arguments)
        folder = str(self.path.parent)
        text = _with_arguments(body, arguments).replace("${CLAUDE_SKILL_DIR}", folder)
        return f"Follow the skill {self.name[1:]}. Its relative paths start at {folder}\n\n{text}"


def _with_arguments(body: str, arguments: str) -> str:
    """Fill in the placeholders that have a value. If none has one, append the arguments."""
    words = [quoted[1:-1] or bare for quoted, bare in re.findall(_ARGUMENT, arguments)]
    places = [
        place for place in _PLACEHOLDER.finditer(body) if not (place["awk"] or place["escaped"])
    ]
    # Claude Code counts from 0. Its older command files, and other programs', count from 1.
    first = 0 if any(place["index"] or place["number"] == "0" for place in places) else 1

    def value(place: re.Match[str]) -> str | None:
        if place["all"]:
            return arguments
        at = int(place["index"]) if place["index"] else int(place["number"]) - first
        return words[at] if 0 <= at < len(words) else None

    def filled(place: re.Match[str]) -> str:
        if place["awk"]:
            return place[0].replace("$ARGUMENTS", arguments)
        if place["escaped"]:
            return place[0][1:]
        return place[0] if (given := value(place)) is None else given

    text = _PLACEHOLDER.sub(filled, body)
    is_used = any(value(place) is not None for place in places)
    return (text if is_used else f"{text}\n\n{arguments}").strip()


def own_templates(cwd: Path, commands: Collection[str]) -> dict[str, Template]:
    """Return a session's templates, without those whose name a command already has."""
    taken = {*commands, *(command["name"] for command in TERMINAL_COMMANDS)}
    return {name: one for name, one in templates(cwd).items() if name not in taken}


def templates(cwd: Path) -> dict[str, Template]:
    """Return the templates by name. The nearest folder wins, and `git/sync.md` is `/git:sync`."""
    projects = dict.fromkeys((cwd, paths.work_tree(cwd) or cwd))
    folders = [project / name for project in projects for name in _COMMAND_FOLDERS]
    found: dict[str, Template] = {}
    folders += [paths.config_dir() / "commands", *(Path.home() / at for at in _COMMAND_FOLDERS)]
    for folder in folders:
        if not os.path.isdir(folder):
            continue
        for path in sorted((*folder.glob("*.[mM][dD]"), *folder.glob("*/*.[mM][dD]"))):
            name = "/" + ":".join(path.relative_to(folder).with_suffix("").parts).lower()
            if re.fullmatch(_NAME, name[1:]) and os.path.isfile(path):
                found.setdefault(name, Template(name, path, private_link(path, cwd)))
    for skill in _skills(cwd):
        found.setdefault(skill.name, skill)
    return found


def _skills(cwd: Path) -> Iterator[Template]:
    for memory in MemoryLibrary(cwd).memories:
        with suppress(StorageError):
            is_command = memory.skill and re.fullmatch(_NAME, memory.name)
            if is_command and not is_model_only(memory.text()):
                yield Template(f"/{memory.name.lower()}", memory.path, skill=True)


def expand(line: str, known: Mapping[str, Template]) -> str | None:
    """Return the message for `/name arguments`, or None if no template has that name."""
    if not line.startswith("/"):
        return None
    name, *arguments = line.split(None, 1)
    template = known.get(name.lower())
    return template.filled("".join(arguments).strip()) if template else None
