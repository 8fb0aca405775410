"""Detects that chi itself is the caller, which could recurse without end."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from chi.core import paths


def inside_chi() -> bool:
    """Check the environment, then the parent processes, since an agent may drop the variable."""
    if paths.variable("PARENT_SESSION"):
        return True
    process = os.getppid()
    with suppress(OSError):  # Only Linux has these files.
        while process > 1:
            folder = Path(f"/proc/{process}")
            if _owns_a_session(folder):
                return True
            process = int((folder / "stat").read_bytes().rpartition(b") ")[2].split()[1])
    return False


def _owns_a_session(process: Path) -> bool:
    """Whether a process has a session's lock open, as every kind of owner does."""
    with suppress(PermissionError):  # The process is another user's, such as sudo.
        files = (os.path.realpath(link) for link in (process / "fd").iterdir())
        return any(Path(file).match("sessions/*/owner.lock") for file in files)
    return False
