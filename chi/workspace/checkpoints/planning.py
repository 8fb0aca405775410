"""What it would take to put a history's paths back, given what is on the disk now."""

from __future__ import annotations

import os
import stat
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from chi.workspace.checkpoints.coverage import REPLACEABLE
from chi.workspace.checkpoints.git_state import RepositoryPlan
from chi.workspace.checkpoints.history import NetChange, TurnChanges, way_back
from chi.workspace.checkpoints.store import Checkpoints
from chi.workspace.checkpoints.versions import (
    FOLDER,
    LEFT_OUT,
    FileChange,
    OnDisk,
    Version,
    kind_of,
    same,
)

CHANGED_SINCE = "changed since"


@dataclass
class UndoPlan:
    # From what is there now to what is wanted, outermost first. What is left out of checkpoints
    # appears only in pairs, as a rename.
    changes: list[FileChange] = field(default_factory=list)
    # These three give the reason for each path. Someone else's work is in the way:
    conflicts: dict[Path, str] = field(default_factory=dict)
    # There is no copy of what was there:
    lost: dict[Path, str] = field(default_factory=dict)
    # It stays, and nothing is lost by that:
    left: dict[Path, str] = field(default_factory=dict)
    # Changed while a call ran, perhaps by someone else. They stay.
    unsure: list[Path] = field(default_factory=list)


def plan_undo(
    checkpoints: Checkpoints, history: TurnChanges, *, with_unsure: bool = False
) -> UndoPlan:
    plan, by_repository = UndoPlan(), dict[Path, dict[Path, list[NetChange]]]()
    by_path = dict(sorted(history.by_path.items()))
    for path in _plan_renames(plan, by_path, with_unsure):
        del by_path[path]
    renames = {change.path: change for change in plan.changes}
    for path, nets in by_path.items():
        if repository := nets[-1].change.repository:
            by_repository.setdefault(repository, {})[path] = nets
        elif path not in renames:
            _plan_path(plan, path, nets, with_unsure)
    for repository, files in by_repository.items():
        git = RepositoryPlan(checkpoints, repository, files)
        plan.lost |= git.lost
        if git.is_unsure and not with_unsure:
            plan.unsure.append(repository)
        elif git.conflict:
            plan.conflicts[repository] = git.conflict
            plan.changes += git.repairs
        else:
            plan.changes += git.changes
    _spare_last_copies(plan, by_path)
    _undo_changes_of_case(plan, by_path)
    plan.changes.sort(key=lambda change: change.path)
    return plan


def _plan_path(plan: UndoPlan, path: Path, nets: Sequence[NetChange], with_unsure: bool) -> None:
    disk, first, last = OnDisk(path), nets[0].change, nets[-1].change
    if first.before and first.before.kind == LEFT_OUT:
        is_loss = first.before.ref not in REPLACEABLE and (with_unsure or not nets[0].is_unsure)
        if not disk.holds(first.before):
            (plan.lost if is_loss else plan.left)[path] = first.before.ref
        return
    if last.after and last.after.kind == LEFT_OUT and first.before is None:
        if disk.status:
            plan.left[path] = last.after.ref
        return
    way = way_back(nets, disk.holds, with_unsure=with_unsure)
    if all(net.change.is_folder for net in nets):
        # Only an empty folder is removed, so someone else's work in one is no conflict.
        if way.is_unsure and any(None not in net.change[1:3] for net in nets):
            return
        has_its_mode = disk.status and last.after and _has_mode(disk, last.after)
        if kind_of(way.now) == kind_of(way.target) == FOLDER and not has_its_mode:
            return
    elif way.is_blocked:
        plan.conflicts[path] = CHANGED_SINCE
    elif way.is_unsure:
        plan.unsure.append(path)
    if not same(way.now, way.target) and kind_of(way.target) != LEFT_OUT:
        plan.changes.append(FileChange(path, way.now, way.target))


def _has_mode(disk: OnDisk, version: Version) -> bool:
    return disk.status is not None and stat.S_IMODE(disk.status.st_mode) == version.mode


def _plan_renames(
    plan: UndoPlan, by_path: Mapping[Path, list[NetChange]], with_unsure: bool
) -> list[Path]:
    """What has no copy can still be moved back. Returns the paths inside folders that move."""
    missing = {
        path: before
        for path, (first, *_) in by_path.items()
        if (before := first.change.before) and before.kind == LEFT_OUT
        if (with_unsure or not first.is_unsure) and not OnDisk(path).holds(before)
    }
    if not missing:
        return []
    disks = {path: OnDisk(path) for path in by_path}
    places = {disk.identity: path for path, disk in disks.items() if disk.status}
    sources = {
        path: places[old.identity] for path, old in missing.items() if old.identity in places
    }
    planned: dict[Path, FileChange] = {}
    for path, source in sources.items():
        nets, moved = by_path[path], missing[path]
        in_the_way = disks[path].status and path not in sources.values()
        if in_the_way and (
            kind_of(nets[-1].change.after) == LEFT_OUT
            or not disks[path].holds(nets[-1].change.after)
        ):
            plan.conflicts[path] = f"its file is now at {source}, and another is in its place"
            continue
        now = nets[-1].change.after if in_the_way else None
        planned[path] = planned.get(path, FileChange(path, now, None))._replace(after=moved)
        was_there = by_path[source][0].change.before
        target = None if kind_of(was_there) == LEFT_OUT else was_there
        planned[source] = planned.get(source, FileChange(source, None, target))._replace(
            before=moved
        )
    plan.changes += planned.values()
    moving = {source for source in sources.values() if source in planned}
    return [path for path in by_path if not moving.isdisjoint(path.parents)]


def _undo_changes_of_case(plan: UndoPlan, by_path: Mapping[Path, list[NetChange]]) -> None:
    """Where names ignore case, `a` still seems to be there after `mv a A`, and would go with it."""
    going = {str(one.path).casefold(): one.path for one in plan.changes if one.after is None}
    planned = {change.path for change in plan.changes}
    for path in by_path.keys() - planned:
        first, twin = by_path[path][0].change, going.get(str(path).casefold())
        own, other = (OnDisk(path).status, OnDisk(twin).status) if twin else (None, None)
        if first.before and own and other and os.path.samestat(own, other):
            plan.conflicts.pop(path, None)
            plan.changes.append(FileChange(path, None, first.before, first.repository))


def _spare_last_copies(plan: UndoPlan, by_path: Mapping[Path, list[NetChange]]) -> None:
    """A call that lost a file may have made another out of it, as `gzip` does."""
    losing = {by_path[path][0].calls[0].id for path in plan.lost if path in by_path}
    spared = {
        path
        for path, _, target, repository in plan.changes
        if target is None and not repository and by_path[path][0].calls[0].id in losing
        if kind_of(by_path[path][-1].change.after) not in (FOLDER, LEFT_OUT)
    }
    plan.changes = [change for change in plan.changes if change.path not in spared]
    plan.left |= dict.fromkeys(sorted(spared), "it may hold what was lost")
