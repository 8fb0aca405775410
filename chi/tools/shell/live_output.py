"""Telling front ends what a command prints while it runs."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Callable

from chi.core.text import output_text

_INTERVAL_SECONDS = 0.1
_MAX_BYTES = 64 << 10
_HELD_BYTES = 256
# An ending that the next bytes may complete: a word, which may be a key that must be masked
# whole, a character, an escape sequence or a CRLF.
_UNFINISHED = rb"(?:\x1b[\[\d;]*|[\w\x80-\xff-]+|\r)\Z"


class LiveOutput:
    """Sends output a few times a second, so a quick command costs nothing and a flood little."""

    def __init__(self, tell: Callable[[str], None]) -> None:
        self._tell = tell
        self._pending, self._skipped = b"", 0
        self._timer: asyncio.TimerHandle | None = None

    def tee(self, sink: Callable[[bytes], None]) -> Callable[[bytes], None]:
        """A function that passes a stream's bytes to `sink`, and also shows them live."""

        def add(data: bytes) -> None:
            sink(data)
            self._add(data)

        return add

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _add(self, data: bytes) -> None:
        pending = self._pending + data
        self._pending = pending[-_MAX_BYTES:]
        self._skipped += len(pending) - len(self._pending)
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_INTERVAL_SECONDS, self._flush)

    def _flush(self) -> None:
        data, self._timer, note = self._pending, None, ""
        if self._skipped:
            whole = data.partition(b"\n")[2] or data[_HELD_BYTES:]
            note = f"\n[… {self._skipped + len(data) - len(whole):,} bytes skipped]\n"
            data, self._skipped = whole, 0
        unfinished = re.search(_UNFINISHED, data[-_HELD_BYTES:])
        self._pending = unfinished[0] if unfinished else b""
        if text := note + output_text(data[: len(data) - len(self._pending)]):
            self._tell(text)
