"""Running git for chi itself, which is never sandboxed."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

_SECONDS = 5
# A repository's own config and hooks can name programs, and a model may have written those.
_NO_PROGRAMS = ("-c", "core.fsmonitor=false", "-c", f"core.hooksPath={os.devnull}")


def git_bytes(
    folder: Path,
    *arguments: str,
    seconds: float | None = _SECONDS,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
) -> bytes:
    """Return git's output. Raises `OSError` if it fails or is missing, `TimeoutError` if slow."""
    command = ["git", *_NO_PROGRAMS, *arguments]
    try:
        done = subprocess.run(
            command, cwd=folder, input=stdin, env=env, capture_output=True, timeout=seconds
        )
    except subprocess.TimeoutExpired as error:
        raise TimeoutError(str(error)) from error
    if done.returncode:
        raise OSError(os.fsdecode(done.stderr))
    return done.stdout


def git_output(folder: Path, *arguments: str) -> str:
    """Return git's output, stripped, or "" if git fails, is missing or is slow."""
    try:
        said = git_bytes(folder, *arguments)
    except OSError:
        return ""
    return said.decode(errors="replace").replace("\r\n", "\n").strip()
