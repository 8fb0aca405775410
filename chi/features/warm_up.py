"""While a person types, a local server reads what the next request will start with."""

from __future__ import annotations

import asyncio
from dataclasses import replace

from chi.core.errors import ChiError
from chi.core.events import CommandFinished, Event, GenerationFinished, TurnStarted
from chi.engine.agent import Agent
from chi.engine.hooks import BeforeRequest, PersonArrived, on
from chi.engine.request import request_so_far


class WarmUp:
    def __init__(self, agent: Agent) -> None:
        self._agent, self._runtime = agent, agent.runtime
        self._task: asyncio.Task[None] | None = None
        # The `_state` that the server last read for this session.
        self._read: object = None
        agent.runtime.bus.subscribe(self._hear)

    @on(PersonArrived)
    async def arrive(self, _: PersonArrived) -> None:
        self._read = None
        self._start()

    @on(BeforeRequest)
    async def note(self, _: BeforeRequest) -> None:
        self._read = self._state()

    def _hear(self, event: Event) -> None:
        if isinstance(event, TurnStarted) and self._task:
            self._task.cancel()
        elif isinstance(event, CommandFinished):
            self._start()
        elif isinstance(event, GenerationFinished) and event.step is None:
            self._read = None  # A side call may have taken the server's only slot.
            self._start()

    def _state(self) -> object:
        """A value that changes after a model switch, a compaction, an undo or a new prompt."""
        agent, session = self._agent, self._runtime.session
        return session.record.model_name, session.rewrites, agent.prompt.latest, agent.tools.version

    def _start(self) -> None:
        runtime = self._runtime
        if runtime.turns.id or not runtime.bus.attended or self._read == self._state():
            return
        if runtime.config.text("cache.warmup") != "off":
            if self._task:
                self._task.cancel()
            self._task = runtime.jobs.background(self._warm_up())

    async def _warm_up(self) -> None:
        runtime = self._runtime
        try:
            model = runtime.models.get()
            if model.ref.host.remote:
                return
            # Be sure that the server runs the model: a gateway on this machine may lead to a paid
            # host.
            info, trusted = await model.info(), runtime.config.text("cache.warmup") == "on"
            if info.runs_here or (trusted and not info.relayed):
                request = await request_so_far(self._agent, ".")
                self._read = self._state()
                if request:
                    await model.complete(replace(request, max_tokens=1, warms_up=True), _ignore)
        except ChiError as error:
            runtime.bus.log("debug", f"no warm-up: {error}")


def _ignore(event: Event) -> None:
    pass
