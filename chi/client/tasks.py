"""A session's background tasks, for whoever leaves it."""

from __future__ import annotations

from chi.core.text import printable
from chi.sessions.sidecar import Sidecar
from chi.workspace.tasks.store import own_tasks


def tasks_that_go_on(session_id: str) -> list[str]:
    """Lines for a person; none if no task of the session runs."""
    running = [task for task in own_tasks(Sidecar(session_id)) if task.running]
    lines = [printable("  " + "  ".join([task.command, *task.addresses()])) for task in running]
    return ["These tasks go on; /tasks stop all ends them:", *lines] if lines else []
