"""The files in which a project says what it is, and what their well-known keys mean."""

from __future__ import annotations

import re

from chi.features.scaffold.guided.outline import Line, is_requirements
from chi.workspace.search.kinds import is_code

# In the order in which they count, for a project that has several.
MANIFESTS = ("pyproject.toml", "setup.cfg", "setup.py", "package.json", "Cargo.toml")
# These files have no comments to say what a key is for. A key is written after its parent's.
_MEANINGS = {
    "requires-python": "minimum oldest Python version",
    "python_requires": "minimum oldest Python version",
    "engines node": "minimum oldest required version",
    "install_requires": "runtime dependencies depend requirements",
    "dependencies": "runtime depend requirements",
    "extras_require": "optional dependencies",
    "options.extras_require": "optional dependencies",
    "project.optional-dependencies": "extras",
    "author": "wrote written created",
    "authors": "wrote written created",
    "main": "entry point file",
    "console_scripts": "command line entry point",
    "project.scripts": "command line entry point",
    "scripts test": "runner framework",
    "fail_under": "minimum required coverage threshold percentage",
    "cov-fail-under": "minimum required coverage threshold percentage",
    "max-line-length": "limit",
    "line-length": "maximum limit",
    "envlist": "tested Python versions",
    "url": "homepage",
}


def is_manifest(path: str) -> bool:
    return path in MANIFESTS


def lists_dependencies(line: Line) -> bool:
    """Whether the line is in such a list, or opens one."""
    names = " ".join([*line.scope[-2:], line.key if line.role == "list" else ""])
    is_list = is_manifest(line.path) and bool(re.search(r"(?i)dependenc|require", names))
    return is_list or is_requirements(line.path)


def meaning_of(line: Line) -> str:
    if is_code(line.path) and not is_manifest(line.path):
        return ""
    names = [*line.keys, " ".join([*line.scope[-1:], line.key])]
    if "cov-fail-under" in line.text:
        names.append("cov-fail-under")
    return " ".join(_MEANINGS.get(name, "") for name in dict.fromkeys(names))
