"""Checking `--memory` and `--mute` as a session starts."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from chi.memory.library import MemoryLibrary, listed, muted_names


def launch_warnings(cwd: str | Path, memories: Sequence[str], mutes: Sequence[str]) -> list[str]:
    """Return warnings about `--memory` and `--mute`. None of them stops the session."""
    library = MemoryLibrary(cwd, mutes)
    warnings = []
    for reference in listed(memories):
        if muted := library.muted.intersection(muted_names([reference])):
            warnings.append(f"'{min(muted)}' is both --memory and --mute; muted")
        elif library.lookup(reference) is None:
            warnings.append(f"--memory '{reference}' not found")
    warnings += [
        f"--mute '{name}' matches no memory"
        for name in muted_names(mutes)
        if library.lookup(name) is None
    ]
    return [f"Warning: {warning}" for warning in warnings]
