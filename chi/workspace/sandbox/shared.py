"""What a session's confined commands have in common: a temp folder, caches and a network."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from chi.core.errors import StorageError
from chi.core.files import is_locked, make_dir, read_json_object
from chi.sessions.sidecar import Sidecar, names_in
from chi.workspace.process import CommandSpec, Launch
from chi.workspace.sandbox import held_folders
from chi.workspace.sandbox.bounds import HIDE, WRITE, Bounds
from chi.workspace.sandbox.caches import CacheStore, npm_settings
from chi.workspace.sandbox.confined import Sandbox
from chi.workspace.sandbox.namespaces import Namespaces

# After a pause this long, the user may have installed something outside.
_STALE_SECONDS = 5


class SharedResources:
    """Made for a worker's first confined command. A task keeps them when that worker has left."""

    def __init__(self, sandbox: Sandbox, sidecar: Sidecar, cwd: Path) -> None:
        self.level = sandbox.level
        self.temp = _made_temp(sidecar)
        self._sidecar = sidecar
        self._temp_hold = held_folders.hold(self.temp)
        self._used_at = time.monotonic()
        # The variables that move caches, after the places that they were worked out for.
        self._variables: tuple[dict[str, str], dict[str, str]] = {}, {}
        self.namespaces: Namespaces | None
        if inherited := _from_a_running_task(sandbox, sidecar):
            self.store, self.namespaces = inherited
        else:
            self.store = CacheStore.claim(cwd)
            # Only bubblewrap gives a command mounts of its own to put them in.
            overlays = self.store.overlays(sandbox.bounds) if self.level == "bubblewrap" else {}
            self.namespaces = sandbox.make_namespaces(overlays)

    def confinement(self, sandbox: Sandbox, hidden: Iterable[Path] = ()) -> CommandSandbox:
        _made_temp(self._sidecar)  # Something may have cleaned /tmp.
        overlaid = self.namespaces.overlaid if self.namespaces else []
        if self.namespaces and time.monotonic() - self._used_at > _STALE_SECONDS:
            self.namespaces.refresh_overlays()
        self._used_at = time.monotonic()
        places = dict.fromkeys([*overlaid, str(self.store.moved)], WRITE) | sandbox.bounds.places
        places |= dict.fromkeys(map(os.path.realpath, hidden), HIDE)
        return CommandSandbox(sandbox, sandbox.bounds._replace(places=places), self)

    def cache_variables(self, bounds: Bounds) -> dict[str, str]:
        if self._variables[0] != bounds.places:
            self._variables = bounds.places, self.store.variables(bounds)
        return self._variables[1]

    def facts(self) -> Mapping[str, Any]:
        """For a task's record. Its runner has these descriptors under the same numbers."""
        if self.namespaces is None:
            return {}
        own = {"descriptors": self.namespaces.descriptors, "overlaid": self.namespaces.overlaid}
        return own | {"level": self.level, "store": str(self.store.folder)}

    def close(self) -> None:
        if self.namespaces:
            self.namespaces.close()
        os.close(self.store.descriptor)
        os.close(self._temp_hold)
        held_folders.remove_if_unused(self.temp)


class CommandSandbox:
    """The confinement of one command."""

    def __init__(self, sandbox: Sandbox, bounds: Bounds, shared: SharedResources) -> None:
        self.sandbox, self.bounds, self.shared = sandbox, bounds, shared
        # Run inside, before the command's own words; and the descriptors that they need.
        self.first_words: list[str] = []
        self.descriptors: list[int] = []
        self.supervisor = sandbox.mechanism.supervisor(bounds)

    def launch(self, command: CommandSpec) -> Launch:
        temp, bounds = self.bounds.temp, self.bounds
        env = {**command.env, "TMPDIR": str(temp), "TMPPREFIX": str(temp / "zsh")}
        env |= {**self.shared.cache_variables(bounds), **npm_settings(bounds)}
        command = command._replace(words=[*self.first_words, *command.words], env=env)
        launch = self.sandbox.mechanism.launch(bounds, command, self.shared.namespaces)
        descriptors = [*launch.descriptors, *self.descriptors]
        return launch._replace(descriptors=descriptors, watcher=self.supervisor)


def _made_temp(sidecar: Sidecar) -> Path:
    temp = sidecar.temp
    if make_dir(temp.parent).lstat().st_uid != os.getuid():
        raise StorageError(f"{temp.parent} belongs to another user; set TMPDIR to another folder")
    return make_dir(temp)


def _from_a_running_task(
    sandbox: Sandbox, sidecar: Sidecar
) -> tuple[CacheStore, Namespaces] | None:
    """The caches and namespaces of an earlier worker's task, so its server stays reachable."""
    nsenter = sandbox.bounds.program("nsenter")
    for task in (sidecar.tasks / name for name in names_in(sidecar.tasks)):
        facts = read_json_object(task / "task.json")
        shared = facts.get("shared") or {}
        if nsenter and shared.get("level") == sandbox.level and is_locked(task):
            with suppress(OSError):
                held = (f"/proc/{facts['pid']}/fd/{number}" for number in shared["descriptors"])
                descriptors = [os.open(path, os.O_RDONLY) for path in held]
                store = CacheStore(Path(shared["store"]), held_folders.hold(Path(shared["store"])))
                return store, Namespaces(nsenter, descriptors, shared["overlaid"])
    return None
