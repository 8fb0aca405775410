"""How much a session asks before it acts."""

from __future__ import annotations

from chi.core.errors import UsageError

# The modes, strictest first.
APPROVAL_MODES = {
    "ask": "asks before any change, and before commands that don't just read",
    "edits": "edits files unasked, and asks before commands that don't just read",
    "auto": "asks only where a guardrail says so",
}


def checked_mode(text: str) -> str:
    if text.lower() not in APPROVAL_MODES:
        raise UsageError(f"the approval mode is ask, edits or auto, not {text!r}")
    return text.lower()


def next_mode(mode: str) -> str:
    """Return the mode after `mode`, for the key that cycles through them."""
    return {"ask": "edits", "edits": "auto"}.get(mode, "ask")


def is_looser(mode: str, than: str) -> bool:
    order = list(APPROVAL_MODES)
    return order.index(mode) > order.index(than)
