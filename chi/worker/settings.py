"""The config and the models of a session, both of which follow edits."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from chi.config.hosts import ModelRef, resolve_model, resolve_stored
from chi.config.load import Config, load_config
from chi.core import paths
from chi.core.errors import ConfigError, SessionError
from chi.models.calls.pool import ModelPool
from chi.models.types import Model
from chi.project.places import present_files
from chi.sessions.record import Record

if TYPE_CHECKING:
    from chi.project.setup import ProjectSetup

_SAVING_SECONDS = 2


def _is_being_saved() -> bool:
    """An editor empties config.yml before it writes it, and that must not drop every setting."""
    with suppress(OSError):
        stat = paths.config_file().stat()
        return stat.st_size == 0 and abs(time.time() - stat.st_mtime) < _SAVING_SECONDS
    return False


class LiveConfig:
    """The user's settings, with those of the project's trusted files."""

    def __init__(self, cwd: Path) -> None:
        self._cwd = cwd
        self._config = self._users = load_config()
        # This is None while the project has no settings file.
        self.project: ProjectSetup | None = None
        self._add_project(self._users)

    def __call__(self) -> Config:
        return self._config

    def reload(self, warn: Callable[[str], None]) -> None:
        try:
            users = self._users if _is_being_saved() else load_config()
        except ConfigError as error:
            users = self._users
            warn(f"{error}; going on with the settings from before")
        self._add_project(users)
        for warning in (*self._config.warnings, *(self.project.problems if self.project else ())):
            warn(warning)

    def _add_project(self, users: Config) -> None:
        """Lay the project's settings over the user's.

        The `Config` stays the same object unless something has changed, because caches are keyed on
        it.
        """
        before = self.project.in_force if self.project else []
        if self.project or present_files(self._cwd):
            from chi.project.setup import ProjectSetup

            self.project = ProjectSetup.read(self._cwd, users, before)
        digests = [file.digest for file in self.project.in_force] if self.project else []
        if users is not self._users or digests != [file.digest for file in before]:
            self._users = users
            self._config = self.project.applied_to(users) if self.project else users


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
