"""What turns did to files, from the records of the file tools and from the spans, as one list."""

from __future__ import annotations

import os
import stat
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

from chi.core.files import read_json_object
from chi.workspace.changes import FileChange, TurnChanges
from chi.workspace.checkpoints.snapshot import Limits
from chi.workspace.checkpoints.spans import Span
from chi.workspace.checkpoints.stamps import stamp_of
from chi.workspace.checkpoints.store import (
    FILE,
    FOLDER,
    LEFT_OUT,
    LINK,
    Entry,
    Store,
    digest,
    opened,
)

# In a turn's folder. The first holds its messages; the second says its files alone were taken back.
UNDONE, REVERTED = "undone.json", "reverted.json"


class Version(NamedTuple):
    """What stood at a path."""

    kind: str
    # A content's digest, a link's target, or the stamp of what is left out.
    ref: str = ""
    # None if it isn't known.
    mode: int | None = None
    source: Store | bytes = b""

    def content(self) -> bytes:
        return self.source if isinstance(self.source, bytes) else self.source.get(self.ref)


def same(one: Version | None, other: Version | None) -> bool:
    if one is None or other is None:
        return one is other
    return one[:2] == other[:2] and (None in (one.mode, other.mode) or one.mode == other.mode)


def version_at(path: Path, *, by_stamp: bool = False) -> Version | None:
    try:
        status = path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    mode = stat.S_IMODE(status.st_mode)
    if stat.S_ISLNK(status.st_mode) and not by_stamp:
        return Version(LINK, os.readlink(path))
    if stat.S_ISDIR(status.st_mode):
        return Version(FOLDER, "", mode)
    if stat.S_ISREG(status.st_mode) and not by_stamp:
        with suppress(OSError):
            return Version(FILE, digest(path.read_bytes()), mode)
    return Version(LEFT_OUT, str(stamp_of(status)))


class Change(NamedTuple):
    path: Path
    before: Version | None
    after: Version | None

    def reversed(self) -> Change:
        return Change(self.path, self.after, self.before)

    @property
    def is_folder(self) -> bool:
        return all(each is None or each.kind == FOLDER for each in (self.before, self.after))


class _Step(NamedTuple):
    started: int
    ended: int
    change: Change


