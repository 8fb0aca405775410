"""Stopping, restarting, archiving and deleting sessions."""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple

from chi.client.connection import await_release, connect, find_worker, our_worker
from chi.client.session import SessionClient
from chi.core.errors import SessionBusyError, SessionError, WorkerGoneError
from chi.sessions import store
from chi.sessions.inbox import input_files
from chi.sessions.listing import hand_forks_to_parent, scan
from chi.sessions.retention import is_empty
from chi.sessions.sidecar import Sidecar
from chi.sessions.tree import Forest

_UNRESPONSIVE_SECONDS, _SHUTDOWN_SECONDS = 3, 11


def stop(sidecar: Sidecar) -> bool:
    """Cancel the turn and end the worker. Returns whether there was one."""
    with sidecar.starting():
        return _stop(sidecar)


def _stop(sidecar: Sidecar) -> bool:
    owner = our_worker(sidecar)
    if owner and owner.kind == "tui":
        _ask_to_exit(sidecar, "stopped")
        return True
    try:
        sidecar.set_stopped(True)
    finally:  # The worker must stop even if the disk is full.
        if owner and owner.pid:
            with suppress(ProcessLookupError):
                _terminate(sidecar, owner.pid)
    await_release(sidecar)
    return owner is not None


def _terminate(sidecar: Sidecar, pid: int) -> None:
    """Send SIGTERM, then SIGKILL if the worker doesn't exit in time.

    A worker that handles the signal removes its socket at once, and then gets longer to finish.
    """
    os.kill(pid, signal.SIGTERM)
    asked_at = time.monotonic()
    while (owner := sidecar.owner()) and owner.pid == pid:
        timeout = _UNRESPONSIVE_SECONDS if sidecar.socket.exists() else _SHUTDOWN_SECONDS
        if time.monotonic() - asked_at > timeout:
            os.kill(pid, signal.SIGKILL)
            return
        time.sleep(0.005)


def _ask_to_exit(sidecar: Sidecar, reason: str) -> bool:
    """Ask the worker to exit and wait for it. A busy worker raises `SessionBusyError`."""
    if not our_worker(sidecar):
        return False
    if connection := find_worker(sidecar):
        with connection, suppress(WorkerGoneError):
            connection.request("leave", reason=reason)
    await_release(sidecar)
    return True


@contextmanager
def without_worker(sidecar: Sidecar) -> Iterator[None]:
    """Stop the session's idle worker, and let none start until the block ends."""
    with sidecar.starting():
        try:
            _ask_to_exit(sidecar, "restart")
        except SessionBusyError as error:
            raise SessionBusyError(f"not now: {error}") from error
        yield


def restart(sidecar: Sidecar) -> None:
    """Replace the worker with one that has this process's environment and version."""
    if not (owner := our_worker(sidecar)):
        raise SessionError(f"session {sidecar.short_id} has no worker; any message starts one")
    if store.load(sidecar).scratch:
        raise SessionError("a scratch session ends with its worker, so it can't be restarted")
    with without_worker(sidecar):
        pass
    if owner.kind != "tui":  # A terminal that hosts its worker starts the next one itself.
        connect(sidecar).close()


def rename(sidecar: Sidecar, text: str) -> str:
    """Set the session's title and return it, without starting a worker."""
    from chi.sessions.owned import OwnedSession
    from chi.sessions.titles import checked_title

    title = checked_title(text)
    with sidecar.starting():
        if not sidecar.owner():
            with closing(OwnedSession(sidecar)) as session, session.saving():
                session.keep("title", {"given": session.mask(title)})
            return title
    SessionClient(sidecar).command_output(f"/rename {title}")
    return title


def delete(sidecar: Sidecar, *, force: bool) -> bool:
    """Delete a session but not its children. Returns whether a worker had to be stopped."""
    with sidecar.starting():
        if our_worker(sidecar) and not force:
            raise SessionBusyError("its worker is running (--force stops it first)")
        stopped = bool(sidecar.owner()) and _stop(sidecar)
        hand_forks_to_parent(sidecar.id)
        store.remove(sidecar)
    return stopped


class Archived(NamedTuple):
    """The ids of the affected sessions, starting with the one that was asked for."""

    archived: list[str]
    # The sessions whose workers were stopped.
    stopped: list[str]
    # An empty session is deleted instead.
    discarded: list[str]


def archive(sidecar: Sidecar) -> Archived:
    """Hide a session and its descendants and stop their workers. If one is busy, do nothing."""
    record = store.load(sidecar)
    if record.scratch:
        raise SessionError("a scratch session can't be archived")
    family = _with_descendants(sidecar)
    for member in family:
        if why := _why_not_archive(member):
            whose = "" if member.id == sidecar.id else f" in its child {member.short_id}"
            raise SessionBusyError(why + whose)
    if len(family) == 1 and is_empty(record, sidecar):
        return Archived([], [sidecar.id] if delete(sidecar, force=True) else [], [sidecar.id])
    stopped = []
    for member in family:
        with member.starting():
            if _ask_to_exit(member, "stopped"):
                stopped.append(member.id)
            member.set_archived(True)
    return Archived([member.id for member in family], stopped, [])


def unarchive(sidecar: Sidecar) -> list[str]:
    """Unarchive a session and its descendants, and return the ids that were archived."""
    members = (
        [one for one in _with_descendants(sidecar) if one.archived] if sidecar.archived else []
    )
    for member in members:
        member.set_archived(False)
    return [member.id for member in members]


def _with_descendants(sidecar: Sidecar) -> list[Sidecar]:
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
