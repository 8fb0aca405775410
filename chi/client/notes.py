"""Leaves a note for a session, without starting a turn or a worker."""

from __future__ import annotations

from contextlib import suppress

from chi.client.connection import busy_error, find_worker
from chi.core.errors import SessionError
from chi.sessions.inbox import Note, put_note
from chi.sessions.sidecar import Sidecar


def leave_note(sidecar: Sidecar, note: Note) -> bool:
    """Store a note and return whether a worker is running. Raise if a terminal owns the session."""
    owner = sidecar.owner()
    if owner and owner.kind == "tui":
        raise busy_error(sidecar)
    put_note(sidecar, note)
    if owner:
        with suppress(SessionError):
            if connection := find_worker(sidecar):
                with connection:
                    connection.request("wake", quietly=True)
    return bool(owner)
