"""`PluginBackend`, which is a session's worker, a `chi` subcommand or a test."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from chi.config.hosts import ModelRef
    from chi.config.load import Config
    from chi.core.events import Event
    from chi.core.questions import Answer, Question
    from chi.engine.agent import Agent
    from chi.models.types import Model
    from chi.secrets.masking import Masker


class PluginBackend(Protocol):
    """The services that a plugin has even without a session."""

    @property
    def cwd(self) -> Path: ...

    @property
    def config(self) -> Config: ...

    @property
    def mask(self) -> Masker: ...

    @property
    def model_ref(self) -> ModelRef: ...

    def model(self, name: str | None = None) -> Model: ...

    def emit(self, event: Event) -> None: ...

    def log(self, level: str, text: str, error: BaseException | None = None) -> None: ...

    async def ask(self, question: Question) -> Answer | None: ...


class SessionBackend:
    def __init__(self, agent: Agent) -> None:
        self.agent, runtime = agent, agent.runtime
        self._runtime, self.cwd, self.model = runtime, runtime.cwd, runtime.models.get
        self.emit, self.log, self.ask = runtime.bus.emit, runtime.bus.log, runtime.bus.ask
        self.mask = runtime.session.mask

    @property
    def config(self) -> Config:
        return self._runtime.config

    @property
    def model_ref(self) -> ModelRef:
        return self._runtime.models.ref
