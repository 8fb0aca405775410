"""The questions about calls that /undo could not take back."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path

from chi.core.paths import abbreviate
from chi.guardrails.prefixes import prefixes
from chi.guardrails.verdicts import ASK, Vote
from chi.runtime import Runtime
from chi.workspace.checkpoints.coverage import why_too_wide, work_tree_of
from chi.workspace.sandbox.choice import is_contained, sandbox_mode, session_sandbox
from chi.workspace.sandbox.escape import without_escape

_LISTED = 3


def is_confined_read_only(runtime: Runtime, command: str) -> bool:
    """The sandbox keeps this command from changing the project at all."""
    sidecar = runtime.session.sidecar
    is_confined = sidecar.read_only and without_escape(command) is None
    return is_confined and is_contained(runtime.config, sidecar, runtime.cwd)


def before_command(runtime: Runtime, command: str) -> Iterator[Vote]:
    """Votes on a command that may change things. A protection that is off asks nothing."""
    config, sidecar = runtime.config, runtime.session.sidecar
    if is_confined_read_only(runtime, command):
        return
    if sandbox_mode(config, sidecar) != "off" and not is_contained(config, sidecar, runtime.cwd):
        reason = "no sandbox confines it (see /sandbox), so it may change what /undo can't"
        yield _vote("no-sandbox", reason, command)
    tree = work_tree_of(runtime.cwd)
    if config.flag("checkpoints.enabled") and (why := why_too_wide(tree)):
        yield no_checkpoint(tree, why, command)


def before_task(runtime: Runtime, command: str) -> Iterator[Vote]:
    """A task goes on after the last checkpoint, so its supervisor has to keep what it replaces."""
    config, sidecar = runtime.config, runtime.session.sidecar
    if sidecar.read_only or without_escape(command) or not config.flag("checkpoints.enabled"):
        return
    sandbox = session_sandbox(config, sidecar, runtime.cwd)
    if sandbox and sandbox.mechanism.supervisor(sandbox.bounds) is None:
        reason = "a task can replace files after its turn, and here chi can't keep copies of them"
        yield _vote("unwatched-task", reason, command)


def no_checkpoint(tree: Path, why: str, command: str) -> Vote:
    reason = f"/undo can't take it back: no checkpoint can be taken of {abbreviate(tree)}: {why}"
    return _vote("no-checkpoint", reason, command)


def destroys_uncovered(tree: Path, uncovered: Mapping[Path, str]) -> Vote:
    names = [
        f"{path.relative_to(tree) if path.is_relative_to(tree) else abbreviate(path)} ({why})"
        for path, why in sorted(uncovered.items())
    ]
    more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
    reason = f"/undo could not bring back {', '.join(names[:_LISTED])}{more}"
    return Vote(ASK, reason, "", ("once", "session"), "core", "not-undoable")


def _vote(rule: str, reason: str, command: str) -> Vote:
    wider = "prefix" if prefixes(command) else "session"
    return Vote(ASK, reason, "", ("once", wider, "rule"), "core", rule)
