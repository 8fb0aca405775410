"""Detects git commands that overwrite uncommitted work."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

from chi.guardrails import programs
from chi.guardrails.action import Action
from chi.guardrails.script import Part
from chi.workspace.git_output import git_bytes

_MAX_COMPARED_BYTES = 10 << 20


def discards_edits(action: Action) -> bool:
    return any(_discards(part) for part in action.script.parts if "git" in part.words[:1])


def _discards(part: Part) -> bool:
    options, rest = programs.split_git(part.words)
    name, *arguments = rest or [""]
    flags, operands = programs.flags_and_operands(arguments)
    if name == "restore":
        staged_only = flags & {"-S", "--staged"} and not flags & {"-W", "--worktree"}
        return bool(operands) and not staged_only
    if name not in ("checkout", "switch"):
        return False
    if flags & {"-f", "--force", "--discard-changes"}:
        return True
    if name == "switch" or flags & {"-b", "-B", "--orphan"} or not operands:
        return False
    if "--" in arguments:
        return arguments[-1] != "--"
    if len(operands) > 1 or operands[0] in (".", "./"):
        return True
    for option, value in options:
        part = part._replace(cwd=part.locate(value)) if option == "-C" else part
    # One word is a branch or a path, and only the disk can tell.
    path = part.locate(operands[0])
    names_files = path and (os.path.lexists(path) or "*" in operands[0])
    return bool(part.cwd and names_files and _is_edited(part.cwd, [part.expand(operands[0])]))


def _is_edited(folder: Path, names: Sequence[str]) -> bool:
    """Compare files with the index by hash, since `git status` would run the repository's
    filters.
    """
    try:
        for row in git_bytes(folder, "ls-files", "-zs", "--", *names).split(b"\0")[:-1]:
            facts, _, name = row.partition(b"\t")
            path, known = folder / os.fsdecode(name), facts.split()[1].decode()
            if path.is_file() and not path.is_symlink():
                if path.stat().st_size > _MAX_COMPARED_BYTES:
                    return True
                data, kind = path.read_bytes(), "sha1" if len(known) == 40 else "sha256"
                if hashlib.new(kind, b"blob %d\0%b" % (len(data), data)).hexdigest() != known:
                    return True
    except OSError:
        return True
    return False
