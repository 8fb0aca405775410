"""The limit on turns that start without a person."""

from __future__ import annotations

from typing import TYPE_CHECKING

from chi.core.messages import USER

if TYPE_CHECKING:
    from chi.config.load import Config
    from chi.sessions.record import Record

_WAKE_ORIGINS = ("delegate_report", "context")


def may_wake(record: Record, config: Config) -> bool:
    """Whether a turn may start without a person.

    It may not after such a turn has failed, or after `session.max_wakes` of them in a row.
    """
    if record.ended.origin in _WAKE_ORIGINS and record.ended.outcome == "failed":
        return False
    left = config.integer("session.max_wakes")
    for message in reversed(record.messages):
        if message.role == USER and message.starts_turn:
            if message.kind is None or left <= 0:
                break
            left -= 1
    return left > 0
