"""Leaving a note for a session, which starts no turn and no worker."""

from __future__ import annotations

from contextlib import suppress

from chi.client.connection import find_worker, held
from chi.core.errors import SessionError
from chi.sessions.inbox import Note, put_note
from chi.sessions.sidecar import Sidecar


def leave_note(sidecar: Sidecar, note: Note) -> bool:
    """Whether a worker is there to take it now. A session held by a terminal refuses."""
    owner = sidecar.owner()
    if owner and owner.kind == "tui":
        raise held(sidecar)
    put_note(sidecar, note)
    if owner:
        with suppress(SessionError):
            if connection := find_worker(sidecar):
                with connection:
                    connection.request("wake", quietly=True)
    return bool(owner)
