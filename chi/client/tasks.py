"""Lists the background tasks that keep running when the user leaves a session."""

from __future__ import annotations

from chi.core.text import printable
from chi.sessions.sidecar import Sidecar
from chi.workspace.tasks.store import own_tasks


def tasks_that_go_on(session_id: str) -> list[str]:
    """Return the lines to show, or an empty list if the session has no running task."""
    running = [task for task in own_tasks(Sidecar(session_id)) if task.running]
    lines = [printable("  " + "  ".join([task.command, *task.addresses()])) for task in running]
    return ["These tasks go on; /tasks stop all ends them:", *lines] if lines else []
