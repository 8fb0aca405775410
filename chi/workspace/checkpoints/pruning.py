"""Keeping all that /undo stores, for every session and work tree, within its cap."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from chi.core import paths
from chi.core.errors import StorageError
from chi.core.files import make_dir
from chi.workspace.checkpoints.store import opened, stores_dir

_DAY = 86400
# Pruning goes this far below the cap, so that the next turn needn't prune again.
_SLACK = 0.8


class _Item(NamedTuple):
    at: float
    # A store or a turn's folder.
    place: Path
    # A span's record; None for a turn's folder.
    pin: Path | None = None


def prune(cap: float, spared: Collection[Path]) -> None:
    """Oldest first. The turn folders in `spared` stay, and a day's records of the file tools."""
    marker = make_dir(stores_dir()) / "swept"
    if not marker.exists() or marker.stat().st_mtime < time.time() - _DAY:
        marker.touch()
        for store in stores_dir().glob("*.db"):
            release(store)
    if used_bytes() <= cap:
        return
    items = sorted(_items(spared), key=lambda item: item.at)
    for store in stores_dir().glob("*.db"):
        release(store)
    while items and used_bytes() > cap * _SLACK:
        count = len(items) // 4 + 1
        batch, items = items[:count], items[count:]
        for place in {item.place for item in batch}:
            if pins := [item.pin for item in batch if item.place == place and item.pin]:
                release(place, pins)
            else:
                for record in place.glob("*.change"):
                    record.unlink(missing_ok=True)


def release(path: Path, records: Iterable[Path] = ()) -> None:
    """Drop these spans' snapshots, and those of deleted sessions. An unused store goes whole."""
    with suppress(StorageError), opened(path, write=True) as store:
        pins = store.pins().keys()
        dropped = {*records, *(record for record in pins if not record.exists())}
        if pins <= dropped:
            path.unlink()
        else:
            store.unpin(dropped)


def used_bytes() -> int:
    return sum(_facts(file)[0] for file in (*stores_dir().glob("*.db"), *_write_records()))


def _write_records() -> Iterable[Path]:
    return paths.sessions_dir().glob("*/changes/*/*.change")


def _facts(file: Path) -> tuple[int, float]:
    with suppress(OSError):
        status = file.stat()
        return status.st_size, status.st_mtime
    return 0, 0


def _items(spared: Collection[Path]) -> list[_Item]:
    items = []
    for path in stores_dir().glob("*.db"):
        with suppress(StorageError), opened(path) as store:
            pins = store.pins().items()
            items += [_Item(at, path, pin) for pin, at in pins if pin.parent not in spared]
    newest: dict[Path, float] = {}
    for record in _write_records():
        newest[record.parent] = max(newest.get(record.parent, 0), _facts(record)[1])
    old = time.time() - _DAY
    return items + [
        _Item(at, turn) for turn, at in newest.items() if at < old and turn not in spared
    ]
