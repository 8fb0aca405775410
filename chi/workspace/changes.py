"""Naming a session's turns, so that what they did to files can be found again."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from chi.sessions.sidecar import Sidecar, is_valid_id

if TYPE_CHECKING:
    from chi.core.messages import Message

NO_TURN = "none"
_BY_POSITION = "message-"


def last_turn_start(messages: Sequence[Message]) -> int | None:
    return next((at for at in range(len(messages))[::-1] if messages[at].starts_turn), None)


def last_turn_key(messages: Sequence[Message]) -> str:
    """Return the last turn's key, which also covers turns that continued it past the step limit."""
    start = last_turn_start(messages)
    return NO_TURN if start is None else _key(messages, start)


def turn_starts(messages: Sequence[Message]) -> dict[str, int]:
    """Where each turn starts, by its key, oldest first."""
    return {_key(messages, at): at for at, message in enumerate(messages) if message.starts_turn}


def turn_messages(messages: Sequence[Message]) -> dict[str, Sequence[Message]]:
    """Each turn's messages, by its key, oldest first."""
    starts = turn_starts(messages)
    ends = [*starts.values(), len(messages)][1:]
    return {
        key: messages[start:end] for (key, start), end in zip(starts.items(), ends, strict=True)
    }


def _key(messages: Sequence[Message], start: int) -> str:
    turn_id = messages[start].turn_id
    return turn_id if turn_id and is_valid_id(turn_id) else f"{_BY_POSITION}{start}"


def log_key(session_id: str, key: str) -> str:
    """Return a turn's name in the call log.

    A turn with an id is named by that alone, so that a fork finds the turns that it inherited.
    """
    return f"{session_id}/{key}" if key == NO_TURN or key.startswith(_BY_POSITION) else key


def changes_dir(sidecar: Sidecar) -> Path:
    """The folder that holds a subfolder for each turn that has been undone."""
    return sidecar.path / "changes"
