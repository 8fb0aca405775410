"""Keeping the checkpoints of all sessions and work trees within their cap."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from chi.workspace.checkpoints import calls, contents
from chi.workspace.checkpoints.calls import OUTSIDE, LoggedCall
from chi.workspace.checkpoints.database import DAMAGED_SUFFIX, Connection
from chi.workspace.checkpoints.store import Checkpoints, checkpoints_dir, store_name
from chi.workspace.checkpoints.versions import FILE

# Pruning goes this far below the cap, so that the next turn needn't prune again.
_SLACK = 0.85
_DAY = 86400


def used_bytes() -> int:
    total = 0
    for file in (*checkpoints_dir().glob("*.*"), *checkpoints_dir().glob("links/*")):
        with suppress(OSError):
            status = file.stat()
            # A link takes no room while the repository has the file too.
            total += status.st_size if status.st_nlink == 1 else 0
    return total


def prune(checkpoints: Checkpoints, tree: Path, turns: Collection[str]) -> None:
    """The snapshot of `tree` stays, and so do the calls of `turns`."""
    cap = checkpoints.limits.store_bytes
    if used_bytes() > cap and checkpoints.take_for_itself():
        for _ in _pruning_steps(checkpoints, tree, turns):
            _drop_unused(checkpoints)
            if used_bytes() <= cap * _SLACK:
                return


def _pruning_steps(checkpoints: Checkpoints, tree: Path, turns: Collection[str]) -> Iterator[None]:
    """Deletes one thing at each step, starting with what will be missed least."""
    log = checkpoints.log

    def forget(old: list[LoggedCall]) -> None:
        log.database.write(lambda db: calls.delete(db, old))

    ended = [call for call in log.all() if call.ended and set(call.turns).isdisjoint(turns)]
    outside = [call for call in ended if call.tool == OUTSIDE]
    forget([call for call in outside if call.time < time.time() - _DAY])
    yield
    # Another work tree's snapshot can be taken again.
    for name in checkpoints.tree_stores():
        if name != store_name(tree):
            checkpoints.database(name).write(lambda db: db.execute("delete from folders"))
            yield
    forget(outside)
    yield
    set_aside = checkpoints.folder.glob(f"*{DAMAGED_SUFFIX}")
    of_first_format = checkpoints.folder.glob("*.db")
    for file in sorted([*set_aside, *of_first_format], key=lambda file: file.stat().st_mtime):
        file.unlink()
        yield
    oldest_first = [call for call in ended if call.tool != OUTSIDE]
    while oldest_first:
        count = len(oldest_first) // 4 + 1
        forget(oldest_first[:count])
        del oldest_first[:count]
        yield


def _drop_unused(checkpoints: Checkpoints) -> None:
    running = checkpoints.log.still_open()
    versions = checkpoints.log.database.read(calls.all_versions)
    versions += [version for call in running for version in call.files.values() if version]
    files = [version for version in versions if version.kind == FILE]
    snapshots = [snapshot for call in running for snapshot in call.snapshots]

    def drop(name: str, db: Connection) -> set[str]:
        trees = [tree for root, _, tree in snapshots if store_name(Path(root)) == name]
        if name != calls.NAME:
            trees += [tree for (tree,) in db.execute("select tree from folders where path = x''")]
        # The call log is also where a content is looked for that another store has lost.
        refs = [file.ref for file in files if name in (file.store, calls.NAME)]
        return contents.drop_unused(db, trees, refs)

    kept: set[str] = set()
    for name in (calls.NAME, *checkpoints.tree_stores()):
        database = checkpoints.database(name)
        kept |= database.write(partial(drop, name))
        if name != calls.NAME and database.read(contents.is_empty):
            database.remove()
    for link in checkpoints.links.glob("*"):
        if link.name not in kept:
            link.unlink(missing_ok=True)
