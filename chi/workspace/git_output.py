"""Asking git one quick question."""

from __future__ import annotations

import subprocess
from pathlib import Path

_SECONDS = 5


def git_output(folder: Path, *arguments: str) -> str:
    """What it prints, stripped. Empty if it fails, is missing or is slow."""
    try:
        return subprocess.check_output(
            ["git", "-c", "core.fsmonitor=false", *arguments],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            encoding="utf-8",
            errors="replace",
            timeout=_SECONDS,
        ).strip()
    except (OSError, subprocess.SubprocessError):
        return ""
