"""What a worker keeps for its sandbox from one command to the next. It loads on first use."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from chi.workspace.checkpoints.authorship import CommandWrites
    from chi.workspace.checkpoints.late_copies import LateCopies
    from chi.workspace.sandbox.local_ports import LocalPorts
    from chi.workspace.sandbox.shared import SharedResources


class SandboxState:
    def __init__(self) -> None:
        # The files that the user's rules deny. The guard, which has the rules, sets it.
        self.denied_files: Callable[[], Iterable[Path]] = tuple
        self.shared: SharedResources | None = None
        self.local_ports: LocalPorts | None = None
        # By task id: a function that gives the sandbox's notes on that task.
        self.task_notes: dict[str, Callable[[], list[str]]] = {}
        # Undo sets these for the running call: where its commands' writes are noted, and where a
        # task that it starts keeps the files that it replaces.
        self.writes: CommandWrites | None = None
        self.task_copies: LateCopies | None = None
        # Held while a question about a host is open, as its answer may settle the next.
        self.asking = asyncio.Lock()

    def close(self) -> None:
        if self.local_ports:
            self.local_ports.close()
        if self.shared:
            self.shared.close()
        self.shared = self.local_ports = None
