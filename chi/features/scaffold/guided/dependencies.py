"""Adding a package to a project's dependencies, or changing the versions that it may have."""

from __future__ import annotations

import re

from chi.core.threads import in_thread
from chi.features.scaffold.guided import lists
from chi.features.scaffold.guided.dependency_lists import (
    DependencyList,
    dependency_lists,
    is_for_development,
    named_by,
    usual,
)
from chi.features.scaffold.guided.job import Job
from chi.features.scaffold.guided.manifests import MANIFESTS
from chi.features.scaffold.guided.message import amounts_in
from chi.features.scaffold.guided.outline import indentation
from chi.features.scaffold.guided.steps import GiveUpError
from chi.workspace.search.terms import terms

_PACKAGE = r"@?[A-Za-z][\w./-]*(?:\[[\w,-]+\])?"
# What follows a package's name, in a table and in a string. The group is its versions.
_IN_TABLE = r"""["']?\s*[:=]\s*["']([^"']*)"""
_IN_STRING = r"(?:\[.*?\])?\s*((?:[<>=!~]=?=?\s*[\w.*]+(?:,\s*(?=[<>=!~]))?)*)"


def is_mentioned(job: Job) -> bool:
    """Whether the message has the word that manifests use for these lists."""
    return bool(re.search(r"(?i)\bd[eé]pend|\bextras?\b", f"{job.message.text} {job.topic}"))


async def declared_names(job: Job) -> list[str]:
    """The packages that the message names, and that the project depends on."""
    every = await in_thread(lambda: dependency_lists(job.project))
    words = job.message.words
    return [word for word in words if any(word.lower() in one.packages for one in every)]


async def install(job: Job) -> str:
    message, name = job.message, await _package(job)
    every = await in_thread(lambda: dependency_lists(job.project))
    in_named_file = [one for one in every if one.path in message.files]
    possible = in_named_file or every
    said = set(terms(f"{message.text} {job.topic}")) - set(terms(name))
    named = named_by(possible, said)
    having = [one for one in ([named] if named else possible) if name.lower() in one.packages]
    if having and message.amounts:
        return await _change_versions(job, having, name)
    named_file = next((one for one in in_named_file if not one.head), None)
    if not (chosen := named or named_file or usual(possible, said)):
        return await _add_list(job, name, for_development=is_for_development(said))
    if chosen in having:
        return f"{chosen.path} has {name} already."
    return await _add(job, chosen, name)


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
    if message.amounts and len(declared := await declared_names(job)) == 1:
        return declared[0]
    return await job.asker.copied("package", message.text, names)


def _specifier(job: Job, operator: str) -> str:
    """The versions that the message asks for. A bare number gets `operator`."""
    amounts = job.message.amounts
    if typed := [one.text for one in amounts if one.operator]:
        return ",".join(typed)
    return operator + amounts[-1].text if amounts else ""


async def _change_versions(job: Job, having: list[DependencyList], name: str) -> str:
    reports = []
    for one in having:
        line, versions = one.packages[name.lower()], _IN_TABLE if one.is_table else _IN_STRING
        if old := re.search(rf"(?i)(?<![\w-]){re.escape(name)}(?![\w-]){versions}", line.text):
            new = await _new_specifier(job, name, old[1], is_table=one.is_table)
            if new != old[1]:
                text = line.text[: old.start(1)] + new + line.text[old.end(1) :]
                reports.append(await job.replace(line, text))
    return "\n".join(reports) or f"Nothing was changed for {name}: {line.text.strip()}"


async def _new_specifier(job: Job, name: str, old: str, *, is_table: bool) -> str:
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
            return f"{old},{new.text}" if is_other_bound and not is_table else new.text
        return old[: same[0].start] + new.text + old[same[0].end :]
    if is_table:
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


async def _add(job: Job, chosen: DependencyList, name: str) -> str:
    entry = await _entry(job, name, is_table=chosen.is_table, is_json=chosen.path.endswith(".json"))
    if not chosen.head:
        return await job.append(chosen.path, [entry])
    if not chosen.is_table:
        entry = lists.quoted(job.project, chosen.head, entry)
    return await lists.insert(job, chosen.head, entry)


async def _add_list(job: Job, name: str, *, for_development: bool) -> str:
    """For a project that has no such list yet."""
    project = job.project
    for path in (*job.message.files, *MANIFESTS):
        lines = project.outline(path) if path in MANIFESTS else []
        if path == "package.json" and (named := [one for one in lines if one.key == "name"]):
            key = "devDependencies" if for_development else "dependencies"
            entry = await _entry(job, name, is_table=True, is_json=True)
            margin = named[0].text[: indentation(named[0].text)]
            new = [f'{margin}"{key}": {{', margin * 2 + entry, f"{margin}}},"]
            after = (one for one in lines if not one.parents and one.key.endswith("ependencies"))
            line = next(after, named[0])
            return await job.replace(line, *new, line.text)
        for line in () if for_development else lines:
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
