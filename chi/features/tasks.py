"""/tasks."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from chi.core.errors import UsageError
from chi.core.threads import in_thread
from chi.engine.agent import Agent
from chi.engine.commands import command

if TYPE_CHECKING:
    from chi.workspace.tasks.store import Task

_MAX_FINISHED = 5


class TaskCommands:
    def __init__(self, agent: Agent) -> None:
        self._runtime = runtime = agent.runtime
        if runtime.session.sidecar.tasks.exists():
            from chi.tools.shell.task_starting import reconnect_tasks

            runtime.jobs.background(reconnect_tasks(runtime))

    @command("/tasks [stop ID|all]", "list background tasks, or stop them", anytime=True)
    async def tasks(self, arguments: str) -> str:
        from chi.workspace.tasks.store import TaskStore

        tasks = TaskStore(self._runtime.cwd).all()
        running = [task for task in tasks if task.running]
        match arguments.split():
            case []:
                finished = [task for task in tasks if task not in running][:_MAX_FINISHED]
                lines = await in_thread(lambda: [task.summary for task in (*running, *finished)])
                return "\n".join(lines) or "no background tasks"
            case ["stop", *named] if len(named) <= 1:
                chosen = _chosen(running, "".join(named))
                for task in chosen:
                    await in_thread(partial(task.stop, "stopped by the user"))
                return "\n".join(f"stopped {task.id}  {task.command}" for task in chosen)
        raise UsageError("usage: /tasks [stop ID|all]")


def _chosen(running: list[Task], name: str) -> list[Task]:
    """Choose tasks by any part of an id. No id is needed if only one task is running."""
    found = [task for task in running if name == "all" or name in task.id]
    if not found:
        raise UsageError(f"no running task matches {name}" if running else "no task is running")
    if len(found) > 1 and name != "all":
        raise UsageError(f"{len(found)} tasks match; give an id from /tasks, or all")
    return found
