"""Whether a session's commands are confined."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from chi.config.load import Config
from chi.core import paths
from chi.sessions.sidecar import Sidecar

if TYPE_CHECKING:
    from chi.workspace.sandbox.bounds import Bounds
    from chi.workspace.sandbox.confined import Sandbox


def sandbox_mode(config: Config, sidecar: Sidecar | None = None) -> str:
    """`on`, `off`, or `auto` for on where it is available."""
    if chosen := sidecar and sidecar.sandbox_mode:
        return chosen
    is_given = config.raw("sandbox.enabled") is not None or paths.variable("SANDBOX_ENABLED")
    if is_given and config.source("sandbox.enabled") == "default":
        return "on"  # A value that can't be read must not weaken the protection.
    return config.text("sandbox.enabled")


def session_sandbox(
    config: Config, sidecar: Sidecar, cwd: Path, *, opens_git_config: bool = False
) -> Sandbox | None:
    """None if commands run unconfined. Raises if a sandbox is asked for and can't be had."""
    if (mode := sandbox_mode(config, sidecar)) == "off":
        return None
    from chi.workspace.sandbox.confined import Sandbox, UnavailableError

    try:
        return Sandbox(config, sidecar, cwd, opens_git_config=opens_git_config)
    except UnavailableError:
        if mode == "on":
            raise
        return None


def is_contained(config: Config, sidecar: Sidecar, cwd: Path) -> bool:
    """Whether commands run in a sandbox."""
    return session_sandbox(config, sidecar, cwd) is not None


def session_bounds(config: Config, sidecar: Sidecar, cwd: Path) -> Bounds | None:
    """The bounds for file tools. They hold even where no mechanism confines commands."""
    if sandbox_mode(config, sidecar) == "off":
        return None
    from chi.workspace.sandbox.session_bounds import bounds_of

    return bounds_of(config, sidecar, cwd)
