"""Reading keys."""

from __future__ import annotations

import sys

from prompt_toolkit.application import get_app
from prompt_toolkit.filters import Condition
from prompt_toolkit.input.vt100 import Vt100Input
from prompt_toolkit.key_binding import KeyPress

_PASTE_START, _PASTE_END = "\x1b[200~", "\x1b[201~"

# Alt and a key arrive together, as Esc and that key.
lone_escape = Condition(lambda: not get_app().key_processor.input_queue)


class Keyboard(Vt100Input):
    """Hands the parser a paste whole. It would search all of it again after every kilobyte."""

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
