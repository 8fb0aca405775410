"""Reading snapshots: how two differ, and what one leaves out."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from chi.workspace.checkpoints import coverage
from chi.workspace.checkpoints.contents import Tree, get_tree
from chi.workspace.checkpoints.database import Connection
from chi.workspace.checkpoints.snapshot import Root
from chi.workspace.checkpoints.versions import (
    FILE,
    FOLDER,
    LEFT_OUT,
    FileChange,
    OnDisk,
    Version,
    kind_of,
    same,
)


def differences(db: Connection, root: Root, store: str, old: str, new: str) -> list[FileChange]:
    """Between two trees of `root`, outermost first. `store` is the name of `db`."""

    def stored(version: Version | None) -> Version | None:
        if version and version.kind == FOLDER:
            return Version(FOLDER, "", version.mode)
        return version._replace(store=store) if version and version.kind == FILE else version

    repository = root.path if root.is_git else None
    top = FileChange(root.path, Version(FOLDER, old), Version(FOLDER, new), repository)
    return [
        change._replace(before=stored(change.before), after=stored(change.after))
        for change in _within(db, top)
    ]


def _within(db: Connection, folder: FileChange) -> Iterator[FileChange]:
    before, after = _entries(db, folder.before), _entries(db, folder.after)
    is_hidden_now = kind_of(folder.after) == LEFT_OUT
    for name in sorted(before.keys() | after.keys()):
        old, new = before.get(name), after.get(name)
        if old == new:
            continue
        path, repository = folder.path / name, folder.repository
        if name == ".git" and FOLDER in (kind_of(old), kind_of(new)):
            repository = repository or path
        change = FileChange(path, old, new, repository)
        if _only_coverage_changed(change) or (is_hidden_now and os.path.lexists(path)):
            continue
        if not same(old, new):
            yield change
        # What a folder held while it was left out is not known, so nothing in it counts as new.
        if kind_of(old) != LEFT_OUT:
            yield from _within(db, change)


def _only_coverage_changed(change: FileChange) -> bool:
    """A file can come into a snapshot, or drop out of it, without being touched."""
    _, old, new, _ = change
    if all(each is None or each[:2] == (LEFT_OUT, coverage.CACHE) for each in (old, new)):
        return True
    if old and new and (old.kind == LEFT_OUT) != (new.kind == LEFT_OUT):
        return old.kind != FOLDER and OnDisk(change.path).holds(old)
    return False


def _entries(db: Connection, version: Version | None) -> Tree:
    return get_tree(db, version.ref) if version and version.kind == FOLDER else {}


def uncovered(db: Connection, root: Path, tree: str, path: Path) -> dict[Path, str]:
    """What is left out at `path`, in it or around it, and can't be made again; with the reason."""
    version: Version | None = Version(FOLDER, tree)
    for name in path.relative_to(root).parts:
        if kind_of(version) != LEFT_OUT:
            version = _entries(db, version).get(name)
    found, waiting = {}, [(path, version)] if version else []
    while waiting:
        at, version = waiting.pop()
        is_irreplaceable = version.kind == LEFT_OUT and version.ref not in coverage.REPLACEABLE
        if is_irreplaceable and os.path.lexists(at):
            found[at] = version.ref
        entries = _entries(db, version).items()
        waiting += [(at / name, one) for name, one in entries if one.kind in (FOLDER, LEFT_OUT)]
    return found
