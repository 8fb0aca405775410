"""Asking git one quick question."""

from __future__ import annotations

import subprocess
from pathlib import Path

_SECONDS = 5


def git_bytes(folder: Path, *arguments: str, seconds: float = _SECONDS) -> bytes:
    """What it prints. An `OSError` if it fails or is missing, a `TimeoutError` if it is slow."""
    # A repository's own config could name a program for fsmonitor to run.
    command = ["git", "-c", "core.fsmonitor=false", *arguments]
    quiet = subprocess.DEVNULL
    try:
        return subprocess.check_output(
            command, cwd=folder, stdin=quiet, stderr=quiet, timeout=seconds
        )
    except subprocess.TimeoutExpired as error:
        raise TimeoutError(str(error)) from error
    except subprocess.CalledProcessError as error:
        raise OSError(str(error)) from error


def git_output(folder: Path, *arguments: str) -> str:
    """What it prints, stripped. Empty if it fails, is missing or is slow."""
    try:
        said = git_bytes(folder, *arguments)
    except OSError:
        return ""
    return said.decode(errors="replace").replace("\r\n", "\n").strip()
