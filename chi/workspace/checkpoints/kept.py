"""The earlier versions of a path that checkpoints hold, and bringing one back."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from chi.workspace.checkpoints.calls import OUTSIDE, RESTORE, Claim, Claimed, LoggedCall
from chi.workspace.checkpoints.restoring import Restored, restore
from chi.workspace.checkpoints.store import Checkpoints
from chi.workspace.checkpoints.versions import FILE, LINK, FileChange, OnDisk, Version, same

_Record = tuple[LoggedCall, list[Claimed]]


class Kept(NamedTuple):
    """What one call replaced or removed at a path, or inside it."""

    call: LoggedCall
    files: dict[Path, Version]


def kept_versions(checkpoints: Checkpoints, path: Path) -> list[Kept]:
    """Newest first. git's own files count only if `path` is one of them, or is gone as a whole."""
    logged, is_gone = checkpoints.log.changes_under(path), OnDisk(path).status is None
    witnesses: dict[object, list[tuple[LoggedCall, Claim]]] = {}
    replaced_by_calls, written_by_calls = set(), set()
    for call, changes in logged:
        for change, claim in changes:
            where, before, after = event = _event(change)
            witnesses.setdefault(event, []).append((call, claim))
            if claim:
                replaced_by_calls.add((where, before))
                written_by_calls.add((where, after))

    def sums_up_calls(change: FileChange) -> bool:
        """A snapshot sees several edits since the last one as a single change of nobody's."""
        where, before, after = _event(change)
        return (where, before) in replaced_by_calls and (where, after) in written_by_calls

    def is_own(call: LoggedCall, change: FileChange, claim: Claim) -> bool:
        """One change may be seen by calls that ran at once, and again by the next snapshot."""
        if call.tool == OUTSIDE and sums_up_calls(change):
            return False
        return not any(
            theirs > claim and (call.tool == OUTSIDE or call.overlaps(other))
            for other, theirs in witnesses[_event(change)]
        )

    listed, versions = set(), []
    for call, changes in reversed(_oldest_first(logged)):
        files = {
            change.path: change.before
            for change, claim in changes
            if change.before and change.before.kind in (FILE, LINK) and is_own(call, change, claim)
            if not change.repository or is_gone or path.is_relative_to(change.repository)
        }
        contents = frozenset((at, version.ref, version.mode) for at, version in files.items())
        if files and contents not in listed:
            listed.add(contents)
            is_claimed = any(claim for change, claim in changes if change.path in files)
            versions.append(
                Kept(call if is_claimed else LoggedCall(OUTSIDE, time=call.time), files)
            )
    return versions


def _oldest_first(logged: list[_Record]) -> list[_Record]:
    """A late copy is logged at once, and the older version in the checkpoint only afterwards."""
    ordered: list[_Record] = []
    late_copies: list[_Record] = []
    for record in logged:
        call = record[0]
        if _is_late_copy(*record):
            late_copies.append(record)
            continue
        if late_copies and (call.tool == OUTSIDE or call.overlaps(late_copies[0][0])):
            ordered += [record, *late_copies]
        else:
            ordered += [*late_copies, record]
        late_copies = []
    return ordered + late_copies


def _is_late_copy(call: LoggedCall, changes: list[Claimed]) -> bool:
    """See `late_copies`. Nothing else that a tool did is outside every turn and in doubt."""
    return not call.turns and all(claim == Claim.UNSURE for _, claim in changes)


def _event(change: FileChange) -> tuple[Path, object, object]:
    before, after = change.before, change.after
    return change.path, before and before[:2], after and after[:2]


def bring_back(checkpoints: Checkpoints, files: dict[Path, Version]) -> Restored:
    """What is at those paths now becomes a kept version itself."""
    changes = (
        FileChange(path, OnDisk(path).version, version) for path, version in sorted(files.items())
    )
    needed = [change for change in changes if not same(change.before, change.after)]
    return restore(checkpoints, LoggedCall(RESTORE), needed)
