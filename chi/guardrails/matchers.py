"""The conditions that a rule's fields test on a call."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from chi.core import paths
from chi.guardrails import programs
from chi.guardrails.action import Action
from chi.guardrails.discards import discards_edits
from chi.guardrails.path_glob import PathGlob
from chi.guardrails.places import real
from chi.guardrails.removals import removes_outside_tmp, removes_widely
from chi.guardrails.ruby_regex import compile_pattern
from chi.guardrails.script import Part

Matcher = Callable[[Action], bool]

_GIT_CHANGES = """commit add reset checkout switch rebase merge push stash rm mv cherry-pick revert
pull restore am"""


def command_matches(pattern: str, *, shipped: bool) -> Matcher:
    search = compile_pattern(pattern, shipped=shipped).search
    return lambda action: action.command is not None and any(map(search, action.script.texts))


def path_matches(glob: str) -> Matcher:
    glob = os.path.expanduser(glob).removeprefix("./")
    covers = PathGlob(glob).covers

    def matches(action: Action) -> bool:
        # A link named `.env` counts as well as a link to `.env`.
        spellings = [
            os.path.normpath(spelling)
            for path in (*action.named_paths, *action.mentioned_paths)
            for spelling in (real(path), real(path.parent) / path.name, path)
        ]
        if glob.startswith(("/", "**/")):
            return any(map(covers, spellings))
        relative = (os.path.relpath(path, action.places.work_tree) for path in spellings)
        return any(covers(path) for path in relative if not path.startswith("../"))

    return matches


def path_outside_repo(action: Action) -> bool:
    return any(map(action.places.outside_repo, action.paths))


def git_outside_repo(action: Action) -> bool:
    return any(
        folder is None or action.places.outside_repo(paths.work_tree(real(folder)) or real(folder))
        for part in action.script.parts
        for folder in _checkouts_changed(part)
    )


def _checkouts_changed(part: Part) -> Iterator[Path | None]:
    """Yield the checkouts that a git command changes, with None for an unknown one."""
    if not part.words or part.words[0] != "git":
        return
    options, rest = programs.split_git(part.words)
    if not rest or rest[0] not in _GIT_CHANGES.split():
        return
    if rest[:2] in (["stash", "list"], ["stash", "show"]):
        return
    for name, value in options:
        if name == "-C":
            part = part._replace(cwd=part.locate(value))
    yield part.cwd
    named = [value for name, value in options if name in ("--git-dir", "--work-tree")]
    named += [part.variables.get(name, "") for name in ("GIT_DIR", "GIT_WORK_TREE")]
    yield from map(part.locate, filter(None, named))


def changes_files_outside_repo(action: Action) -> bool:
    """Whether a file tool, a redirection or a common file command changes a file outside."""
    changed = list(action.written_paths)
    for part in action.script.parts:
        words = [*part.writes, *(programs.files_changed(part.words) if part.words else ())]
        located = (part.locate(word) for word in words if not word.startswith("/dev/"))
        changed += [real(path) for path in located if path]
    return any(map(action.places.outside_repo, changed))


def touches_chi_dirs(action: Action) -> bool:
    if action.command is None:
        return False
    places = action.places
    # Search the text too, to catch a path inside code that is passed to an interpreter.
    text = "\n".join(action.script.texts).casefold()
    if any(name in text for name in (*places.chi_spellings, ".git/hooks", "core.hookspath")):
        return True
    for part in action.script.parts:
        for word in {*part.words[1:], *part.writes}:
            if (named := part.locate(word.rpartition("=")[2])) is None:
                continue
            path = real(named.parent if named.name == "*" else named)
            is_git_hook = "/.git/hooks/" in f"{path}/".casefold()
            if is_git_hook or places.chi_place(path) or path in places.chi_folders:
                return True
    return False


def _memories_written(action: Action) -> Iterator[Path]:
    for path in action.written_paths:
        yield from action.places.memory_files(path)


def removes_memory(action: Action) -> bool:
    return action.tool == "memory_write" and bool(action.arguments.get("remove"))


def writes_overlay(action: Action) -> bool:
    if action.tool == "memory_write" and action.arguments.get("current_model_only"):
        return True
    # `notes.v2` is an ordinary memory unless there is one called `notes`.
    return any(
        os.path.exists(folder / f"{file.stem.rpartition('.')[0]}.md")
        for file in _memories_written(action)
        if "." in file.stem
        for folder in (file.parent, paths.bundled("memories"))
    )


def writes_prompt_memory(action: Action) -> bool:
    names = (file.name.casefold() for file in _memories_written(action))
    return any(name.startswith(("identity.", "model_notes_")) for name in names)


# The fields whose value is one of a few words.
KEYWORD_FIELDS: dict[str, dict[str, Matcher]] = {
    "git": {"outside_repo": git_outside_repo, "discards": discards_edits},
    "touches": {"chi_dirs": touches_chi_dirs},
    "rm": {"outside_tmp": removes_outside_tmp, "wide": removes_widely},
    "memory": {"remove": removes_memory, "overlay": writes_overlay, "prompt": writes_prompt_memory},
}
