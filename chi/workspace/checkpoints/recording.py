"""Recording one call: how things stand before it, and what has changed after it."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from chi.core.errors import ChiError, describe
from chi.workspace.checkpoints import calls, git_state
from chi.workspace.checkpoints.authorship import CommandWrites
from chi.workspace.checkpoints.calls import OUTSIDE, RESTORES, Claim, Claimed, LoggedCall
from chi.workspace.checkpoints.coverage import Limits, NoCheckpointError, why_too_wide
from chi.workspace.checkpoints.database import Connection
from chi.workspace.checkpoints.differences import differences, uncovered
from chi.workspace.checkpoints.git_layout import shared_git_folder
from chi.workspace.checkpoints.late_copies import LateCopies
from chi.workspace.checkpoints.restoring import settle_restore
from chi.workspace.checkpoints.snapshot import Root, Scan, Snapshot
from chi.workspace.checkpoints.store import Checkpoints, call_log_path, keep_file, store_name
from chi.workspace.checkpoints.versions import FILE, FileChange, OnDisk, kind_of, same
from chi.workspace.checkpoints.watching import FolderWatch

# For a command that isn't watched: the files that it names are its own for this long.
QUICK_SECONDS = 1
# A smaller tree is read again sooner than it is watched.
_WATCHED_ENTRIES = 3000


class Recording:
    """Begin it in one of three ways, run the call, and finish it."""

    def __init__(self, call: LoggedCall) -> None:
        self.call = call
        self._watches: dict[str, FolderWatch] = {}
        self._copied_dependencies: frozenset[str] = frozenset()
        # What the call's commands were seen to write, after `follow_writes`.
        self.writes: CommandWrites | None = None

    def begin_without_files(self, checkpoints: Checkpoints, gap: str = "") -> None:
        """For a call that changes no file itself, or whose changes can't be seen for `gap`."""
        self.close()
        self.call.gap = gap
        checkpoints.log.database.write(lambda db: calls.save(db, self.call, end=True))

    def begin_files(self, checkpoints: Checkpoints) -> None:
        """For a call that changes only `call.reach.paths`, wherever they are."""
        call, files = self.call, list(map(Path, self.call.reach.paths))
        folders = [
            folder for file in files for folder in file.parents if not os.path.lexists(folder)
        ]

        def begin(db: Connection) -> None:
            call.began = calls.last_tick(db)
            call.files = {str(path): keep_file(db, path) for path in (*folders[::-1], *files)}
            calls.save(db, call, end=False)

        checkpoints.log.database.write(begin)

    def begin_tree(self, checkpoints: Checkpoints, tree: Path, *, watch: bool = True) -> None:
        """For a call that may change anything in a work tree and its repository."""
        if reason := why_too_wide(tree):
            raise NoCheckpointError(reason)
        self.close()
        call, shared = self.call, shared_git_folder(tree)
        call.began, call.snapshots, outside = checkpoints.log.now(), [], []
        # A snapshot has the mode of everything but the root itself.
        call.files = {str(tree): OnDisk(tree).version}
        for root in [Root(tree), Root(shared, True)] if shared else [Root(tree)]:
            snapshot, replaced = _snapshot_and_replaced(checkpoints, root)
            outside += replaced
            call.snapshots.append((str(root.path), root.is_git, snapshot.tree))
            self._copied_dependencies |= {
                str(root.path / os.fsdecode(folder))
                for folder in snapshot.folders
                if folder.endswith(b"node_modules/")
            }
            is_watched = watch and (snapshot.entries > _WATCHED_ENTRIES or root.is_git)
            if is_watched and (started := FolderWatch.start(root.path, snapshot.folders)):
                self._watches[str(root.path)] = started

        def begin(db: Connection) -> None:
            _save_outside(db, outside)
            calls.save(db, call, end=False)

        checkpoints.log.database.write(begin)

    def late_copies(self, limits: Limits) -> LateCopies:
        """After `begin_tree`."""
        return LateCopies(self.call, call_log_path(), limits.file_bytes, self._copied_dependencies)

    def follow_writes(self, limits: Limits, warn: Callable[[str], None]) -> CommandWrites:
        """After `begin_tree`. Give the result to the supervisor of the call's command."""
        self.writes = self.late_copies(limits).follow_writes(warn)
        return self.writes

    def uncovered(self, checkpoints: Checkpoints, paths: Iterable[Path]) -> dict[Path, str]:
        """Of these paths and what they hold, what could not be brought back; with the reason."""
        found: dict[Path, str] = {}
        for path in paths:
            for name, _, tree in self.call.snapshots:
                if path.is_relative_to(root := Path(name)):
                    database = checkpoints.database(store_name(root))
                    found |= database.read(lambda db: uncovered(db, root, tree, path))  # noqa: B023
        return found

    def finish(self, checkpoints: Checkpoints, seconds: float | None) -> list[Claimed]:
        """`seconds` is how long the call ran; None if that isn't known."""
        call = self.call
        # What a line does before its slow part is done by then.
        early_end = time.time() - (seconds or 0) + QUICK_SECONDS / 2
        try:
            changes = [
                change
                for snapshot in call.snapshots
                for change in self._since(checkpoints, *snapshot)
            ]
        except LookupError:
            call.gap, changes = "the checkpoint from before it was damaged", []
        except (ChiError, OSError) as error:
            call.gap, changes = f"no checkpoint could be taken after it: {describe(error)}", []
        finally:
            self.close()
        if self.writes and self.writes.is_watching:
            claimed = _claims_as_seen(checkpoints, call, changes, self.writes)
        else:
            claimed = _claims_by_name(checkpoints, call, changes, seconds, early_end)
        files = call.files

        def end(db: Connection) -> list[Claimed]:
            after = [
                FileChange(Path(at), old, keep_file(db, Path(at))) for at, old in files.items()
            ]
            own = [one for one in after if not same(one.before, one.after)]
            found = claimed + [
                Claimed(one, _unless_stale(Claim.CERTAIN, call, one, seconds)) for one in own
            ]
            calls.save(db, call, found, end=True)
            return found

        return checkpoints.log.database.write(end)

    def _since(
        self, checkpoints: Checkpoints, path: str, is_git: bool, tree: str
    ) -> list[FileChange]:
        root, watch = Root(Path(path), is_git), self._watches.get(path)
        name, suspects = store_name(root.path), watch.touched() if watch else None

        def scan(db: Connection) -> list[FileChange]:
            now = Scan(db, root, checkpoints.limits, checkpoints.links).run(suspects, thorough=True)
            return differences(db, root, name, tree, now.tree) if now.tree != tree else []

        return checkpoints.database(name).write(scan)

    def discard(self, checkpoints: Checkpoints) -> None:
        """For a call that did not run after all."""
        self.close()
        checkpoints.log.database.write(lambda db: calls.delete(db, [self.call]))

    def close(self) -> None:
        if self.writes:
            self.writes.close()
        while self._watches:
            self._watches.popitem()[1].close()


