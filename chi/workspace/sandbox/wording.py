"""A session's sandbox as facts, and as one line."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from chi.config.load import Config
from chi.sessions.sidecar import Sidecar
from chi.workspace.sandbox.bounds import WRITE
from chi.workspace.sandbox.choice import sandbox_mode
from chi.workspace.sandbox.confined import Sandbox, UnavailableError


def facts(config: Config, sidecar: Sidecar, cwd: Path) -> dict[str, Any]:
    """`level` is None where commands run unconfined, and then `problem` may say why."""
    known: dict[str, Any] = {"mode": sandbox_mode(config, sidecar), "level": None}
    if known["mode"] == "off":
        return known
    try:
        sandbox = Sandbox(config, sidecar, cwd)
    except UnavailableError as error:
        return known | {"problem": str(error)}
    writable = [path for path, access in sandbox.bounds.places.items() if access == WRITE]
    known |= {"level": sandbox.level, "lacks": sandbox.lacks}
    if sandbox.fell_back:
        known["fell_back"] = sandbox.fell_back
    return known | {"network": sandbox.bounds.network, "writable": writable}


def summary(facts: dict[str, Any]) -> str:
    if "problem" in facts:
        effect = "refused" if facts["mode"] == "on" else "unconfined"
        return f"commands are {effect}, as {facts['problem']}"
    if not facts["level"]:
        return "off"
    gaps = f"; but {', '.join(facts['lacks'])}" if facts["lacks"] else ""
    text = f"{facts['level']}, network {'allowed' if facts['network'] else 'by host'}{gaps}"
    if why := facts.get("fell_back"):
        text += f". It is a fallback, as {why}"
    return text
