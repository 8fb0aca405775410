"""Telling that chi itself is the caller, which could go on without end."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from chi.core import paths


def inside_chi() -> bool:
    """A session names itself to all that it starts, but an agent in between may drop that."""
    if paths.variable("PARENT_SESSION"):
        return True
    process = os.getppid()
    with suppress(OSError):  # Only Linux has these files.
        while process > 1:
            folder = Path(f"/proc/{process}")
            if b"\0-m\0chi.worker\0" in (folder / "cmdline").read_bytes():
                return True
            process = int((folder / "stat").read_bytes().rpartition(b") ")[2].split()[1])
    return False
