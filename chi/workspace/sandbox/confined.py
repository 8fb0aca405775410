"""A session's sandbox: its bounds, and the best mechanism that this machine has for them."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from chi.config.load import Config
from chi.core.errors import ToolError
from chi.sessions.sidecar import Sidecar
from chi.workspace.process import CommandSpec, Launch
from chi.workspace.sandbox.bounds import Bounds
from chi.workspace.sandbox.namespaces import Namespaces
from chi.workspace.sandbox.session_bounds import bounds_of

if TYPE_CHECKING:
    from chi.workspace.sandbox.supervisor import Supervisor


class UnavailableError(ToolError):
    """No mechanism works here."""


class Level(Protocol):
    NAME: str

    def obstacle(self, bounds: Bounds) -> str | None: ...

    def works_in(self, bounds: Bounds, shared: Namespaces) -> bool: ...

    def lacks(self, bounds: Bounds, *, shares_network: bool) -> list[str]: ...

    def launch(self, bounds: Bounds, command: CommandSpec, shared: Namespaces | None) -> Launch: ...

    def supervisor(self, bounds: Bounds) -> Supervisor | None: ...


# By level: whether it works in shared namespaces on this machine, once that has been tried.
_can_share: dict[str, bool] = {}


class Sandbox:
    """A session's sandbox at one moment. Make a new one for each command."""

    def __init__(
        self, config: Config, sidecar: Sidecar, cwd: Path, *, opens_git_config: bool = False
    ) -> None:
        self.bounds = bounds_of(config, sidecar, cwd, opens_git_config=opens_git_config)
        self.read_only = sidecar.read_only
        self.mechanism, obstacles = _best_level(config.text("sandbox.level"), self.bounds)
        # Why a better level doesn't work, if the user didn't choose this one.
        self.fell_back = "; ".join(obstacles)

    @property
    def level(self) -> str:
        return self.mechanism.NAME

    @property
    def lacks(self) -> list[str]:
        if self.level not in _can_share and (trial := self.make_namespaces({})):
            trial.close()
        return self.mechanism.lacks(self.bounds, shares_network=_can_share[self.level])

    def make_namespaces(self, overlays: dict[str, tuple[str, str]]) -> Namespaces | None:
        nsenter = self.bounds.program("nsenter") if _can_share.get(self.level, True) else None
        made = Namespaces.make(nsenter, overlays) if nsenter else None
        if self.level not in _can_share:
            _can_share[self.level] = bool(made and self.mechanism.works_in(self.bounds, made))
        if made and not _can_share[self.level]:
            made.close()
            return None
        return made


def _best_level(wanted: str, bounds: Bounds) -> tuple[Level, list[str]]:
    """The first level that works, and why each better one doesn't."""
    obstacles: list[str] = []
    for level in _levels():
        if wanted in ("auto", level.NAME):
            if (obstacle := level.obstacle(bounds)) is None:
                return level, obstacles
            obstacles.append(obstacle)
    fix = "Mend that"
    if wanted != "auto":
        fix = "Set sandbox.level to auto"
    elif sys.platform == "darwin":
        fix = "Start chi outside any other sandbox"
    raise UnavailableError(
        f"no sandbox is available: {'; '.join(obstacles) or f'this system has no {wanted}'}. "
        f"{fix}, or go without it: --no-sandbox or /sandbox off"
    )


def _levels() -> Iterator[Level]:
    """This system's levels, best first. Each is imported only if the better ones fail."""
    if sys.platform == "darwin":
        from chi.workspace.sandbox import seatbelt

        yield seatbelt
    else:
        from chi.workspace.sandbox import bubblewrap

        yield bubblewrap
        from chi.workspace.sandbox import landlock

        yield landlock
