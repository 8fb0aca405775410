"""The config and the models of a session, both of which follow edits."""

from __future__ import annotations

from collections.abc import Callable

from chi.config.hosts import ModelRef, resolve_model, resolve_stored
from chi.config.load import Config, load_config
from chi.core.errors import ConfigError, SessionError
from chi.models.calls.pool import ModelPool
from chi.models.types import Model
from chi.sessions.record import Record


class LiveConfig:
    def __init__(self) -> None:
        self._config = load_config()

    def __call__(self) -> Config:
        return self._config

    def reload(self, warn: Callable[[str], None]) -> None:
        try:
            self._config = load_config()
        except ConfigError as error:
            warn(f"{error}; going on with the settings from before")
        for warning in self._config.warnings:
            warn(warning)


class SessionModels:
    def __init__(self, record: Record, config: Callable[[], Config]) -> None:
        self._record, self._config = record, config
        self._resolved: tuple[object, ModelRef] | None = None
        self._stand_in: ModelRef | None = None
        self.pool = ModelPool(config)

    def stand_in(self, name: str | None) -> None:
        self._stand_in = resolve_model(self._config(), name) if name else None

    @property
    def ref(self) -> ModelRef:
        if self._stand_in:
            return self._stand_in
        record = self._record
        key = (self._config(), *record.stored_model)
        if self._resolved is None or self._resolved[0] != key:
            try:
                self._resolved = key, resolve_stored(*key)
            except ConfigError as error:
                raise SessionError(
                    f"session {record.id[:8]} runs on {record.model_name}, but {error}. "
                    f"To go on with another model: chi --resume {record.id[:8]} --model MODEL"
                ) from error
        return self._resolved[1]

    def get(self, name: str | None = None) -> Model:
        return self.pool.get(resolve_model(self._config(), name) if name else self.ref)
