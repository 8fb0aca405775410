"""What a session and its delegates use to find each other."""

from __future__ import annotations

from chi.sessions.sidecar import Sidecar

# The key, in a parent record's `chi` object, of its delegates' state.
STATE_KEY = "delegates"
# The `source` of a parent's messages.
FROM_PARENT = "parent_agent"


def delegates_of(session_id: str) -> list[Sidecar]:
    """List a session's delegates, oldest first."""
    from chi.sessions.listing import children_of

    return [Sidecar(one.id) for one in children_of(session_id) if one.delegate]
