"""The project's own version, which is often declared in more than one place."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from chi.core.threads import in_thread
from chi.features.scaffold.guided.job import Job
from chi.features.scaffold.guided.locating import Hit
from chi.features.scaffold.guided.manifests import MANIFESTS
from chi.features.scaffold.guided.outline import Line
from chi.features.scaffold.guided.project import Project
from chi.features.scaffold.guided.steps import GiveUpError
from chi.workspace.search.kinds import is_code, is_generated, is_test

_KEYS = ("version", "version_info", "current_version")
_TABLES = ("project", "tool.poetry", "package", "metadata", "bumpversion")
_USUAL_FILES = ("version", "about", "init", "index")
_MENTION = re.compile(r"(?im)^\W*(?:\w+ +|exports\.)*\w*version\w*[\"']? *(?::[^=\n]*)?[=:]")
_PARTS = ("major", "minor", "patch")


class Declaration(NamedTuple):
    line: Line
    version: str

    def with_version(self, new: str) -> str:
        text, values = self.line.text, self.line.values
        if self.version in text:
            return text.replace(self.version, new, 1)
        parts = re.findall(r"\d+", new)[: len(values)]  # It is a tuple of numbers.
        return text[: values[0].start] + ", ".join(parts) + text[values[-1].end :]


def declarations(project: Project, files: Sequence[str] = ()) -> list[Declaration]:
    """The main one first, then others of the same version. Only those in `files`, if given."""
    paths = sorted(
        (path for path in files or project.texts if _may_declare(project, path)), key=_rank
    )
    lines = (line for path in paths for line in project.outline(path))
    found = [Declaration(line, version) for line in lines if (version := _version_in(line))]
    return [one for one in found if one.version == found[0].version]


def _stem(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0].strip("_").lower()


def _may_declare(project: Project, path: str) -> bool:
    if is_test(path) or is_generated(path) or path.startswith(("doc", "example", "dist/")):
        return False
    is_source = is_code(path) or path in MANIFESTS
    return _stem(path) == "version" or (
        is_source and bool(_MENTION.search(project.texts.get(path, "")))
    )


def _rank(path: str) -> tuple[bool, bool, int]:
    """A library that was copied into the project has a version of its own, deeper in the tree."""
    is_main_manifest = path in MANIFESTS and path != "setup.cfg"
    return not is_main_manifest, _stem(path) not in _USUAL_FILES, path.count("/")


def _version_in(line: Line) -> str:
    if line.role == "prose":
        return "".join(re.findall(r"^v?(\d+\.\d\S*)\s*$", line.text))
    is_at_top = not line.parents or (len(line.parents) == 1 and line.scope[0] in _TABLES)
    key = line.key.removeprefix("exports.").strip("_").lower()
    if not (is_at_top and key in _KEYS and line.values):
        return ""
    if all(value.text.isdigit() for value in line.values) and len(line.values) > 1:
        return ".".join(value.text for value in line.values)
    return "".join(re.findall(r"^v?(\d+\.\d\S*)$", line.values[0].text))


async def is_about_version(job: Job, hits: Sequence[Hit]) -> bool:
    """The best line declares it, or the message has a version and names nothing else to set."""
    found = await in_thread(lambda: declarations(job.project, job.message.files))
    if hits and _version_in(hits[0].line):
        return True
    has_version = any(one.number.count(".") == 2 for one in job.message.amounts)
    names_other = bool(hits) and bool(hits[0].in_key - {"version", "releas"})
    return has_version and not names_other and bool(found or not job.message.files)


async def bump(job: Job) -> str:
    if not (found := await in_thread(lambda: declarations(job.project, job.message.files))):
        raise GiveUpError("no file declares the project's version; it may come from git's tags")
    old = found[0].version
    given = [one.number + one.unit for one in job.message.amounts if "." in one.number]
    if fresh := [version for version in given if version != old]:
        new = await job.asker.copied("copy", f"{job.message.text}\nThe new version?", fresh)
    elif given:
        return f"The version is {old} already."
    else:
        new = _next_version(old, await job.asker.choose("release", job.message.text, _PARTS[::-1]))
    return "\n".join([await job.replace(one.line, one.with_version(new)) for one in found])


def _next_version(old: str, part: str) -> str:
    numbers, at = [*map(int, re.findall(r"\d+", old)[:3]), 0, 0][:3], _PARTS.index(part)
    return ".".join(map(str, [*numbers[:at], numbers[at] + 1, 0, 0][:3]))
