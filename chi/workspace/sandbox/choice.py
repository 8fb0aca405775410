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
    if config.source("sandbox.enabled") != "default":
        return config.text("sandbox.enabled")
    if config.raw("sandbox.enabled") is not None or paths.variable("SANDBOX_ENABLED"):
        return "on"  # A value that can't be read must not switch protection off.
    is_fenced = sidecar is not None and sidecar.folders is not None
    return "off" if paths.config_file().exists() and not is_fenced else "auto"


def session_sandbox(config: Config, sidecar: Sidecar, cwd: Path) -> Sandbox | None:
    """None if commands run unconfined. Raises if a sandbox is asked for and can't be had."""
    if (mode := sandbox_mode(config, sidecar)) == "off":
        return None
    from chi.workspace.sandbox.confined import Sandbox, UnavailableError

    try:
        return Sandbox(config, sidecar, cwd)
    except UnavailableError:
        if mode == "on":
            raise
        return None


def session_bounds(config: Config, sidecar: Sidecar, cwd: Path) -> Bounds | None:
    """The line that file tools keep to. Once asked for, it holds even with no mechanism."""
    if (mode := sandbox_mode(config, sidecar)) == "off":
        return None
    if mode == "on":
        from chi.workspace.sandbox.bounds import bounds_of

        return bounds_of(config, sidecar, cwd)
    sandbox = session_sandbox(config, sidecar, cwd)
    return sandbox.bounds if sandbox else None
