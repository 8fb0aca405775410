"""The part of `ctx` that gives settings, folders, memories and the log."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chi.config.load import Scalar, setting_value
from chi.core import paths
from chi.core.files import make_dir
from chi.core.messages import Message
from chi.plugin._calling import waits
from chi.plugin._context.person import PersonPart
from chi.plugin._values import MemoryInfo

if TYPE_CHECKING:
    from chi.memory.library import MemoryLibrary


class FilesPart(PersonPart):
    @property
    def settings(self) -> Mapping[str, Any]:
        """`bundles.<name>` of config.yml, as it is now."""
        if self._settings is not None:
            return self._settings
        settings = self._backend.config.section("bundles").get(self.name)
        return settings if isinstance(settings, dict) else {}

    def setting(
        self, key: str, default: Scalar, *, least: float = 0, choices: Sequence[str] = ()
    ) -> Scalar:
        """One of `settings`, in the type of `default`. A bad value warns, and gives `default`."""
        if (given := self.settings.get(key)) is None:
            return default
        try:
            return setting_value(given, default, least=least, choices=choices)
        except ValueError as error:
            self.notify(f"bundles.{self.name}.{key} {error}; using {default}", "warning")
            return default

    def save_settings(self, values: Mapping[str, Any]) -> None:
        """Write keys under `bundles.<name>`, keeping the rest of the file. None removes a key."""
        from chi.config.edit import set_values

        set_values({("bundles", self.name, key): value for key, value in values.items()})

    @property
    def data_dir(self) -> Path:
        return make_dir(paths.state_dir() / "plugins" / self.name)

    @property
    def session_dir(self) -> Path:
        """A folder for data that is deleted with the session."""
        return make_dir(self.data_dir / "sessions" / self._session("session_dir").session.id)

    @waits
    async def new_session(self, messages: Sequence[Message]) -> tuple[str, Path]:
        """Create a session with this folder, model and bundle. Returns its id and `session_dir`."""
        from chi.client.creation import SessionOptions, create_session

        options = SessionOptions(self.cwd, self._backend.model_ref, bundles=[self.name])
        made = await asyncio.to_thread(create_session, options, messages=messages)
        return made.id, make_dir(self.data_dir / "sessions" / made.id)

    @property
    def cache_dir(self) -> Path:
        return make_dir(paths.cache_dir() / "plugins" / self.name)

    @property
    def memory_dirs(self) -> dict[str, Path]:
        """The folders of the `project` and `system` scopes, in the order they are searched."""
        from chi.memory.scopes import Scope

        return {scope.name: scope.folder for scope in (Scope.project(self.cwd), Scope.system())}

    @property
    def memories(self) -> list[MemoryInfo]:
        """The project's memories, then the system's."""
        library = self._library()
        return [
            MemoryInfo(one.name, one.scope, library.entry(one).description, one.path)
            for one in library.memories
        ]

    @property
    def skill_files(self) -> dict[str, tuple[str, Path]]:
        """The scope and the SKILL.md of each Agent Skills folder, by name."""
        skills = (memory for memory in reversed(self._library().memories) if memory.skill)
        return {skill.name: (skill.scope, skill.path) for skill in skills}

    def _library(self) -> MemoryLibrary:
        from chi.memory.library import MemoryLibrary

        folders = self._runtime.session.sidecar.folders if self._runtime else None
        return MemoryLibrary(self.cwd, folders=folders)

    def environment(self) -> dict[str, str]:
        """The variables to give a child process: chi's own, without the hosts' keys."""
        from chi.config.secrets import scrubbed_environment

        return scrubbed_environment(self._backend.config)

    def mask(self, text: str) -> str:
        """Mask each secret in `text`. Call this before you store or cut a text."""
        return self._backend.mask(text)

    def log(self, text: str, level: str = "info") -> None:
        self._backend.log(level, f"{self.name}: {text}")

    def _log_failure(self, error: BaseException) -> None:
        """Log the traceback for the plugin's author."""
        self._backend.log("error", f"plugin {self.name} raised", error)
