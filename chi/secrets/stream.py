"""Masks output that arrives in pieces, any of which may end in the middle of a secret."""

from __future__ import annotations

import re
from collections.abc import Callable

from chi.secrets.shapes import KEY_BEGINS

_MAX_HELD_LENGTH = 1 << 16


class MaskedStream:
    """Masks and passes on whole lines. Other bytes stay as they were, valid UTF-8 or not."""

    def __init__(self, mask: Callable[[str], str]) -> None:
        self._mask = mask
        self._held = b""
        # The start of an unfinished private key, without which its later lines can't be recognised.
        self._open_key = ""

    def feed(self, data: bytes) -> bytes:
        data = self._held + data
        end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        if len(data) - end > _MAX_HELD_LENGTH:
            end = max(data.rfind(b" ") + 1, len(data) - _MAX_HELD_LENGTH // 2)
        self._held = data[end:]
        return self._masked(data[:end])

    def pause(self) -> bytes:
        """After a silence, release the unfinished line, unless it may end inside a value."""
        return b"" if re.search(rb"[=_/+-]\S*\Z|\w{12}\Z", self._held[-200:]) else self.finish()

    def finish(self) -> bytes:
        data, self._held = self._held, b""
        return self._masked(data)

    def _masked(self, data: bytes) -> bytes:
        if not data:
            return b""
        text = data.decode(errors="surrogateescape")
        if self._open_key or "PRIVATE KEY" in text:
            so_far = self._open_key + text
            self._mask(so_far)  # This teaches the masker the key's lines.
            unfinished = re.search(f"(?s){KEY_BEGINS}(?!.*-----END).{{0,20000}}\\Z", so_far)
            self._open_key = unfinished[0] if unfinished else ""
        return self._mask(text).encode(errors="surrogateescape")
