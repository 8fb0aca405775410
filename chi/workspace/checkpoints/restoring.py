"""Changing files to earlier versions. What is replaced is kept first, and the log says so."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from chi.core.errors import StorageError, describe
from chi.core.files import TEMP_SUFFIX, write_atomic
from chi.workspace.checkpoints import calls
from chi.workspace.checkpoints.calls import Claim, Claimed, LoggedCall
from chi.workspace.checkpoints.database import Connection
from chi.workspace.checkpoints.store import Checkpoints, ContentGoneError, keep_file
from chi.workspace.checkpoints.versions import (
    FILE,
    FOLDER,
    LEFT_OUT,
    LINK,
    LINKED,
    FileChange,
    OnDisk,
    Version,
    is_diverted,
    kind_of,
    same,
)
from chi.workspace.disk import keep_owner, replace_file

_IN_THE_WAY = "something is in its way"


class Restored(NamedTuple):
    done: list[FileChange]
    # Each path with its reason. Trying again may help a failed path, but not a lost one.
    failed: dict[Path, str]
    lost: dict[Path, str]


def restore(checkpoints: Checkpoints, call: LoggedCall, changes: Sequence[FileChange]) -> Restored:
    """Make each path what it is `after`, if it still is what it was `before`.

    `changes` are in the order of their paths. A folder is removed only if it is empty.
    """
    if not changes:
        return Restored([], {}, {})
    changes = _with_copies(checkpoints, changes)
    lost = {
        path: str(ContentGoneError())
        for path, _, after, _ in changes
        if after and after.kind == FILE and not checkpoints.can_read(after)
    }
    # A repository with half of its state put back would be worse than one with none.
    broken = {change.repository for change in changes if change.path in lost} - {None}
    changes = [one for one in changes if one.path not in lost and one.repository not in broken]

    def begin(db: Connection) -> None:
        call.began = calls.last_tick(db)
        calls.save(db, call, [Claimed(change, Claim.CERTAIN) for change in changes], end=False)

    checkpoints.log.database.write(begin)
    writer = _Writer(checkpoints, changes)
    done = _end(checkpoints, call, changes, writer.run())
    return Restored(done, writer.failed, lost)


def settle_restore(checkpoints: Checkpoints, call: LoggedCall) -> None:
    """Put on record how far a restore had come when its process died."""
    changes = [claimed.change for claimed in checkpoints.log.changes(call)]
    for folder in {change.path.parent for change in changes}:
        for leftover in folder.glob(f".*{TEMP_SUFFIX}"):
            leftover.unlink(missing_ok=True)
    _end(checkpoints, call, changes, {one.path for one in changes if _has_arrived(one)})


def _has_arrived(change: FileChange) -> bool:
    disk = OnDisk(change.path)
    return disk.holds(change.after) and (not change.is_folder or same(disk.version, change.after))


def _end(
    checkpoints: Checkpoints, call: LoggedCall, changes: Sequence[FileChange], arrived: set[Path]
) -> list[FileChange]:
    done = []
    for change in changes:
        if change.path in arrived:
            done.append(change)
        elif (disk := OnDisk(change.path)).status is None and change.before:
            # The path was cleared, and the process died before filling it.
            done.append(change._replace(after=None))
        elif kind_of(change.after) == FOLDER != kind_of(change.before) and disk.holds(change.after):
            # The folder was made, but has no mode yet.
            done.append(change._replace(after=disk.version))
    claimed = [Claimed(change, Claim.CERTAIN) for change in done]
    # The files have changed, whether or not the log can say so now. `settle_restore` will.
    with suppress(StorageError):
        checkpoints.log.database.write(lambda db: calls.save(db, call, claimed, end=True))
    return done


def _with_copies(checkpoints: Checkpoints, changes: Sequence[FileChange]) -> list[FileChange]:
    """The same changes, each with a readable copy of the file that it replaces."""
    moving = {one.after.identity for one in changes if one.after and one.after.kind == LEFT_OUT}

    def needs_copy(version: Version | None) -> bool:
        if version and version.kind == LEFT_OUT:
            return version.identity not in moving
        return bool(version and version.kind == FILE and not checkpoints.can_read(version))

    def copied(db: Connection, change: FileChange) -> FileChange:
        disk = OnDisk(change.path)
        if not (disk.status and disk.holds(change.before)):
            return change
        if not os.access(change.path, os.R_OK):
            with suppress(OSError):
                change.path.chmod(stat.S_IMODE(disk.status.st_mode) | stat.S_IRUSR)
        return change._replace(before=keep_file(db, change.path))

    uncopied = [change for change in changes if needs_copy(change.before)]
    if not uncopied:
        return list(changes)
    copies = checkpoints.log.database.write(
        lambda db: {change.path: copied(db, change) for change in uncopied}
    )
    return [copies.get(change.path, change) for change in changes]


class _Writer:
    def __init__(self, checkpoints: Checkpoints, changes: Sequence[FileChange]) -> None:
        self._checkpoints, self._changes = checkpoints, changes
        self.failed: dict[Path, str] = {}

    def run(self) -> set[Path]:
        """Returns the paths that are as wanted."""
        with _unlocked({change.path.parent for change in self._changes}):
            for change in self._changes:
                disk = OnDisk(change.path)
                # What is in a new file's way is found when it is written.
                if change.before and not (disk.holds(change.before) or disk.holds(change.after)):
                    self.failed[change.path] = "it changed just now"
            self._clear()
            if self._rename():
                self._clear()
            for change in self._pending():
                if change.after and change.after.kind != LEFT_OUT:
                    with self._trying(change.path):
                        self._put(change.path, change.before, change.after)
        for path, _, after, _ in reversed(self._pending()):
            if after and after.kind == FOLDER and after.mode is not None:
                with self._trying(path):
                    path.chmod(after.mode)
        # A folder that still holds something stays, which is no failure.
        return {one.path for one in self._pending() if one.after or not OnDisk(one.path).status}

    def _pending(self) -> list[FileChange]:
        return [change for change in self._changes if change.path not in self.failed]

    @contextmanager
    def _trying(self, path: Path) -> Iterator[None]:
        try:
            yield
        except (FileExistsError, NotADirectoryError, IsADirectoryError):
            self.failed[path] = _IN_THE_WAY
        except (OSError, StorageError) as error:
            cause = error.__cause__ or error
            self.failed[path] = getattr(cause, "strerror", None) or describe(error)

    def _clear(self) -> None:
        """Remove what is to go or to become another kind of thing, innermost first."""
        for path, before, after, _ in reversed(self._pending()):
            stays = kind_of(before) == kind_of(after) != LINK
            if before is None or before.kind == LEFT_OUT or stays:
                continue
            if not OnDisk(path).holds(before):
                continue
            if before.kind == FOLDER:
                with suppress(OSError):
                    path.rmdir()
            else:
                with self._trying(path):
                    path.unlink()

    def _rename(self) -> bool:
        """Move back what has no copy. Returns whether there was any."""
        pending = self._pending()
        sources = {old.identity: at for at, old, _, _ in pending if old and old.kind == LEFT_OUT}
        waiting = {at: new.identity for at, _, new, _ in pending if new and new.kind == LEFT_OUT}
        had_any = bool(waiting)
        # A file may have to wait until another has left its place.
        while free := [at for at in waiting if waiting[at] in sources and not os.path.lexists(at)]:
            for path in free:
                source = sources.pop(waiting.pop(path))
                with self._trying(path):
                    _make_parent(path)
                    source.rename(path)
                if path in self.failed:
                    self.failed[source] = self.failed[path]
        self.failed |= dict.fromkeys([*waiting, *sources.values()], _IN_THE_WAY)
        return had_any

    def _put(self, path: Path, before: Version | None, version: Version) -> None:
        _make_parent(path)
        if version.kind == FOLDER:
            if path.is_symlink():
                raise FileExistsError
            path.mkdir(exist_ok=True)
            if not os.access(path, os.R_OK | os.W_OK | os.X_OK):
                path.chmod(0o700)
        elif version.kind == LINK:
            if not OnDisk(path).holds(version):
                path.symlink_to(version.ref)
        else:
            self._put_file(path, before, version)

    def _put_file(self, path: Path, before: Version | None, version: Version) -> None:
        disk = OnDisk(path)
        if (old := disk.status) and not disk.holds(before):
            if disk.holds(version):
                return
            raise FileExistsError
        if old and stat.S_ISDIR(old.st_mode):
            raise IsADirectoryError
        mode = version.mode
        if mode is None:
            mode = stat.S_IMODE(old.st_mode) if old else 0o644
        if version.ref.startswith(LINKED) and not old:
            with suppress(OSError):
                os.link(self._checkpoints.links / version.ref, path)
                return
        if old and before and before.ref == version.ref:
            path.chmod(mode)
        elif old and old.st_nlink > 1 and old.st_ino == version.identity:
            # The call wrote the file in place, so its hard links must change back too.
            replace_file(path, self._checkpoints.content(version))
            path.chmod(mode)
        else:
            # A new file needs no sync: the store keeps it, and there may be many thousands.
            write_atomic(path, self._checkpoints.pieces(version), mode=mode, sync=bool(old))
            if old:
                keep_owner(path, old)


def _make_parent(path: Path) -> None:
    if is_diverted(path):
        raise NotADirectoryError
    path.parent.mkdir(parents=True, exist_ok=True)


@contextmanager
def _unlocked(folders: set[Path]) -> Iterator[None]:
    """A command may have made a folder read-only."""

    def set_mode(folder: Path, mode: int) -> None:
        with suppress(OSError):
            if not folder.is_symlink():
                folder.chmod(mode)

    with ExitStack() as stack:
        for folder in sorted(folders):
            with suppress(OSError):
                if not os.access(folder, os.W_OK | os.X_OK) and folder.is_dir():
                    stack.callback(set_mode, folder, mode := stat.S_IMODE(folder.stat().st_mode))
                    set_mode(folder, mode | stat.S_IRWXU)
        yield
