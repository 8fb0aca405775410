"""Folders that a worker and its tasks use together, and that whoever ends last may remove."""

from __future__ import annotations

import fcntl
import os
import shutil
from contextlib import suppress
from pathlib import Path


def hold(folder: Path) -> int:
    """It is held until this descriptor is closed, in every process that has been given it."""
    descriptor = os.open(folder, os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_SH)
    return descriptor


def hold_if_unused(folder: Path) -> int | None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        return None
    fcntl.flock(descriptor, fcntl.LOCK_SH)
    return descriptor


def remove_if_unused(folder: Path) -> None:
    with suppress(OSError):
        if (descriptor := hold_if_unused(folder)) is None:
            return
        try:
            # Go makes its modules read-only, and an overlay its work folder.
            for parent, inner, _ in os.walk(folder):
                for path in (os.path.join(parent, name) for name in inner):
                    if not os.path.islink(path):
                        os.chmod(path, 0o700)
            shutil.rmtree(folder)
        finally:
            os.close(descriptor)
