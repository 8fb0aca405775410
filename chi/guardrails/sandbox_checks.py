"""Objects to calls that would reach beyond the sandbox."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from chi.core.paths import abbreviate
from chi.guardrails.action import SHELL_TOOLS, Action
from chi.guardrails.places import real
from chi.guardrails.verdicts import ASK, Vote
from chi.workspace.sandbox.bounds import HIDE, WRITE, Bounds
from chi.workspace.sandbox.escape import without_escape


def is_confined(action: Action) -> bool:
    """Whether the sandbox runs the command. A plugin's tool starts its commands itself."""
    return action.tool in SHELL_TOOLS and not _asks_to_leave(action)


def _asks_to_leave(action: Action) -> bool:
    command = str(action.arguments.get("command"))
    return action.tool in SHELL_TOOLS and without_escape(command) is not None


def keep_in_sandbox(action: Action, bounds: Bounds) -> Iterator[Vote]:
    if _asks_to_leave(action):
        yield _vote("sandbox-escape", "runs outside the sandbox")
    for path in action.paths:
        if bounds.access(path) == HIDE:
            yield _vote("sandbox-files", f"the sandbox hides {abbreviate(path)}")
        elif not (action.reads_only or _is_writable(path, bounds) or action.places.is_memory(path)):
            yield _vote("sandbox-files", f"the sandbox allows no change to {abbreviate(path)}")


def keep_from_hidden(action: Action, bounds: Bounds) -> Iterator[Vote]:
    """Ask before a command reads a private file, where the sandbox can't hide that file."""
    named = [real(path) for path in action.mentioned_paths]
    named += [real(part.cwd) for part in action.script.parts if part.cwd]
    private = [path for path in named if bounds.access(path) == HIDE]
    if any(_reads_whole_folders(part.words) for part in action.script.parts):
        hidden = (Path(path) for path, access in bounds.places.items() if access == HIDE)
        private += [path for path in hidden if any(map(path.is_relative_to, named))]
    if private:
        yield _vote("sandbox-files", f"{abbreviate(private[0])} is private")


def _reads_whole_folders(words: Sequence[str]) -> bool:
    program, *arguments = words or [""]
    recurses = any(re.match(r"-[a-zA-Z]*[rRd]|--.*recurs", word) for word in arguments)
    return program in ("rg", "ag") or (recurses and program in ("grep", "egrep", "fgrep", "diff"))


def _is_writable(path: Path, bounds: Bounds) -> bool:
    return bounds.access(path) == WRITE and not any(map(path.is_relative_to, bounds.absent))


def _vote(rule: str, reason: str) -> Vote:
    return Vote(ASK, reason, "", ("once", "session"), "core", rule)
