"""Stopping, restarting, archiving and deleting sessions."""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple

from chi.client.connection import await_release, connect, find_worker, held
from chi.core.errors import SessionBusyError, SessionError, WorkerGoneError
from chi.sessions import store
from chi.sessions.inbox import input_files
from chi.sessions.listing import hand_forks_to_parent, scan
from chi.sessions.retention import is_empty
from chi.sessions.sidecar import Owner, Sidecar
from chi.sessions.tree import Forest

_DEAF_SECONDS, _WIND_DOWN_SECONDS = 3, 11


def our_worker(sidecar: Sidecar) -> Owner | None:
    """The owner, unless it is one that this process has no say over."""
    owner = sidecar.owner()
    if owner and (owner.foreign or (owner.kind == "tui" and owner.pid != os.getpid())):
        raise held(sidecar)
    return owner


def stop(sidecar: Sidecar) -> bool:
    """Cancel the turn and end the worker. Returns whether there was one."""
    with sidecar.starting():
        return _stop(sidecar)


def _stop(sidecar: Sidecar) -> bool:
    owner = our_worker(sidecar)
    if owner and owner.kind == "tui":
        _dismiss(sidecar, "stopped")
        return True
    try:
        sidecar.set_stopped(True)
    finally:  # A full disk is no reason to keep a worker.
        if owner and owner.pid:
            with suppress(ProcessLookupError):
                _end(sidecar, owner.pid)
    await_release(sidecar)
    return owner is not None


def _end(sidecar: Sidecar, pid: int) -> None:
    """A worker that hears the signal removes its socket at once. One that spins hears nothing."""
    os.kill(pid, signal.SIGTERM)
    asked_at = time.monotonic()
    while (owner := sidecar.owner()) and owner.pid == pid:
        patience = _DEAF_SECONDS if sidecar.socket.exists() else _WIND_DOWN_SECONDS
        if time.monotonic() - asked_at > patience:
            os.kill(pid, signal.SIGKILL)
            return
        time.sleep(0.005)


def _dismiss(sidecar: Sidecar, reason: str) -> bool:
    """Ask the worker to leave, and wait until it has. A busy one raises `SessionBusyError`."""
    if not our_worker(sidecar):
        return False
    if connection := find_worker(sidecar):
        with connection, suppress(WorkerGoneError):
            connection.request("leave", reason=reason)
    await_release(sidecar)
    return True


@contextmanager
def vacated(sidecar: Sidecar) -> Iterator[None]:
    """No worker has the session, or can start, while the block lasts."""
    with sidecar.starting():
        try:
            _dismiss(sidecar, "restart")
        except SessionBusyError as error:
            raise SessionBusyError(f"not now: {error}") from error
        yield


def restart(sidecar: Sidecar) -> None:
    """A new worker, with this process's environment and version."""
    if not sidecar.owner():
        raise SessionError(f"session {sidecar.short_id} has no worker; any message starts one")
    with vacated(sidecar):
        pass
    connect(sidecar).close()


def rename(sidecar: Sidecar, text: str) -> str:
    """Returns the title. It wakes no worker."""
    from chi.sessions.owned import OwnedSession
    from chi.sessions.titles import checked_title

    title = checked_title(text)
    with sidecar.starting():
        if not sidecar.owner():
            with closing(OwnedSession(sidecar)) as session, session.saving():
                session.keep("title", {"given": session.mask(title)})
            return title
    with connect(sidecar) as connection:
        connection.request("command", line=f"/rename {title}")
    return title


def delete(sidecar: Sidecar, *, force: bool) -> bool:
    """Returns whether a worker was stopped for it. Children stay."""
    with sidecar.starting():
        if our_worker(sidecar) and not force:
            raise SessionBusyError("its worker is running (--force stops it first)")
        stopped = bool(sidecar.owner()) and _stop(sidecar)
        hand_forks_to_parent(sidecar.id)
        store.remove(sidecar)
    return stopped


class Archived(NamedTuple):
    """Ids of sessions, that which was asked for first."""

    archived: list[str]
    # Their workers were stopped.
    stopped: list[str]
    # An empty session is deleted instead.
    discarded: list[str]


def archive(sidecar: Sidecar) -> Archived:
    """Hide a session and its descendants, and stop their idle workers. All of them or none."""
    record = store.load(sidecar)
    if record.scratch:
        raise SessionError("a scratch session can't be archived")
    family = _family(sidecar)
    for member in family:
        if why := _why_not_archive(member):
            whose = "" if member.id == sidecar.id else f" in its child {member.short_id}"
            raise SessionBusyError(why + whose)
    if len(family) == 1 and is_empty(record, sidecar):
        return Archived([], [sidecar.id] if delete(sidecar, force=True) else [], [sidecar.id])
    stopped = []
    for member in family:
        with member.starting():
            if _dismiss(member, "stopped"):
                stopped.append(member.id)
            member.set_archived(True)
    return Archived([member.id for member in family], stopped, [])


def unarchive(sidecar: Sidecar) -> list[str]:
    """The ids that are back: none if the session was not archived."""
    members = [one for one in _family(sidecar) if one.archived] if sidecar.archived else []
    for member in members:
        member.set_archived(False)
    return [member.id for member in members]


def _family(sidecar: Sidecar) -> list[Sidecar]:
    summaries = scan().summaries
    if all(one.id != sidecar.id for one in summaries):
        return [sidecar]
    return [Sidecar(one.id) for _, one in Forest(summaries).walk(sidecar.id)]


def _why_not_archive(sidecar: Sidecar) -> str | None:
    if our_worker(sidecar) and (connection := find_worker(sidecar)):
        with connection:
            if connection.hello["question"]:
                return "a question is waiting"
            if connection.hello["running"]:
                return "a turn is running"
    return "a message is queued" if input_files(sidecar) else None
