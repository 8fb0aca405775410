"""The earlier versions of a path that checkpoints hold, and bringing one back."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from chi.workspace.checkpoints.calls import OUTSIDE, RESTORE, Call
from chi.workspace.checkpoints.restoring import Restored, restore
from chi.workspace.checkpoints.store import Checkpoints
from chi.workspace.checkpoints.versions import FILE, LINK, Change, OnDisk, Version, same


class Kept(NamedTuple):
    """What one call replaced or removed at a path, or inside it."""

    call: Call
    files: dict[Path, Version]


def kept_versions(checkpoints: Checkpoints, path: Path) -> list[Kept]:
    """Newest first. git's own files count only if `path` is one of them, or is gone as a whole."""
    found, is_gone = [], OnDisk(path).status is None
    for call, changes in checkpoints.log.changes_under(path):
        files = {
            at: before
            for (at, before, _, repository), _ in changes
            if before and before.kind in (FILE, LINK)
            if repository is None or is_gone or path.is_relative_to(repository)
        }
        if files:
            found.append(Kept(call, files))
    # A change by the file tools or by chi is seen again by the next snapshot.
    by_calls = {
        (at, version.ref)
        for call, files in found
        if call.tool != OUTSIDE
        for at, version in files.items()
    }
    listed, distinct = set(), []
    for call, files in reversed(found):
        if call.tool == OUTSIDE:
            files = {at: one for at, one in files.items() if (at, one.ref) not in by_calls}
        contents = frozenset((at, version.ref, version.mode) for at, version in files.items())
        if files and contents not in listed:
            listed.add(contents)
            distinct.append(Kept(call, files))
    return distinct


def bring_back(checkpoints: Checkpoints, files: dict[Path, Version]) -> Restored:
    """What is at those paths now becomes a kept version itself."""
    changes = (
        Change(path, OnDisk(path).version, version) for path, version in sorted(files.items())
    )
    needed = [change for change in changes if not same(change.before, change.after)]
    return restore(checkpoints, Call(RESTORE), needed)
