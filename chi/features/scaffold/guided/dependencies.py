"""Adding a package to a project's dependencies, or changing the versions that it may have."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from chi.core.threads import in_thread
from chi.features.scaffold.guided import lists
from chi.features.scaffold.guided.job import Job
from chi.features.scaffold.guided.manifests import MANIFESTS, lists_dependencies
from chi.features.scaffold.guided.message import amounts_in
from chi.features.scaffold.guided.outline import Line, indentation, is_requirements
from chi.features.scaffold.guided.project import Project
from chi.features.scaffold.guided.steps import GiveUpError
from chi.workspace.search.terms import terms

_FOR_BUILDING = ("build-system", "setup_requires", "requires-python", "python_requires")
# The words in a list's name that don't say what it is for.
_COMMON = re.compile(r"depend|requir|install|project|option|extras|tool|poetry|pdm|groups?$")
_PACKAGE = r"@?[A-Za-z][\w./-]*(?:\[[\w,-]+\])?"
_SPECIFIER = r"(?:[<>=!~]=?=?\s*[\w.*]+(?:\s*,\s*)?)*"


class Group(NamedTuple):
    """A list of dependencies."""

    path: str
    # The line that opens it. A requirements file has none.
    head: Line | None
    # What its name says that it is for, such as `dev` or `docs`. Empty for those of the program.
    purpose: frozenset[str]

    @property
    def is_table(self) -> bool:
        """Whether its entries are a name and a value, and not one string."""
        return self.head is not None and (self.head.is_table or self.path.endswith(".json"))


def groups(project: Project) -> list[Group]:
    found = [
        Group(path, line, _purpose(" ".join([*line.scope, line.key])))
        for path in MANIFESTS
        for line in project.outline(path)
        if _opens_group(project, line)
    ]
    for path in filter(is_requirements, project.texts):
        stem = os.path.splitext(path)[0]
        if not (path.endswith(".txt") and f"{stem}.in" in project.texts):  # That one is compiled.
            found.append(Group(path, None, _purpose(stem)))
    return found


def is_mentioned(job: Job) -> bool:
    """Whether the message has the word that manifests use for these lists."""
    return bool(re.search(r"(?i)\bd[eé]pend|\bextras?\b", f"{job.message.text} {job.topic}"))


def _opens_group(project: Project, line: Line) -> bool:
    is_empty_list = line.role == "code" and line.text.rstrip().endswith("=")
    if not (line.role == "list" or is_empty_list) or {*line.scope, line.key} & set(_FOR_BUILDING):
        return False
    holds_groups = line.key.endswith("Meta") or any(
        one.role == "list" and "{" not in one.text for one in lists.entries(project, line)
    )
    return (lists_dependencies(line) or line.key == "install_requires") and not holds_groups


def _purpose(name: str) -> frozenset[str]:
    return frozenset(word for word in terms(name) if not _COMMON.match(word))


def _lines_of(project: Project, group: Group) -> list[Line]:
    if group.head:
        return [group.head, *lists.entries(project, group.head)]
    return [line for line in project.outline(group.path) if line.role == "entry"]


def _names_in(line: Line) -> list[str]:
    texts = [value.text for value in line.values] if line.role == "list" else [line.key]
    return [name.lower() for text in texts for name in re.findall(r"^@?\w[\w./-]*", text)]


def declared_names(job: Job) -> list[str]:
    """The packages that the message names, and that the project depends on. It blocks."""
    lines = (line for group in groups(job.project) for line in _lines_of(job.project, group))
    declared = {name for line in lines for name in _names_in(line)}
    return [word for word in job.message.words if word.lower() in declared]


async def install(job: Job) -> str:
    message = job.message
    everywhere = await in_thread(lambda: groups(job.project))
    if not (possible := [one for one in everywhere if one.path in message.files]):
        possible = [] if any(map(is_requirements, message.files)) else everywhere
    name = await _package(job)
    said = {word for word in terms(f"{message.text} {job.topic}") if word not in terms(name)}
    having = [one for one in possible if _line_with(job.project, one, name)]
    wanted = sorted(possible, key=lambda one: _misfit(one, said))[:1]
    if wanted and wanted[0].purpose and not _shared(wanted[0], said):
        wanted = []
    is_named = bool(wanted and wanted[0].purpose)
    if having and message.amounts and not (is_named and wanted[0] not in having):
        return await _change_versions(job, wanted if is_named else having, name)
    is_for_development = any(word.startswith(("dev", "test")) for word in said)
    if is_for_development and not is_named:
        wanted = [one for one in possible if one.purpose & {"dev", "test", "tests"}][:1]
    wanted = wanted or [one for one in possible if one.path in message.files and not one.head]
    if not wanted:
        return await _add_group(job, name, is_for_development)
    if wanted[0] in having:
        return f"{wanted[0].path} has {name} already."
    return await _add(job, wanted[0], name)


def _shared(group: Group, said: set[str]) -> int:
    return sum(any(_are_alike(word, other) for other in said) for word in group.purpose)


def _are_alike(one: str, other: str) -> bool:
    """As `test` and `testing` are, or `dev` and `development`."""
    length = 3 if one.startswith(("dev", "doc")) else 4
    return one[:length] == other[:length]


def _misfit(group: Group, said: set[str]) -> tuple[int, int, bool]:
    """The least for the group whose name the message has most of."""
    shared = _shared(group, said)
    is_kind_said = any(word.startswith("requirement") for word in said) == (group.head is None)
    return -shared, len(group.purpose) - shared, not is_kind_said


async def _package(job: Job) -> str:
    message = job.message
    found: list[str] = re.findall(rf"(?<![\w./@-]){_PACKAGE}", message.text, re.ASCII)
    names = [name.rstrip(".") for name in found]
    taken = {job.project.cwd.name, *job.project.folders}
    names = [name for name in names if name not in taken and not job.project.files_named(name)]
    if bounded := [one for one in names if re.search(rf"{re.escape(one)}[<>=~@]", message.text)]:
        return bounded[0]
    if not names:
        raise GiveUpError("name the package")
    if message.amounts and len(declared := await in_thread(lambda: declared_names(job))) == 1:
        return declared[0]
    return await job.asker.choose("package", message.text, names)


def _line_with(project: Project, group: Group, name: str) -> Line | None:
    return next((one for one in _lines_of(project, group) if name.lower() in _names_in(one)), None)


def _specifier(job: Job, usual: str) -> str:
    """The versions that the message asks for. A bare number gets the operator `usual`."""
    amounts = job.message.amounts
    if typed := [one.text for one in amounts if one.operator]:
        return ",".join(typed)
    return usual + amounts[-1].text if amounts else ""


async def _change_versions(job: Job, having: list[Group], name: str) -> str:
    lines = [line for group in having if (line := _line_with(job.project, group, name))]
    reports = []
    for group, line in zip(having, lines, strict=True):
        after_name = (
            r"[\"']?\s*[:=]\s*[\"']([^\"']*)"
            if group.is_table
            else rf"(?:\[.*?\])?\s*({_SPECIFIER})"
        )
        if old := re.search(rf"(?i)(?<![\w-]){re.escape(name)}(?![\w-]){after_name}", line.text):
            new = await _new_specifier(job, name, old[1], group)
            text = line.text[: old.start(1)] + new + line.text[old.end(1) :]
            reports += [await job.replace(line, text)] if text != line.text else []
    return "\n".join(reports) or f"{name} has that version already."


async def _new_specifier(job: Job, name: str, old: str, group: Group) -> str:
    """A bound with an operator takes the place of that bound alone."""
    bounds, amounts = amounts_in(old), job.message.amounts
    fresh = [one for one in amounts if one.number not in [bound.number for bound in bounds]]
    if len(fresh) != 1:
        return _specifier(job, ">=") if fresh else old
    new = fresh[0]
    if new.operator:
        same = [one for one in bounds if one.operator[:1] == new.operator[:1]]
        is_other_bound = new.operator[0] == "<" and bounds and bounds[0].operator[:1] == ">"
        if not same:
            return f"{old},{new.text}" if is_other_bound and not group.is_table else new.text
        return old[: same[0].start] + new.text + old[same[0].end :]
    if group.is_table:
        return (bounds[0].operator if bounds else "^") + new.text
    is_pinned = [bound.operator for bound in bounds] == ["=="]
    return ("==" if is_pinned else await _operator(job, name)) + new.text


async def _operator(job: Job, name: str) -> str:
    """For a number that the message gives no operator."""
    number = job.message.amounts[-1].text
    options = {f"{name}{operator}{number}": operator for operator in (">=", "==", "<")}
    return options[await job.asker.choose("requirement", job.message.text, list(options))]


async def _entry(job: Job, name: str, *, is_table: bool, is_json: bool) -> str:
    if is_table:
        versions = _specifier(job, "^") or "*"
        return f'"{name}": "{versions}"' if is_json else f'{name} = "{versions}"'
    is_bare = bool(job.message.amounts) and not any(one.operator for one in job.message.amounts)
    return name + _specifier(job, await _operator(job, name) if is_bare else "")


async def _add(job: Job, group: Group, name: str) -> str:
    entry = await _entry(job, name, is_table=group.is_table, is_json=group.path.endswith(".json"))
    if not group.head:
        return await job.append(group.path, [entry])
    if not group.is_table:
        entry = lists.quoted(job.project, group.head, entry)
    return await lists.insert(job, group.head, entry)


async def _add_group(job: Job, name: str, is_for_development: bool) -> str:
    """For a project that has no such list yet."""
    project = job.project
    for path in (*job.message.files, *MANIFESTS):
        lines = project.outline(path) if path in MANIFESTS else []
        if path == "package.json" and (named := [one for one in lines if one.key == "name"]):
            key = "devDependencies" if is_for_development else "dependencies"
            entry = await _entry(job, name, is_table=True, is_json=True)
            margin = named[0].text[: indentation(named[0].text)]
            new = [f'{margin}"{key}": {{', margin * 2 + entry, f"{margin}}},"]
            after = (one for one in lines if not one.parents and one.key.endswith("ependencies"))
            line = next(after, named[0])
            return await job.replace(line, *new, line.text)
        for line in () if is_for_development else lines:
            if (path, line.key) == ("pyproject.toml", "project"):
                entry = await _entry(job, name, is_table=False, is_json=False)
                return await lists.insert(job, line, f'dependencies = ["{entry}"]')
            if (path, line.key) == ("setup.cfg", "options"):
                entry = await _entry(job, name, is_table=False, is_json=False)
                return await job.replace(line, line.text, "install_requires =", f"    {entry}")
            if (path, line.key) == ("setup.py", "version") and line.text.endswith(","):
                entry = await _entry(job, name, is_table=False, is_json=False)
                new_line = f'{line.text[: indentation(line.text)]}install_requires=["{entry}"],'
                return await job.replace(line, line.text, new_line)
    raise GiveUpError(f"found no list of dependencies that {name} belongs in; name the file")
