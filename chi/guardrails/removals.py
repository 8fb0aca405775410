"""Finds what a command line deletes, and whether that goes beyond everyday clean-up."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from chi.guardrails import programs
from chi.guardrails.action import Action
from chi.guardrails.places import real
from chi.guardrails.script import Part

_MAX_SPELLINGS = 64


class _Removal(NamedTuple):
    # The operand, with known variables expanded.
    word: str
    # The path is None if it can't be known.
    path: Path | None
    recursive: bool
    forced: bool


def _removals(action: Action) -> Iterator[_Removal]:
    """Yield each removal that isn't provably inside a temp folder."""
    places = action.places
    for part in action.script.parts:
        operands, recursive, forced = _operands(part)
        for word in (one for operand in operands for one in spellings(part.expand(operand))):
            path = _entry(part, word)
            # A path reached from the work tree is the user's work, even if that is in a temp
            # folder.
            in_work = part.cwd and real(part.cwd).is_relative_to(places.work_tree)
            from_work = in_work and not os.path.isabs(word)
            is_work = path and path.is_relative_to(places.work_tree)
            if path is None or from_work or is_work or not places.is_scratch(path):
                yield _Removal(word, path, recursive, forced)


def _operands(part: Part) -> tuple[list[str], bool, bool]:
    """Return what a command removes, and whether it does so recursively and by force."""
    name, *arguments = part.words or [""]
    if name == "find" and "-delete" in arguments:
        return programs.found_paths(part.words), True, False
    flags, operands = programs.flags_and_operands(arguments)
    if name == "mv":
        return [word for word in operands[:-1] if Path(word).name == ".git"], True, False
    if name not in ("rm", "unlink", "shred"):
        return [], False, False
    operands = [
        one for word in operands or ["{}"] for one in (part.fed if word == "{}" else [word])
    ]
    return operands, bool(flags & {"-r", "-R", "--recursive"}), bool(flags & {"-f", "--force"})


def spellings(word: str) -> list[str]:
    """Expand a word's braces, because they can hide a `..`."""
    done: list[str] = []
    waiting = [word]
    while waiting and len(done) + len(waiting) < _MAX_SPELLINGS:
        word = waiting.pop()
        if found := re.search(r"(?<!\$)\{([^{},]*+,[^{}]*+)\}", word):
            start, end = word[: found.start()], word[found.end() :]
            waiting += [os.path.expanduser(start + one + end) for one in found[1].split(",")]
        else:
            done.append(word)
    return done + ([programs.UNKNOWN] if waiting else [])


def _entry(part: Part, word: str) -> Path | None:
    """Return the entry that is removed. That is the link itself, unless a slash follows it."""
    path = part.locate(word)
    if path is None or word.endswith(("/", ".")):
        return path and real(path)
    return real(path.parent) / path.name


def removes_outside_tmp(action: Action) -> bool:
    return any(removal.recursive and removal.forced for removal in _removals(action))


def removes_widely(action: Action) -> bool:
    return any(_is_wide(removal, action) for removal in _removals(action))


def _is_wide(removal: _Removal, action: Action) -> bool:
    word, path, recursive, _ = removal
    tree = action.places.work_tree
    if path is None:
        if re.match(r"(\$\(|`)\s*mktemp\b", word) and ".." not in word:
            return False
        # `build/$name` stays in build, whatever the name; `$name` alone may lead anywhere.
        start = re.split(r"[$`]", word)[0]
        return start.startswith("/") or ".." in start or (recursive and start in ("", "./", word))
    if not path.is_relative_to(tree):
        return True
    if any(name == ".git" for name in path.relative_to(tree).parts):
        return path.suffix != ".lock"
    if not recursive:
        return False
    own = (tree, real(action.places.cwd))
    takes_all = not path.name.strip("*") or (path.name[0] == "." and fnmatchcase(".git", path.name))
    return path in own or (path.parent in own and takes_all)
