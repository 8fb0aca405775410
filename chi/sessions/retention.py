"""Which sessions may be deleted: empty ones, and those past the user's limits."""

from __future__ import annotations

import time
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from chi.config.load import Config
from chi.core import paths
from chi.core.errors import ChiError
from chi.core.files import locked, read_json_object, write_atomic
from chi.core.stamps import epoch
from chi.sessions import store
from chi.sessions.listing import Summary, scan
from chi.sessions.notes import TURN_NOTE
from chi.sessions.record import Record
from chi.sessions.sidecar import Sidecar, is_valid_id, names_in
from chi.sessions.turns import is_system_prompt

_HOUR, _DAY = 3600, 86400
# Sidecar files that hold nothing of the user's. A session with any other file isn't empty.
_BOOKKEEPING = frozenset(
    (
        "owner.lock",
        "worker.sock",
        "bridge.json",
        "pid",
        "stopped",
        "archived",
        "read_only",
        "sandbox",
        "secrets",
        "approve",
        "folders",
    )
)


class RetentionPolicy(NamedTuple):
    # The age and the count past which sessions are deleted. 0 turns a limit off.
    days: float
    newest: int
    keep_status: Collection[str] = ()
    # Consider only test and scratch sessions.
    tests_only: bool = False
    # Delete sessions even if they exceed neither limit.
    everything: bool = False


class Sweep(NamedTuple):
    deleted: list[str]
    kept: int
    skipped: int


def is_empty(record: Record, sidecar: Sidecar) -> bool:
    said = any(not (is_system_prompt(one) or one.kind == TURN_NOTE) for one in record.messages)
    marks = (record.last_prompt, record.first_preview, record.pending_question)
    return not (said or any(marks) or record.used_memory_names or _holds_anything(sidecar))


def _holds_anything(sidecar: Sidecar, besides: Collection[str] = ()) -> bool:
    for name in set(names_in(sidecar.path)) - _BOOKKEEPING - set(besides):
        path = sidecar.path / name
        if name == "analytics.json":
            if read_json_object(path).get("turn_records"):
                return True
        elif not path.is_dir() or names_in(path):
            return True
    return bool(names_in(sidecar.attached_context))


def prune(policy: RetentionPolicy, *, dry_run: bool = False) -> Sweep:
    summaries, problems = scan()
    to_delete, kept, skipped, rank = [], 0, len(problems), 0
    for one in summaries:
        sidecar = Sidecar(one.id)
        if sidecar.archived or (policy.tests_only and not (one.test_run or one.scratch)):
            skipped += 1
            continue
        rank += 1
        status = "stopped" if sidecar.stopped else one.status
        spared = status in policy.keep_status or sidecar.owner()
        if not spared and _is_due(one, sidecar, policy, rank):
            to_delete.append(sidecar)
        else:
            kept += 1
    if not dry_run:
        to_delete = [sidecar for sidecar in to_delete if remove_unowned(sidecar)]
        store.remove_unfinished()
        _remove_orphan_folders()
    return Sweep([sidecar.id for sidecar in to_delete], kept, skipped)


def _is_due(one: Summary, sidecar: Sidecar, policy: RetentionPolicy, rank: int) -> bool:
    # If the time can't be read, count the session as new.
    age = time.time() - max(one.updated or time.time(), epoch(sidecar.unarchived_at))
    if policy.everything or 0 < policy.days * _DAY < age or 0 < policy.newest < rank:
        return True
    if policy.tests_only:
        return False
    if age > _HOUR and not one.preview:
        with suppress(ChiError):
            return one.scratch or is_empty(store.load(sidecar), sidecar)
    return one.scratch


def remove_unowned(sidecar: Sidecar) -> bool:
    """Delete a session unless it has an owner, keeping any worker from starting meanwhile."""
    with sidecar.starting():
        if sidecar.owner():
            return False
        store.remove(sidecar)
    return True


def _remove_orphan_folders() -> None:
    for name in filter(is_valid_id, names_in(paths.sessions_dir())):
        sidecar = Sidecar(name)
        with suppress(OSError):
            old = time.time() - sidecar.path.stat().st_mtime > _HOUR and sidecar.path.is_dir()
            # Images without a record were copied for a fork that was never completed.
            if old and not (sidecar.record_path.exists() or _holds_anything(sidecar, ["images"])):
                store.remove_torn_saves(sidecar)
                remove_unowned(sidecar)


def configured_policy(config: Config) -> RetentionPolicy:
    return RetentionPolicy(
        config.number("session.retention_days"),
        config.integer("session.max_count"),
        config.words("session.keep_status"),
    )


def sweep_if_due(config: Config) -> None:
    """Prune by the limits that the user set, never by the defaults."""
    policy = configured_policy(config)
    if config.source("session.retention_days") == "default":
        policy = policy._replace(days=0)
    if config.source("session.max_count") == "default":
        policy = policy._replace(newest=0)
    marker = paths.sessions_dir() / ".last_retention"
    interval = config.number("session.sweep_interval_hours") * _HOUR
    with locked(marker.parent):
        if marker.exists() and time.time() - marker.stat().st_mtime < interval:
            return
        write_atomic(marker, b"", sync=False)
    prune(policy)
