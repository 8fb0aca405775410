"""The votes on calls that would cross the sandbox's line."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from chi.core.paths import abbreviate
from chi.guardrails.action import SHELL_TOOLS, Action
from chi.guardrails.verdicts import ASK, Vote
from chi.workspace.sandbox.bounds import HIDE, WRITE, Bounds
from chi.workspace.sandbox.escape import without_escape


def is_confined(action: Action) -> bool:
    """A plugin's tool may name a command too, but starts it by itself."""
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


def _is_writable(path: Path, bounds: Bounds) -> bool:
    return bounds.access(path) == WRITE and not any(map(path.is_relative_to, bounds.absent))


def _vote(rule: str, reason: str) -> Vote:
    return Vote(ASK, reason, "", ("once", "session"), "core", rule)
