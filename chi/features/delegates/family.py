"""How a session and its delegates know each other."""

from __future__ import annotations

from chi.sessions.sidecar import Sidecar

# In a parent's record, under `chi`.
STATE_KEY = "delegates"
# The `source` of a parent's messages.
FROM_PARENT = "parent_agent"


def delegates_of(session_id: str) -> list[Sidecar]:
    """Oldest first."""
    from chi.sessions.listing import scan

    summaries = sorted(scan().summaries, key=lambda summary: summary.created)
    return [Sidecar(one.id) for one in summaries if one.delegate and one.parent_id == session_id]
