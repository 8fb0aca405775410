"""Putting the model's commands in the session's sandbox, and saying when it got in their way."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from chi.workspace.sandbox.choice import session_sandbox
from chi.workspace.sandbox.escape import without_escape

if TYPE_CHECKING:
    from chi.runtime import Runtime
    from chi.workspace.sandbox.confined import Sandbox

NOTE_CHARS = 300


def sandbox_for(runtime: Runtime, command: str) -> Sandbox | None:
    """A command that asks to leave gets this far only if the user has let it."""
    if without_escape(command) is not None:
        return None
    return session_sandbox(runtime.config, runtime.session.sidecar, runtime.cwd)


def task_notes(
    runtime: Runtime, task: Mapping[str, Any], output: str, *, failed: bool
) -> list[str]:
    sandbox = sandbox_for(runtime, str(task.get("command"))) if task.get("confined") else None
    return sandbox.notes(output, failed=failed) if sandbox else []
