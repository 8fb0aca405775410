"""Server-sent events, however their bytes are split across reads."""

from __future__ import annotations

# An event's name, which is often empty, and its data.
SseEvent = tuple[str, str]


class SseDecoder:
    """Splits a stream into events.

    It works on bytes, so that only CR and LF end a line and no character is cut in two.
    """

    def __init__(self) -> None:
        self._partial = bytearray()
        self._after_cr = False
        self._name = ""
        self._data: list[bytes] = []

    def feed(self, chunk: bytes) -> list[SseEvent]:
        if not chunk:
            return []
        continues_crlf, self._after_cr = self._after_cr, chunk.endswith(b"\r")
        if continues_crlf:
            chunk = chunk.removeprefix(b"\n")
        whole = max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1
        if not whole:
            self._partial += chunk
            return []
        lines = (bytes(self._partial) + chunk[:whole]).splitlines()
        self._partial = bytearray(chunk[whole:])
        return self._read(lines)

    def close(self) -> list[SseEvent]:
        """Return the last event if no blank line followed it. It may have been cut short."""
        return self._read([bytes(self._partial), b""])

    def _read(self, lines: list[bytes]) -> list[SseEvent]:
        events = []
        for line in lines:
            if not line:
                if self._data or self._name == "error":
                    events.append((self._name, b"\n".join(self._data).decode(errors="replace")))
                self._name, self._data = "", []
                continue
            field, _, value = line.partition(b":")
            if field == b"data":
                self._data.append(value.removeprefix(b" "))
            elif line.startswith(b"{"):
                # A gateway may send a bare error, or a whole reply, after its keep-alives.
                self._data.append(line)
            elif field == b"event":
                self._name = value.decode(errors="replace").strip()
            elif field == b"error":  # Older llama.cpp sends errors in this field.
                events.append(("error", value.decode(errors="replace")))
        return events
