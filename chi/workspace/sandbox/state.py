"""What a worker keeps for its sandbox from one command to the next. It loads on first use."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from chi.workspace.sandbox.local_ports import LocalPorts
    from chi.workspace.sandbox.shared import SharedPlaces


class SandboxState:
    def __init__(self) -> None:
        # The files that the user's rules deny. The guard, which has the rules, sets it.
        self.denied_files: Callable[[], Iterable[Path]] = tuple
        self.shared: SharedPlaces | None = None
        self.local_ports: LocalPorts | None = None
        # By task id: what words the sandbox's notes on that task, given its output and its folder.
        self.task_notes: dict[str, Callable[[str, Path], list[str]]] = {}
        # Held while a question about a host is open, as its answer may settle the next.
        self.asking = asyncio.Lock()

    def close(self) -> None:
        if self.local_ports:
            self.local_ports.close()
        if self.shared:
            self.shared.close()
        self.shared = self.local_ports = None