class History(AbstractContextManager["History"]):
    """The changes of the turns in `folders`, oldest first. Read contents while it is open."""

    def __init__(self, folders: Sequence[Path], limits: Limits) -> None:
        self._folders, self._limits = folders, limits
        self._stack = ExitStack()
        self._stores: dict[Path, Store] = {}
        self.changes: list[Change] = []
        # What changed and is in no checkpoint, with the reason.
        self.left_out: dict[Path, str] = {}
        # Someone else changed these between two of the turns.
        self.interleaved: set[Path] = set()
        self.pruned = False
        # The sessions whose commands may still be running.
        self.running: set[str] = set()

    def __enter__(self) -> History:
        spans = {folder: Span.within(folder) for folder in self._folders}
        for span in (span for some in spans.values() for span in some if not span.after):
            self.running.add(span.session)
            span.until_now(self._limits)
        merged: dict[Path, Change] = {}
        with self._stack:
            for folder in self._folders:
                for change in self._of_turn(folder, spans[folder]):
                    first = merged.get(change.path)
                    if first and not change.is_folder and not same(first.after, change.before):
                        self.interleaved.add(change.path)
                    merged[change.path] = (first or change)._replace(after=change.after)
            self._stack = self._stack.pop_all()
        real = (change for change in merged.values() if not same(change.before, change.after))
        self.changes = sorted(real, key=lambda change: change.path)
        return self

    def __exit__(self, *problem: Any) -> None:
        self._stack.__exit__(*problem)

    def never_covered(self) -> dict[Path, str]:
        """All that the last span left out, changed or not."""
        spans = [span for folder in self._folders for span in Span.within(folder)]
        if not spans or not (store := self._store(spans[-1])).holds(spans[-1].before):
            return {}
        top = Entry(FOLDER, spans[-1].before)
        found = differences(store, Path(spans[-1].root), None, top)
        quiet = (".git", "__pycache__")
        return {
            path: entry.ref
            for path, _, entry in found
            if entry and entry.kind == LEFT_OUT and path.name not in quiet
        }

    def _store(self, span: Span) -> Store:
        if span.store not in self._stores:
            self._stores[span.store] = self._stack.enter_context(opened(span.store))
        return self._stores[span.store]

    def _of_turn(self, folder: Path, spans: Sequence[Span]) -> Iterator[Change]:
        """Spans and writes may overlap, so the earliest start and the latest end count."""
        writes = TurnChanges(folder).records()
        steps = [step for span in spans for step in self._of_span(span, writes)]
        steps += _of_writes(writes, read_json_object(folder / UNDONE).get("modes", {}))
        by_path: dict[Path, list[_Step]] = {}
        for step in steps:
            by_path.setdefault(step.change.path, []).append(step)
        for path, own in by_path.items():
            before = min(own, key=lambda step: step.started).change.before
            after = max(own, key=lambda step: step.ended).change.after
            if not same(before, after):
                yield Change(path, before, after)

    def _of_span(self, span: Span, writes: Sequence[FileChange]) -> Iterator[_Step]:
        store, root = self._store(span), Path(span.root)
        if not store.holds(span.before):
            self.pruned = True
            return
        tops = Entry(FOLDER, span.before), Entry(FOLDER, span.after or span.before)
        written = {at for write in writes for at in (write.path, *write.path.parents)}
        foreign, by_tool = set(span.foreign), {write.path for write in writes}
        for path, old, new in differences(store, root, *tops, also=written):
            if path == root or str(path) in foreign:
                continue
            if gap := next((at for at in (old, new) if at and at.kind == LEFT_OUT), None):
                if old != new and path.name != "__pycache__" and path not in by_tool:
                    self.left_out[path] = gap.ref
                # A file that has outgrown the limit can still be put back.
                if not (old and old.kind == FILE and gap.ref != "ignored"):
                    continue
            change = Change(path, _version(store, old), _version(store, new))
            yield _Step(span.started, span.ended, change)


def differences(
    store: Store, path: Path, old: Entry | None, new: Entry | None, also: Collection[Path] = ()
) -> Iterator[tuple[Path, Entry | None, Entry | None]]:
    """Each path at which two snapshots differ, and those in `also`, outermost first."""
    if old == new and path not in also:
        return
    yield path, old, new
    if not any(entry and entry.kind == LEFT_OUT for entry in (old, new)):
        before, after = store.inside(old), store.inside(new)
        for name in before | after:
            if also or before.get(name) != after.get(name):
                yield from differences(store, path / name, before.get(name), after.get(name), also)


def changed_after(span: Span, moment: int) -> list[str]:
    """Which of a span's paths changed, or went, after that time."""

    def is_later(path: Path) -> bool:
        nearest = next(at for at in (path, *path.parents) if os.path.lexists(at))
        return nearest.lstat().st_ctime_ns > moment

    tops = Entry(FOLDER, span.before), Entry(FOLDER, span.after or span.before)
    with opened(span.store) as store:
        found = differences(store, Path(span.root), *tops)
        return [str(path) for path, *_ in found if is_later(path)]


def _version(store: Store, entry: Entry | None) -> Version | None:
    if entry is None:
        return None
    return {
        FILE: Version(FILE, entry.ref, entry.mode, store),
        FOLDER: Version(FOLDER, "", entry.mode),
        LINK: Version(LINK, entry.ref),
        LEFT_OUT: Version(LEFT_OUT, str(entry.size)),
    }[entry.kind]


def _of_writes(writes: Sequence[FileChange], modes: dict[str, int]) -> Iterator[_Step]:
    def version(content: bytes, mode: int | None = None) -> Version:
        return Version(FILE, digest(content), mode, content)

    for write in writes:
        before = None if write.before is None else version(write.before)
        after = version(write.after, modes.get(str(write.path)))
        made = [Change(at, None, Version(FOLDER)) for at in write.path.parents[: write.new_folders]]
        for change in (*made, Change(write.path, before, after)):
            yield _Step(write.first_at, write.last_at, change)
