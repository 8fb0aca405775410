"""A REPL that keeps its context across sandbox processes, and starts one when needed."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from .context.packs import ContextVersion, PackUpdate, writing
from .engine import RlmEngine
from .sandbox.cell import Cell
from .sandbox.process import Frame, ReplProcess


class Repl:
    def __init__(
        self,
        engine: RlmEngine,
        snapshot: ContextVersion,
        serve: Callable[[Frame], Awaitable[Any]],
        may_add: bool,
    ) -> None:
        # The context as the host loaded it, which a new sandbox starts from.
        self.loaded = snapshot
        # The context including the changes that the model made to it.
        self.live = snapshot
        self._engine = engine
        self._serve = serve
        self._may_add = may_add
        self._sandbox: ReplProcess | None = None

    def load(self, change: PackUpdate) -> None:
        if change.changed or change.removed:
            loaded = self.loaded.after(change)
            self.live = loaded if self.live is self.loaded else self.live.after(change)
            self.loaded = loaded
            if self._sandbox:
                self._sandbox.load(change)

    async def run(self, code: str) -> Cell:
        """Run a cell. Only one caller may do so at a time."""
        leaves = await self._engine.models.choose("llm")
        # This is a death between cells. One during a cell was reported with that cell.
        lost = self._sandbox.death if self._sandbox else None
        sandbox = await self.start()
        cell = await sandbox.run(code, self._engine.settings, leaves.prompt_chars)
        if sandbox.death:
            await self.close()
        if lost:
            news = f"The REPL had died ({lost}), so earlier variables are lost."
            return cell._replace(stderr=f"{news}\n{cell.stderr}")
        return cell

    async def start(self) -> ReplProcess:
        if self._sandbox and not self._sandbox.death:
            return self._sandbox
        await self.close()
        self.live = self.loaded
        sandbox = ReplProcess(await self._engine.fork_server(), self._receive)
        try:
            await sandbox.start(self.loaded, self._engine.settings, self._may_add)
        except BaseException:
            await sandbox.close()
            raise
        self._sandbox = sandbox
        return sandbox

    @property
    def busy(self) -> bool:
        """Whether any sub-call is in flight."""
        return self._sandbox is not None and self._sandbox.busy

    async def settle(self, seconds: float | None = None) -> None:
        if self._sandbox:
            await self._sandbox.settle(seconds)

    async def stop(self) -> None:
        if self._sandbox:
            await self._sandbox.stop()

    async def close(self) -> None:
        sandbox, self._sandbox = self._sandbox, None
        if sandbox:
            await sandbox.close()

    async def _receive(self, frame: Frame) -> Any:
        if frame["type"] != "edit":
            return await self._serve(frame)

        def write() -> PackUpdate:
            with writing(self._engine.workspace.packs) as writer:
                changed = {path: writer.add([text]) for path, text in frame["changed"].items()}
            return PackUpdate(changed, [str(path) for path in frame["removed"]])

        change = await asyncio.to_thread(write)
        self.live = self.live.after(change)
        return None
