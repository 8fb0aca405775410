"""A session's sandbox: its bounds, and the best mechanism that this machine has for them."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from subprocess import Popen
from typing import Protocol

from chi.config.load import Config
from chi.core.errors import ToolError
from chi.sessions.sidecar import Sidecar
from chi.workspace.process import Command, Spawn
from chi.workspace.sandbox.bounds import WRITE, Bounds, bounds_of, make_temp_folder
from chi.workspace.sandbox.denials import denial

# The variable that moves each cache, and where that cache is otherwise.
_CACHES = {
    "XDG_CACHE_HOME": ".cache",
    "UV_CACHE_DIR": ".cache/uv",
    "PIP_CACHE_DIR": ".cache/pip",
    "GOCACHE": ".cache/go-build",
    "CCACHE_DIR": ".cache/ccache",
    "YARN_CACHE_FOLDER": ".cache/yarn",
    "npm_config_cache": ".npm",
}
# Downloads that are only read, and would be lost from sight when XDG_CACHE_HOME moves.
_DOWNLOADS = {"HF_HOME": "huggingface", "PLAYWRIGHT_BROWSERS_PATH": "ms-playwright"}


class UnavailableError(ToolError):
    """No mechanism works here."""


class Level(Protocol):
    NAME: str

    def obstacle(self, bounds: Bounds) -> str | None: ...

    def lacks(self, bounds: Bounds) -> list[str]: ...

    def start(self, bounds: Bounds, command: Command, spawn: Spawn) -> Popen[bytes]: ...


class Sandbox:
    """As things stand at one moment, so make a new one for each command."""

    def __init__(self, config: Config, sidecar: Sidecar, cwd: Path) -> None:
        self.bounds = bounds_of(config, sidecar, cwd)
        self.read_only = sidecar.read_only
        self._level = _best_level(config.text("sandbox.level"), self.bounds)

    @property
    def level(self) -> str:
        return self._level.NAME

    @property
    def lacks(self) -> list[str]:
        return self._level.lacks(self.bounds)

    def start(self, command: Command, spawn: Spawn) -> Popen[bytes]:
        make_temp_folder(self.bounds.temp)
        env = {**command.env, **self._variables(command.env)}
        return self._level.start(self.bounds, command._replace(env=env), spawn)

    def notes(self, output: str, *, failed: bool) -> list[str]:
        removed = [
            f"[sandbox: {path} is git's, and was removed]" for path in self._remove_planted()
        ]
        why = denial(self.bounds, output, failed=failed, read_only=self.read_only)
        return [*removed, why] if why else removed

    def _remove_planted(self) -> list[Path]:
        """Take away the hooks and config of git's that have appeared since this was made."""
        # Through a folder that has become a link, they would be another repository's.
        direct = (at for at in self.bounds.absent if os.path.realpath(at.parent) == str(at.parent))
        planted = list(filter(os.path.lexists, direct))
        for path in planted:
            shutil.rmtree(path, ignore_errors=True)
            with suppress(OSError):
                path.unlink()
        return planted

    def _variables(self, env: Mapping[str, str]) -> dict[str, str]:
        """A cache that can't be written moves to the temp folder, where it can poison nothing."""
        temp, home = self.bounds.temp, Path.home()
        variables = {"TMPDIR": str(temp), "TMPPREFIX": str(temp / "zsh")}
        for name, usual in _CACHES.items():
            place = env.get(name) or str(home / usual)
            is_writable = self.bounds.access(os.path.realpath(place)) == WRITE
            variables[name] = place if is_writable else str(temp / usual)
        for name, folder in _DOWNLOADS.items():
            found = Path(env.get("XDG_CACHE_HOME") or home / ".cache", folder)
            if name not in env and found.is_dir():
                variables[name] = str(found)
        return variables


def _best_level(wanted: str, bounds: Bounds) -> Level:
    obstacles = []
    for level in _levels():
        if wanted in ("auto", level.NAME):
            if (obstacle := level.obstacle(bounds)) is None:
                return level
            obstacles.append(obstacle)
    fix = "Install bubblewrap (`apt install bubblewrap`) and allow user namespaces"
    if wanted != "auto":
        fix = "Set sandbox.level to auto"
    elif sys.platform == "darwin":
        fix = "Start chi outside any other sandbox"
    raise UnavailableError(
        f"no sandbox is available: {'; '.join(obstacles) or f'this system has no {wanted}'}. "
        f"{fix}, or go without it: --no-sandbox or /sandbox off"
    )


def _levels() -> Iterator[Level]:
    """The best first. Each is loaded only if those before it won't do."""
    if sys.platform == "darwin":
        from chi.workspace.sandbox import seatbelt

        yield seatbelt
    else:
        from chi.workspace.sandbox import bubblewrap

        yield bubblewrap
        from chi.workspace.sandbox import landlock

        yield landlock
