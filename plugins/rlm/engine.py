"""What all the runs of one session or command share."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Coroutine, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from typing import Any, TypeVar

from chi.plugin import ChiError, Context

from .context.library import SourceLibrary
from .gates import Gates
from .memory import RunMemory
from .models import ModelChooser
from .nodes import Node
from .sandbox import confinement
from .sandbox.fork_server import ForkServer
from .settings import Settings, parse
from .track_record import TrackRecord
from .workspace import Workspace

Result = TypeVar("Result")
_UNCONFINED = (
    "This machine can't confine the model's code: that takes Linux with Landlock (6.2 or later)"
    " or bubblewrap."
)


class RlmEngine:
    def __init__(
        self, ctx: Context, *, sandboxed: bool = True, verbose: bool = False, **overrides: Any
    ) -> None:
        """`overrides` are settings that outrank config.yml."""
        self.ctx = ctx
        self.workspace = Workspace(ctx.cache_dir)
        self.gates = Gates(lambda: self.settings)
        self.models = ModelChooser(ctx, lambda: self.settings)
        self.memory = RunMemory(ctx, lambda: self.settings)
        self.track_record = TrackRecord(ctx.cache_dir)
        self._overrides = overrides
        self._verbose = verbose
        self._stored: Mapping[str, Any] | None = None
        self._settings = Settings()
        self._level = None if sandboxed else confinement.NONE
        self._may_run_unconfined = not sandboxed
        self._fork_server: ForkServer | None = None
        self._starting = asyncio.Lock()
        self._background: set[asyncio.Task[Any]] = set()

    @property
    def settings(self) -> Settings:
        """The current settings, parsed again whenever config.yml changes."""
        if (stored := self.ctx.settings) != self._stored:
            self._stored = deepcopy(stored)
            settings, problems = parse(stored)
            self._settings = replace(settings, **self._overrides)
            if sys.platform == "darwin" and "memory_mb" in stored:
                problems.append("macOS can't limit a process's memory, so memory_mb has no effect")
            for problem in problems:
                self.ctx.notify(problem, "warning")
        return self._settings

    def trace(self, title: str, text: str) -> None:
        if self._verbose:
            self.ctx.card(f"── {title}", text)

    async def is_guided(self) -> bool:
        """Whether a run begins in guided mode."""
        mode = self.settings.mode
        if mode == "auto":
            # If the model can't be reached, the first call to it will say so.
            with suppress(ChiError):
                model = await self.models.choose("root")
                can_code = self.track_record.can_code(model.name)
                return model.lean or can_code is False
        return mode == "guided"

    def new_library(self) -> SourceLibrary:
        return SourceLibrary(self.workspace, self.ctx.cwd, self.ctx.mask, self.memory.files())

    async def level(self) -> str:
        """Return the confinement level, which is chosen only once."""
        if self._level is None:
            self._level = await asyncio.to_thread(confinement.best_level, self.settings.sandbox)
        return self._level

    async def fork_server(self) -> ForkServer:
        """Return a live fork server. Every sandbox starts here, so consent is asked here too."""
        async with self._starting:
            level = await self.level()
            if level == confinement.NONE and not self._may_run_unconfined:
                await self._get_consent()
            if self._fork_server and not self._fork_server.alive:
                await self._fork_server.close()
                self._fork_server = None
            self._fork_server = self._fork_server or await ForkServer.start(level, self.workspace)
            return self._fork_server

    def background(self, work: Coroutine[Any, Any, Result]) -> asyncio.Task[Result]:
        """Start a task that `stop` and `aclose` can cancel."""
        task = asyncio.create_task(work)
        self._background.add(task)
        task.add_done_callback(self._background.discard)
        return task

    async def distil(self) -> None:
        """Turn recent runs into notes, if that is due."""
        model = await self.models.choose("llm")

        async def ask(prompt: str) -> str:
            async with self.gates.slot(model.host):
                with Node(self.ctx, "llm", "distilling notes") as node:
                    return await self.models.ask(model, node, [{"role": "user", "content": prompt}])

        await self.memory.distil(ask, model.prompt_chars)

    async def stop(self) -> bool:
        """Cancel the background tasks, and return whether there were any."""
        if not (tasks := list(self._background)):
            return False
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        return True

    async def aclose(self) -> None:
        try:
            await self.stop()
            if self._fork_server:
                await self._fork_server.close()
        finally:
            self.workspace.close()

    async def _get_consent(self) -> None:
        question = f"{_UNCONFINED} Run it anyway, with access to your files and the network?"
        if not await self.ctx.approve(question):
            raise ChiError(
                f"{_UNCONFINED} No code was run. To run it unconfined, approve when asked;"
                " a script must use `chi rlm --no-sandbox`."
            )
        self._may_run_unconfined = True
