"""Where a plugin runs: in a session's worker, under a `chi` subcommand, or in a test."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from chi.config.hosts import ModelRef
    from chi.config.load import Config
    from chi.core.events import Event
    from chi.core.questions import Answer, Question
    from chi.models.types import Model


class Place(Protocol):
    """The part of the worker's `Host` that needs no session."""

    @property
    def cwd(self) -> Path: ...

    @property
    def config(self) -> Config: ...

    @property
    def model_ref(self) -> ModelRef: ...

    def model(self, name: str | None = None) -> Model: ...

    def emit(self, event: Event) -> None: ...

    def log(self, level: str, text: str, error: BaseException | None = None) -> None: ...

    async def ask(self, question: Question) -> Answer | None: ...
