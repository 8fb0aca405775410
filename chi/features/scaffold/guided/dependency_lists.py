"""The lists of dependencies that a project has, and which of them a message means."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from chi.features.scaffold.guided import lists
from chi.features.scaffold.guided.manifests import MANIFESTS, lists_dependencies
from chi.features.scaffold.guided.outline import Line, is_requirements
from chi.features.scaffold.guided.project import Project
from chi.workspace.search.terms import terms

_FOR_BUILDING = {"build-system", "setup_requires", "requires-python", "python_requires"}
# The words in a list's name that don't say what it is for.
_COMMON = re.compile(r"depend|requir|install|project|option|extras|tool|poetry|pdm|groups?$")


class DependencyList(NamedTuple):
    path: str
    # The line that opens it. A requirements file has none.
    head: Line | None
    # The line that has each package, by its name in lower case.
    packages: dict[str, Line]
    # What its name says that it is for, such as `dev` or `docs`. Empty for those of the program.
    purpose: frozenset[str]

    @property
    def is_table(self) -> bool:
        """Whether its entries are a name and a value, and not one string."""
        return self.head is not None and (self.head.is_table or self.path.endswith(".json"))


def dependency_lists(project: Project) -> list[DependencyList]:
    """It blocks."""
    found = []
    for head in (line for path in MANIFESTS for line in project.outline(path)):
        if _opens_one(project, head):
            packages = _packages([head, *lists.entries(project, head)])
            found.append(DependencyList(head.path, head, packages, _purpose(*head.scope, head.key)))
    for path in filter(is_requirements, project.texts):
        stem = os.path.splitext(path)[0]
        is_compiled = path.endswith(".txt") and f"{stem}.in" in project.texts
        if not is_compiled:
            entries = [line for line in project.outline(path) if line.role == "entry"]
            found.append(DependencyList(path, None, _packages(entries), _purpose(stem)))
    return found


def _opens_one(project: Project, line: Line) -> bool:
    is_empty = line.role == "code" and line.key == "install_requires" and line.text.endswith("=")
    if not (is_empty or (line.role == "list" and lists_dependencies(line))):
        return False
    holds_lists = line.key.endswith("Meta") or any(
        one.role == "list" and "{" not in one.text for one in lists.entries(project, line)
    )
    return not (holds_lists or _FOR_BUILDING & {*line.scope, line.key})


def _packages(lines: Sequence[Line]) -> dict[str, Line]:
    packages = {}
    for line in lines:
        is_inline = line.role == "list" and line is lines[0]
        for text in [value.text for value in line.values] if is_inline else [line.key]:
            for name in re.findall(r"^@?\w[\w./-]*", text):
                packages[name.lower()] = line
    return packages


def _purpose(*names: str) -> frozenset[str]:
    return frozenset(word for word in terms(" ".join(names)) if not _COMMON.match(word))


def is_for_development(said: set[str]) -> bool:
    return any(word.startswith(("dev", "test")) for word in said)


def named_by(possible: Sequence[DependencyList], said: set[str]) -> DependencyList | None:
    """The list whose purpose the words `said` have most of. None if they name none."""
    named = [one for one in possible if _shared(one, said)]
    return min(named, key=lambda one: _misfit(one, said), default=None)


def usual(possible: Sequence[DependencyList], said: set[str]) -> DependencyList | None:
    """For words that name no list: the one for development, or else the program's own."""
    if is_for_development(said):
        fitting = [one for one in possible if one.purpose & {"dev", "test", "tests"}]
    else:
        fitting = [one for one in possible if not one.purpose]
    return min(fitting, key=lambda one: _misfit(one, said), default=None)


def _shared(one: DependencyList, said: set[str]) -> int:
    """`test` counts for `testing`, and `dev` for `development`."""
    starts = (word[: 3 if word.startswith(("dev", "doc")) else 4] for word in one.purpose)
    return sum(any(word.startswith(start) for word in said) for start in starts)


def _misfit(one: DependencyList, said: set[str]) -> tuple[int, int, bool]:
    shared = _shared(one, said)
    wants_a_file = any(word.startswith("requirement") for word in said)
    return -shared, len(one.purpose) - shared, wants_a_file != (one.head is None)
