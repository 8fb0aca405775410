"""A host's rate-limit pause, shared by every chi process through one small file."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from chi.core.errors import StorageError
from chi.core.files import locked, read_json_object, write_json
from chi.models.loose_json import count, number

MAX_SECONDS = 60


class _State(NamedTuple):
    # A strike is a rate-limit response. These are the time of the last one, and the end of its
    # pause.
    since: float = 0
    until: float = 0
    strikes: int = 0


class Cooldown:
    def __init__(self, file: Path) -> None:
        self._file = file
        # The state is kept here when the file can't be written, as on a full or read-only disk.
        self._unsaved = _State()

    def remaining(self) -> float:
        return max(0.0, self._read().until - time.time())

    def strike(self, sent_at: float, first_pause: float, asked: float | None) -> None:
        """Record a rate-limit response, and pause the host.

        The pause is the `asked` seconds that the server named, or else doubles with each strike.
        """
        try:
            with locked(self._file.with_suffix(".lock")):
                self._write(self._struck(sent_at, first_pause, asked))
        except StorageError:
            self._unsaved = self._struck(sent_at, first_pause, asked)

    def clear(self, sent_at: float) -> None:
        """Forget the strikes, if a request sent after their pause has succeeded."""
        if 0 < self._read().until <= sent_at:
            self._unsaved = _State()
            with suppress(StorageError, OSError), locked(self._file.with_suffix(".lock")):
                if self._read().until <= sent_at:
                    self._file.unlink()

    def _struck(self, sent_at: float, first_pause: float, asked: float | None) -> _State:
        now, state = time.time(), self._read()
        if now - state.until > 5 * MAX_SECONDS:
            state = _State()
        # Requests that were in flight together count as one strike.
        if sent_at >= state.since:
            state = _State(now, state.until, state.strikes + 1)
        pause = first_pause * 2 ** min(state.strikes - 1, 16) if asked is None else asked
        return state._replace(until=max(state.until, now + min(pause, MAX_SECONDS)))

    def _read(self) -> _State:
        # The file is nearly always missing, and checking for it is cheaper than a failed read.
        state = self._unsaved
        if os.access(self._file, os.F_OK):
            saved = read_json_object(self._file)
            since, until = number(saved.get("since")) or 0, number(saved.get("until")) or 0
            state = max(_State(since, until, count(saved.get("strikes")) or 0), state)
        clock_went_back = state.until > time.time() + MAX_SECONDS + 1
        return _State() if clock_went_back else state

    def _write(self, state: _State) -> None:
        write_json(self._file, state._asdict(), sync=False)
        self._unsaved = _State()
