"""A stretch of a turn in which commands ran: a snapshot from before it, and one from after."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from chi.core.errors import StorageError
from chi.core.files import read_json_object, write_atomic
from chi.workspace.checkpoints.snapshot import Limits, check_root, take_snapshot
from chi.workspace.checkpoints.store import opened, store_path

SUFFIX = ".span"


@dataclass
class Span:
    root: str
    session: str
    # Its own session's record of it first, then a parent's.
    records: list[str]
    started: int
    before: str
    after: str | None = None
    ended: int = 0
    # Changed after its worker died, and so by someone else.
    foreign: Sequence[str] = ()

    @classmethod
    def begin(cls, root: Path, session: str, folders: Sequence[Path], limits: Limits) -> Span:
        check_root(root)
        started = time.time_ns()
        records = [folder / f"{started}-{session[:8]}{SUFFIX}" for folder in folders]
        with opened(store_path(root), write=True) as store:
            before = take_snapshot(store, root, limits)
            span = cls(str(root), session, list(map(str, records)), started, before)
            store.pin(records[-1], before, None)
            span.save()
        return span

    @classmethod
    def load(cls, record: Path) -> Span:
        try:
            return cls(**read_json_object(record))
        except TypeError as error:
            raise StorageError(f"{record} is damaged; delete it to go on without it") from error

    @classmethod
    def within(cls, folder: Path) -> list[Span]:
        return list(map(cls.load, sorted(folder.glob("*" + SUFFIX))))

    @property
    def store(self) -> Path:
        return store_path(Path(self.root))

    def until_now(self, limits: Limits) -> None:
        """Take the second snapshot, in memory alone until `save`."""
        with opened(self.store, write=True) as store:
            self.after, self.ended = take_snapshot(store, Path(self.root), limits), time.time_ns()
            with suppress(StorageError):  # The first is pruned, and readers will say so.
                store.get(self.before)
                store.pin(Path(self.records[-1]), self.before, self.after)

    def save(self) -> None:
        for record in self.records:
            # A parent that has been deleted stays so.
            if Path(record).parents[2].exists():
                write_atomic(Path(record), json.dumps(asdict(self)))

    def discard(self) -> None:
        for record in self.records:
            with suppress(OSError):
                os.unlink(record)
