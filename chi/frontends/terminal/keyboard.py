"""Reading keys."""

from __future__ import annotations

import re
import sys

from prompt_toolkit.application import get_app
from prompt_toolkit.filters import Condition
from prompt_toolkit.input.vt100 import Vt100Input
from prompt_toolkit.key_binding import KeyPress

_PASTE_START, _PASTE_END = "\x1b[200~", "\x1b[201~"
# With extended keys on, tmux writes a control key as xterm does, or as CSI u.
_EXTENDED_KEY = r"\x1b\[(?:27;(\d{1,3});(\d{1,6})~|(\d{1,6})(?:;(\d{1,3}))?u)"
_CTRL = 4

# This tells Esc from Alt plus a key, which arrives as Esc with that key right behind it.
lone_escape = Condition(lambda: not get_app().key_processor.input_queue)


def pasted_text(data: str) -> str:
    """Decode a paste's extended keys and normalise its line breaks."""

    def decoded(key: re.Match[str]) -> str:
        modifiers, code = int(key[1] or key[4] or 1) - 1, int(key[2] or key[3])
        return chr(code & 0x1F if modifiers & _CTRL and code >= ord("@") else code)

    return re.sub("\r\n?", "\n", re.sub(_EXTENDED_KEY, decoded, data))


class Keyboard(Vt100Input):
    """Buffers a paste until it ends, or the parser would rescan it after every kilobyte."""

    def __init__(self) -> None:
        super().__init__(sys.stdin)
        self._paste: list[str] = []

    def read_keys(self) -> list[KeyPress]:
        data = self.stdin_reader.read()
        recent = "".join(self._paste[-len(_PASTE_END) :]) + data
        start, end = recent.rfind(_PASTE_START), recent.rfind(_PASTE_END)
        is_open = start > end or (bool(self._paste) and end < 0)
        self._paste.append(data)
        if is_open:
            return []
        self.vt100_parser.feed("".join(self._paste))
        self._paste = []
        keys, self._buffer = self._buffer, []
        return keys
