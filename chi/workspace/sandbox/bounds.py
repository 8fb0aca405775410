"""What a confined command may do with each place, whichever mechanism enforces it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

WRITE, READ, HIDE = "write", "read", "hide"
# How the names of GPUs in /dev start.
GPU_DEVICES = ("nvidia", "dri", "kfd", "dxg", "accel")


class Bounds(NamedTuple):
    # The access for each real path. The innermost entry decides, and the default is READ.
    places: dict[str, str]
    temp: Path
    network: bool
    # git's hooks and config that don't exist, and so can't be made read-only.
    absent: list[Path]
    # This machine's ports that are closed to a command. Only Seatbelt has to be told.
    closed_ports: Sequence[int] = ()

    def access(self, path: str | Path) -> str:
        path = str(path)
        while path not in self.places and path != "/":
            path = path.rpartition("/")[0] or "/"  # The supervisor waits, and `dirname` is slow.
        return self.places.get(path, READ)

    def around(self, path: str) -> str:
        """The access to the folder that holds `path`."""
        return self.access(os.path.dirname(path))

    def program(self, name: str) -> str | None:
        """Find a program on PATH, skipping folders that a command can write, like `.venv/bin`."""
        folders = filter(os.path.isabs, [*os.get_exec_path(), "/usr/bin"])
        found = filter(os.path.isfile, (f"{folder}/{name}" for folder in folders))
        for path in found:
            places = os.path.realpath(path), os.path.realpath(os.path.dirname(path))
            if os.access(path, os.X_OK) and WRITE not in map(self.access, places):
                return path
        return None

    def outermost_first(self) -> list[tuple[str, str]]:
        return sorted(self.places.items(), key=lambda place: len(place[0]))
