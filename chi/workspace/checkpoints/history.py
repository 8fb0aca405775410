"""What some turns did to each path, from the call log: their own changes, and nobody else's."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from chi.workspace.checkpoints.calls import OUTSIDE, RESTORES, CallLog, Claim, Claimed, LoggedCall
from chi.workspace.checkpoints.versions import FileChange, Version, same


class NetChange(NamedTuple):
    """What a run of one turn's calls did to a path, with nobody else's change between them."""

    change: FileChange
    calls: tuple[LoggedCall, ...]
    # Someone else may have made some of it.
    is_unsure: bool
    # How far back it can be taken if that part is to stay.
    sure_since: Version | None


class TurnChanges:
    def __init__(self, log: CallLog, turns: Sequence[Sequence[LoggedCall]]) -> None:
        """`turns` holds each turn's calls, oldest turn first."""
        self.calls = [call for turn in turns for call in turn]
        # Oldest first, and only those that leave the path other than they found it.
        self.by_path: dict[Path, list[NetChange]] = {}
        attribution = _Attribution(log, self.calls)
        for turn in turns:
            runs: dict[Path, list[NetChange]] = {}
            for call in turn:
                for change, is_unsure in attribution.own_changes(call):
                    _extend(runs.setdefault(change.path, []), call, change, is_unsure)
            for path, nets in runs.items():
                if real := [net for net in nets if not same(net.change.before, net.change.after)]:
                    self.by_path.setdefault(path, []).extend(real)

    @property
    def changes(self) -> list[FileChange]:
        """For each path, from how the turns found it to how they left it."""
        overall = (
            nets[0].change._replace(after=nets[-1].change.after)
            for _, nets in sorted(self.by_path.items())
        )
        return [change for change in overall if not same(change.before, change.after)]


def _extend(nets: list[NetChange], call: LoggedCall, change: FileChange, is_unsure: bool) -> None:
    last = nets[-1] if nets else None
    # Two calls that ran at once have each seen some of the other's work.
    if last and (same(last.change.after, change.before) or call.overlaps(last.calls[-1])):
        began_first = call.began < last.calls[0].began
        joined = change if began_first else change._replace(before=last.change.before)
        if is_unsure:
            sure_since = change.after
        else:
            sure_since = last.sure_since if last.is_unsure else joined.before
        nets[-1] = NetChange(joined, (*last.calls, call), is_unsure or last.is_unsure, sure_since)
    else:
        sure_since = change.after if is_unsure else change.before
        nets.append(NetChange(change, (call,), is_unsure, sure_since))


class _Attribution:
    """Where two calls ran at once and saw the same change, the stronger claim has it."""

    def __init__(self, log: CallLog, calls: Sequence[LoggedCall]) -> None:
        self._log, self._own = log, {call.id for call in calls}
        self._changes: dict[int, dict[Path, Claimed]] = {}
        self._others: list[LoggedCall] = []
        if ends := [call.ended for call in calls if call.ended and call.tool not in RESTORES]:
            during = log.during(min(call.began for call in calls), max(ends))
            self._others = [call for call in during if call.tool != OUTSIDE]

    def own_changes(self, call: LoggedCall) -> Iterator[tuple[FileChange, bool]]:
        """The call's changes, each with whether someone else may have made it."""
        rivals = [other for other in self._others if other.id != call.id and other.overlaps(call)]
        for change, claim in self._of(call).values() if call.ended else ():
            if rivals and call.tool not in RESTORES and not change.is_folder:
                claim = self._against(rivals, change, claim)
            if claim != Claim.NONE:
                yield change, claim == Claim.UNSURE

    def _against(self, rivals: Sequence[LoggedCall], change: FileChange, claim: Claim) -> Claim:
        stronger: list[FileChange] = []
        is_contested = False
        for rival in rivals:
            if rival.ended is None:
                is_contested |= rival.id not in self._own and rival.reach.names(change)
            elif theirs := self._of(rival).get(change.path):
                if theirs.claim > claim:
                    stronger.append(theirs.change)
                is_contested |= theirs.claim >= claim and rival.id not in self._own
        is_explained = any(same(one.before, change.before) for one in stronger) and any(
            same(one.after, change.after) for one in stronger
        )
        if is_explained:
            return Claim.NONE
        return min(claim, Claim.UNSURE) if is_contested else claim

    def _of(self, call: LoggedCall) -> dict[Path, Claimed]:
        if call.id not in self._changes:
            self._changes[call.id] = {one.change.path: one for one in self._log.changes(call)}
        return self._changes[call.id]


class WayBack(NamedTuple):
    """How far a path can be taken back from what it is now."""

    now: Version | None
    target: Version | None
    # It stops short of the start: at someone else's change, or at one that may be.
    is_blocked: bool = False
    is_unsure: bool = False


def way_back(
    nets: Sequence[NetChange], holds: Callable[[Version | None], bool], *, with_unsure: bool
) -> WayBack:
    """`holds` says whether the path is at a version now."""
    versions = (
        version
        for net in reversed(nets)
        for version in (net.change.after, net.sure_since, net.change.before)
    )
    found = [version for version in versions if holds(version)][:1]
    if not found:
        # A doubtful change that has since been replaced leaves nothing to take back or to ask.
        has_own = any(not same(net.sure_since, net.change.after) for net in nets)
        return WayBack(None, None, is_blocked=has_own)
    now = target = found[0]
    for net in reversed(nets):
        _, before, after, _ = net.change
        if same(target, after) or same(target, net.sure_since):
            if net.is_unsure and not with_unsure:
                return WayBack(now, net.sure_since, is_unsure=True)
            target = before
        elif not same(target, before) and not same(net.sure_since, after):
            return WayBack(now, target, is_blocked=True)
    return WayBack(now, target)
