"""The system messages that stand between turns: context notes and turn notes."""

from __future__ import annotations

import re
import time
from collections.abc import Sequence
from typing import Any

from chi.core.messages import SYSTEM, Message
from chi.core.paths import abbreviate
from chi.core.stamps import epoch
from chi.core.text import one_line, plural
from chi.sessions.inbox import Note

TURN_NOTE = "turn_note"
_FAILURE = (
    r"\[SYSTEM: the previous turn failed (?:before any answer: (.*)\. [^.]+\.\]$"
    r"|after \d+ tool steps?: (.*)\. Its work so far)"
)


def context_note(note: Note, note_id: str) -> Message:
    who = note.source
    if note.from_session:
        where = f" ({abbreviate(note.from_cwd)})" if note.from_cwd else ""
        who = f"session {note.from_session[:6]}{where}"
    elif note.context_source:
        who = f"context {note.context_source}"
    clock = time.strftime("%H:%M", time.localtime(epoch(note.created_at) or None))
    origins = {key: getattr(note, key) for key in ("from_session", "from_cwd", "context_source")}
    return Message(
        SYSTEM,
        f"[CONTEXT NOTE from {one_line(who)}, {clock}]\n{note.text}\n[END NOTE]",
        kind="note",
        source=note.source,
        extra={"note_id": note_id} | {key: value for key, value in origins.items() if value},
    )


def turn_note(text: str, **extra: Any) -> Message:
    """Build a message that tells the model what became of a turn. People aren't shown it."""
    return Message(SYSTEM, f"[SYSTEM: {text}]", kind=TURN_NOTE, extra=extra)


def failure_note(why: str, kept_steps: int, *, returned: bool) -> Message:
    """Build the note on a failed turn. Don't reword it: samagotchi parses the reason out of it."""
    why = one_line(why).rstrip(".")
    if kept_steps:
        return turn_note(
            f"the previous turn failed after {plural(kept_steps, 'tool step')}: {why}. "
            "Its work so far (tool calls, file changes) stays; "
            "the user's last message is not answered yet."
        )
    tail = (
        "The message went back to the user, who may send it again."
        if returned
        else "The user's last message is not answered yet."
    )
    return turn_note(f"the previous turn failed before any answer: {why}. {tail}")


def trailing_turn_note(messages: Sequence[Message]) -> int | None:
    """Return the index of a turn note among the system messages that end the history."""
    for index in reversed(range(len(messages))):
        if messages[index].kind == TURN_NOTE:
            return index
        if messages[index].role != SYSTEM:
            break
    return None


def noted_failure(messages: Sequence[Message]) -> str | None:
    """Return why the last turn failed. samagotchi's files keep that only in the note."""
    index = trailing_turn_note(messages)
    found = None if index is None else re.match(_FAILURE, messages[index].content, re.DOTALL)
    return (found[1] or found[2]) if found else None
