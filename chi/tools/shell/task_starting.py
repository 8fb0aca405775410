"""Starting a background task, and serving its proxy for as long as the worker runs."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from contextlib import closing, suppress
from copy import deepcopy
from pathlib import Path
from typing import Any

from chi.core.events import Notice
from chi.core.files import make_dir
from chi.core.threads import in_thread
from chi.runtime import Runtime
from chi.tools.shell.execute import shell_command
from chi.tools.shell.sandboxing import SandboxBroker
from chi.workspace.tasks.runner import TaskSpec
from chi.workspace.tasks.store import Task, TaskStore, own_tasks

_FIRST_LOOK_SECONDS, _LOOK_SECONDS = 0.25, 10
# So many of a task's last lines are searched for signs of a refusal.
_NOTED_LINES = 100


def start_task(runtime: Runtime, line: str, cwd: str, variables: Mapping[str, str]) -> Task:
    mask, broker = runtime.session.mask, SandboxBroker(runtime, line, tool="task_create")
    try:
        command = broker.confined(shell_command(runtime, line, cwd, variables))
        facts: dict[str, Any] = {"command": mask(line), "cwd": str(command.cwd)}
        job = TaskSpec(command.launch(), command.cwd, Path(), deepcopy(mask.known))
        keeps: list[int] = []
        if sandbox := broker.sandbox:
            shared, namespaces = sandbox.shared, sandbox.shared.namespaces
            is_apart = not (sandbox.bounds.network or shared.level == "seatbelt")
            job = job._replace(temp=shared.temp, absent=tuple(sandbox.bounds.absent))
            job = job._replace(supervisor=sandbox.supervisor, copies=runtime.sandbox.task_copies)
            facts |= {"confined": True, "shared": shared.facts(), "proxy": broker.proxy_port}
            facts |= {"forwards": is_apart, "reachable": bool(namespaces) or not is_apart}
            keeps = [shared.store.descriptor, *(namespaces.descriptors if namespaces else ())]
            if namespaces and is_apart:
                job = job._replace(namespaces=namespaces.descriptors)
        task = TaskStore(runtime.cwd).start(lambda at: job._replace(folder=at), facts, keeps)
        (make_dir(runtime.session.sidecar.tasks) / task.id).symlink_to(task.folder)
    except BaseException:
        broker.close()
        raise
    runtime.jobs.background(_follow(runtime, task, broker, shown=set()))
    return task


async def reconnect_tasks(runtime: Runtime) -> None:
    """Give the tasks that an earlier worker started their way to the network back."""
    for task in own_tasks(runtime.session.sidecar):
        if task.running and task.facts.get("shared"):
            broker = SandboxBroker(runtime, task.facts["command"], tool="task_create")
            if broker.sandbox:
                with suppress(OSError):
                    broker.open_proxy(task.facts["proxy"])
            shown = set(await in_thread(task.addresses))
            runtime.jobs.background(_follow(runtime, task, broker, shown))


async def _follow(runtime: Runtime, task: Task, broker: SandboxBroker, shown: set[str]) -> None:
    def notes() -> list[str]:
        return broker.notes(task.tail(_NOTED_LINES), Path(task.facts["cwd"]), task.refused())

    runtime.sandbox.task_notes[task.id] = notes
    pause, refused = _FIRST_LOOK_SECONDS, list[str]()
    with closing(broker):
        while task.running:
            await asyncio.sleep(pause)
            pause = min(pause * 1.2, _LOOK_SECONDS)
            if new := [at for at in await in_thread(task.addresses) if at not in shown]:
                shown.update(new)
                runtime.bus.emit(Notice(f"`{task.command}` listens on {', '.join(new)}"))
            if refused != (refused := task.refused()):
                notes()  # The user is told now, though the model may never ask.
