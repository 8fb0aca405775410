"""Asking git one quick question."""

from __future__ import annotations

import subprocess
from pathlib import Path

_SECONDS = 5


def git_bytes(folder: Path, *arguments: str, seconds: float = _SECONDS) -> bytes:
    """Return git's output. Raises `OSError` if it fails or is missing, `TimeoutError` if slow."""
    # Turn fsmonitor off, as a repository's own config could name a program for it to run.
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
    """Return git's output, stripped, or "" if git fails, is missing or is slow."""
    try:
        said = git_bytes(folder, *arguments)
    except OSError:
        return ""
    return said.decode(errors="replace").replace("\r\n", "\n").strip()
