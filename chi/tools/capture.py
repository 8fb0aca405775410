"""One stream of a command's output, in bounded memory and bounded disk."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING

from chi.core.errors import StorageError, describe
from chi.core.files import make_dir
from chi.core.preview import FRAME_CHARS, preview
from chi.core.stamps import queue_stamp
from chi.core.text import output_text
from chi.secrets.stream import MaskedStream

if TYPE_CHECKING:
    from chi.runtime import Runtime

SAVED_BYTES = 16 << 20
_SESSION_BYTES = 8 * SAVED_BYTES
_PIECE_BYTES = 1 << 18
_BINARY_PREVIEW_CHARS = 600


class Capture:
    """Keeps an output's start and end in memory.

    If it is too long to show, it also goes to a file.
    """

    def __init__(self, name: str, runtime: Runtime) -> None:
        self.name = name
        self.size = self._line_ends = 0
        # `render` sets this when only `room` kept it from showing everything.
        self.cut_chars = 0
        self._folder, self._config = runtime.session.sidecar.path / "full_output", runtime.config
        self._mask = runtime.session.mask
        self._limit = self._config.integer("execute.truncate_at_bytes")
        self._head = self._tail = b""
        self._path: Path | None = None
        self._file: IO[bytes] | None = None
        self._failure = ""

    @property
    def is_cut(self) -> bool:
        """Whether `render` left anything out."""
        return self._path is not None

    def saved(self) -> str | None:
        """Return the path of the file that holds the output, writing it now if need be."""
        if not self.size:
            return None
        self._start_saving()
        self.close()
        return None if self._failure else str(self._path)

    @property
    def lines(self) -> int:
        has_partial_line = self._tail[-1:] not in (b"", b"\n")
        return self._line_ends + 1 if has_partial_line else self._line_ends

    def add(self, data: bytes) -> None:
        if self.size + len(data) > self._limit:
            self._start_saving()
            self._save(data[: max(SAVED_BYTES - self.size, 0)])
        if len(self._head) < self._limit:
            self._head += data[: self._limit - len(self._head)]
        self._tail = (self._tail + data)[-self._limit :]
        self.size += len(data)
        self._line_ends += data.count(b"\n")

    def render(self, room: int) -> str:
        """The output if it fits in `room` characters, or else its ends and where the rest is."""
        head = self._text(self._head)
        if self.size <= self._limit and len(head) <= room:
            return head.removesuffix("\n")
        self._start_saving()
        self.close()
        facts: dict[str, object] = {"total_lines": self.lines}
        facts["full_output"] = self._failure or self._path
        if self.size > SAVED_BYTES and not self._failure:
            facts["full_output_holds"] = f"the first {SAVED_BYTES >> 20} MiB"
        room = min(room - FRAME_CHARS, self._config.integer("execute.preview_bytes"), len(head))
        if b"\0" in self._head:
            facts["binary"] = "true"
            room = min(room, _BINARY_PREVIEW_CHARS)
        shown = preview(head, self._text(self._tail), self.size, room, **facts)
        if self.size <= self._limit:
            self.cut_chars = max(len(head.removesuffix("\n")) - len(shown), 0)
        return shown

    def close(self) -> None:
        if self._file is None or self._path is None:
            return
        self._file.close()
        self._file = None
        with suppress(OSError):
            # Mask in pieces, so that a huge output doesn't fill the worker's memory.
            stream, masked = MaskedStream(self._mask), bytearray()
            with self._path.open("rb") as saved:
                while piece := saved.read(_PIECE_BYTES):
                    masked += stream.feed(piece)
            masked += stream.finish()
            self._path.write_bytes(masked)

    def _text(self, data: bytes) -> str:
        return self._mask(output_text(data)) if data else ""

    def _start_saving(self) -> None:
        if self._path:
            return
        self._path = self._folder / f"{queue_stamp()}.{self.name}"
        try:
            _make_room(make_dir(self._folder))
            descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600)
            self._file = os.fdopen(descriptor, "wb", buffering=0)
        except (OSError, StorageError) as error:
            self._failure = f"not saved: {describe(error)}"
        self._save(self._head)

    def _save(self, data: bytes) -> None:
        try:
            if self._file and data and not self._failure:
                self._file.write(data)
        except OSError as error:
            self._failure = f"not saved: {describe(error)}"


def _make_room(folder: Path) -> None:
    used = SAVED_BYTES
    for path in sorted(folder.iterdir(), reverse=True):
        used += path.stat().st_size
        if used > _SESSION_BYTES:
            path.unlink(missing_ok=True)
