"""The worker's side of `input/` and `notes/`."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from chi.core.errors import describe
from chi.core.events import NoteAdded
from chi.core.text import one_line
from chi.runtime import Runtime
from chi.sessions import inbox
from chi.sessions.inbox import Input
from chi.sessions.notes import context_note
from chi.sessions.record import preview
from chi.sessions.turns import running_inputs

Parsed = TypeVar("Parsed")

# A file that doesn't parse gets this long, in case another program is still writing it.
_WRITING_SECONDS = 2
_SHOWN_CHARS = 200


class Mailbox:
    def __init__(
        self,
        runtime: Runtime,
        look_again: Callable[[], None],
        names_command: Callable[[str], object],
    ) -> None:
        self._runtime, self._look_again = runtime, look_again
        self._names_command = names_command
        self._queue: dict[Path, Input] = {}
        self._recheck: asyncio.TimerHandle | None = None

    def inputs(self) -> list[Input]:
        """Return the waiting messages, oldest first, deleting any that a turn has already taken."""
        record, known = self._runtime.session.record, self._queue
        self._queue, seen = {}, set(running_inputs(record))
        for path in inbox.input_files(self._runtime.session.sidecar):
            message = known.get(path) or self._read(path, inbox.read_input)
            if message is None:
                continue
            if message.id in seen or message.id in record.receipts:
                path.unlink(missing_ok=True)
            else:
                self._queue[path] = message
                seen.add(message.id)
        return list(self._queue.values())

    def is_command(self, message: Input) -> bool:
        """Whether an input is a command. In another program's file, only its text can tell."""
        if message.foreign:
            return self._names_command(message.prompt) is not None
        return message.command_by is not None

    def show_waiting(self) -> None:
        """Tell every front end what clients have sent and the session has not started on."""
        status = self._runtime.bus.status
        known = {one["id"]: one for one in status.get("queued", ())}
        sent = (one for one in self._queue.values() if one.origin == "client")
        shown = [known.get(one.id) or self._described(one) for one in sent]
        self._runtime.bus.set_status(queued=shown or None)

    def _described(self, message: Input) -> dict[str, object]:
        text = one_line(self._runtime.session.mask(message.typed or message.prompt), _SHOWN_CHARS)
        waits = message.needs_own_turn or self.is_command(message)
        return {"id": message.id, "text": text, "client_id": message.client_id, "steers": not waits}

    def remove(self, message: Input) -> None:
        """Delete a message's file. A turn calls this only once the journal has the message."""
        for path in [path for path, queued in self._queue.items() if queued is message]:
            del self._queue[path]
            path.unlink(missing_ok=True)
        self.show_waiting()

    def add_notes(self) -> None:
        """Add the waiting notes to the history. Call this only between turns."""
        session = self._runtime.session
        files = inbox.note_files(session.sidecar)
        notes = {path: note for path in files if (note := self._read(path, inbox.read_note))}
        if not notes:
            return
        have = {message.extra.get("note_id") for message in session.messages if message.kind}
        count = len(session.messages)
        with session.saving():
            for path, note in notes.items():
                note_id = path.name.removesuffix(".processing").removesuffix(".json")
                if note_id not in have:
                    have.add(note_id)
                    session.append(context_note(note, note_id))
                    if not session.record.first_preview:
                        session.update(first_preview=preview(session.mask(f"note: {note.text}")))
        for path in notes:
            path.unlink(missing_ok=True)
        for added in session.messages[count:]:
            self._runtime.bus.emit(NoteAdded(added.content, added.source))

    def _read(self, path: Path, parse: Callable[[Path], Parsed]) -> Parsed | None:
        try:
            return parse(path)
        except (ValueError, OSError) as error:
            with suppress(OSError):
                self._set_aside(
                    path, str(error) if isinstance(error, ValueError) else describe(error)
                )
            return None

    def _set_aside(self, path: Path, why: str) -> None:
        if 0 <= time.time() - path.lstat().st_mtime < _WRITING_SECONDS:
            if self._recheck:
                self._recheck.cancel()
            loop = asyncio.get_running_loop()
            self._recheck = loop.call_later(_WRITING_SECONDS, self._look_again)
        else:
            kept = path.rename(f"{path}.rejected")
            self._runtime.bus.warn(
                f"a file for this session can't be used ({why}); it is now {kept}"
            )