def _snapshot_and_replaced(
    checkpoints: Checkpoints, root: Root
) -> tuple[Snapshot, list[FileChange]]:
    """A snapshot, and the files that have been replaced since the one before it."""
    name = store_name(root.path)

    def scan(db: Connection) -> tuple[Snapshot, list[FileChange]]:
        snapshot = Scan(db, root, checkpoints.limits, checkpoints.links).run()
        if snapshot.previous_tree in (None, snapshot.tree):
            return snapshot, []
        found = differences(db, root, name, snapshot.previous_tree or "", snapshot.tree)
        return snapshot, [at for at in found if kind_of(at.before) == FILE and not at.repository]

    return checkpoints.database(name).write(scan)


def _save_outside(db: Connection, replaced: Sequence[FileChange]) -> None:
    """Log files that were replaced between calls, perhaps by a task, for `chi restore`."""
    if replaced:
        call = LoggedCall(OUTSIDE, began=calls.last_tick(db))
        calls.save(db, call, [Claimed(change, Claim.NONE) for change in replaced], end=True)


def record_outside_changes(checkpoints: Checkpoints, tree: Path) -> None:
    """Bring the log up to date with a work tree that has a snapshot."""
    if store_name(tree) in checkpoints.tree_stores():
        _, replaced = _snapshot_and_replaced(checkpoints, Root(tree))
        checkpoints.log.database.write(lambda db: _save_outside(db, replaced))


def _claims_as_seen(
    checkpoints: Checkpoints, call: LoggedCall, changes: Sequence[FileChange], writes: CommandWrites
) -> list[Claimed]:
    """For a command whose system calls were watched."""
    claimed = []
    for change in changes:
        if writes.had_part_in(change):
            claim = Claim.CERTAIN if writes.was_alone_in(change) else Claim.UNSURE
        elif git_state.is_refresh(checkpoints, change) or (
            call.reach.is_complete and not call.reach.names(change)
        ):
            claim = Claim.NONE
        else:
            # It may have had a server write the file, or used a call that isn't watched.
            claim = Claim.UNSURE
        claimed.append(Claimed(change, claim))
    return claimed


def _claims_by_name(
    checkpoints: Checkpoints,
    call: LoggedCall,
    changes: Sequence[FileChange],
    seconds: float | None,
    early_end: float,
) -> list[Claimed]:
    """For any other call: what its line names is its own, and the rest is in doubt."""
    reach, by_git = call.reach, set[Path]()
    is_quick = seconds is not None and seconds < QUICK_SECONDS
    # Soon after, the line is as likely to have been misread as someone else to have been at work.
    unnamed = Claim.NONE if reach.is_complete and not is_quick else Claim.UNSURE
    if unnamed == Claim.UNSURE and reach.runs_git and call.snapshots:
        by_git = git_state.files_checked_out(checkpoints, Path(call.snapshots[0][0]), changes)
    elif unnamed == Claim.UNSURE:
        changes = [one for one in changes if not git_state.is_refresh(checkpoints, one)]
    early = set() if is_quick else set(reach.early)

    def claim(change: FileChange) -> Claim:
        if str(change.path) in early and _changed_after(change, early_end):
            return Claim.UNSURE
        is_named = reach.names(change) or change.path in by_git
        return _unless_stale(Claim.NAMED, call, change, seconds) if is_named else unnamed

    return [Claimed(change, claim(change)) for change in changes]


def _unless_stale(
    claim: Claim, call: LoggedCall, change: FileChange, seconds: float | None
) -> Claim:
    """Long after a worker's death, others may have changed a path that its call names."""
    if seconds is None and _changed_after(change, call.time + 2 * QUICK_SECONDS):
        return Claim.UNSURE
    return claim


def _changed_after(change: FileChange, moment: float) -> bool:
    status = None if change.is_folder or change.repository else OnDisk(change.path).status
    return status is not None and status.st_ctime > moment


def finish_abandoned(checkpoints: Checkpoints, idle_session: str | None = None) -> None:
    """Finish the calls whose process has died, and any of a session that is running none."""
    for call in checkpoints.log.still_open():
        if call.session == idle_session or not _is_alive(call.pid):
            if call.tool in RESTORES:
                settle_restore(checkpoints, call)
            else:
                Recording(call).finish(checkpoints, None)


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except (ProcessLookupError, PermissionError):
        return False
    # A zombie that nobody has reaped still answers.
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2][:1] != b"Z"
    return True
