"""The Ctrl-O screen, which shows each call's full output and follows a running one."""

from __future__ import annotations

import re
import sys
from contextlib import suppress

from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.layout import HSplit, Layout, Window

from chi.client.view.items import Call
from chi.client.view.outputs import full_output
from chi.client.view.stored import read_page
from chi.client.view.transcript import Transcript
from chi.core.errors import ChiError
from chi.frontends.terminal import blocks, styles
from chi.frontends.terminal.keyboard import lone_escape
from chi.frontends.terminal.lines import Line, clean, clip, wrap
from chi.frontends.terminal.screen import Screen, rows_window

_REFRESH_SECONDS = 0.2
_MAX_COLOURED_LINES = 20_000
_END = sys.maxsize
_KEYS = "Ctrl-O ← earlier · → later · ↑↓ Space scroll · Esc closes"


class OutputViewer:
    def __init__(self, screen: Screen, transcript: Transcript) -> None:
        self._screen, self._transcript = screen, transcript
        self._stored: list[Call] = []
        # The cursor for the next page of stored calls. It is False once there are no more.
        self._before: int | bool | None = None
        self._shown: Call | None = None
        self._lines: list[Line | str] = []
        # The index of the first line on screen. `_END` keeps the last line in view.
        self._top = 0
        self._id = ""
        self._load_page()
        self._step(-1)

    @property
    def is_empty(self) -> bool:
        return not self._id

    async def run(self) -> None:
        layout = Layout(HSplit([rows_window(self._rows), Window()]))
        application = self._screen.application(
            layout, self._bindings(), full_screen=True, refresh_interval=_REFRESH_SECONDS
        )
        await application.run_async()

    def _calls(self) -> dict[str, Call]:
        live = (item for item in self._transcript.items if isinstance(item, Call))
        return {call.id: call for call in (*self._stored, *live)}

    def _step(self, by: int) -> None:
        """Move to another call, wrapping around at either end."""
        while by < 0 and next(iter(self._calls()), "") == self._id and self._before is not False:
            self._load_page()
        if calls := self._calls():
            names = list(calls)
            at = names.index(self._id) if self._id in calls else 0
            self._id = names[(at + by) % len(names)]
            self._top = _END if calls[self._id].status == "running" else 0

    def _load_page(self) -> None:
        before, self._before = self._before, False
        with suppress(ChiError):
            page = read_page(self._transcript.session_id, before)
            self._stored[:0] = [item for item in page.items if isinstance(item, Call)]
            self._before = page.before or False

    def _rows(self) -> list[Line]:
        calls, width, height = self._calls(), self._screen.width(), self._height()
        call = calls.get(self._id) or self._shown
        assert call
        if call is not self._shown:
            self._shown, self._lines = call, _lines_of(call, width)
        top = min(self._top, self._last_top())
        body = [
            row for at in range(len(self._lines))[top : top + height] for row in self._wrapped(at)
        ]
        place = f"{top + 1:,}/{len(self._lines):,}"
        number = f"call {[*calls, call.id].index(call.id) + 1} of {len(calls)}"
        return [
            blocks.tool_line(call, [number + ("+" if self._before is not False else "")], width),
            *(body + [[]] * height)[:height],
            clip([(styles.DIM, f"{place} · {_KEYS}")], width),
        ]

    def _wrapped(self, at: int) -> list[Line]:
        line = self._lines[at]
        return wrap([(styles.PLAIN, line)] if isinstance(line, str) else line, self._screen.width())

    def _height(self) -> int:
        return max(self._screen.size.rows - 2, 1)

    def _last_top(self) -> int:
        """Return the top line of the last screenful."""
        top, room = len(self._lines), self._height()
        while top and (room := room - len(self._wrapped(top - 1))) >= 0:
            top -= 1
        return min(top, len(self._lines) - 1)

    def _scroll(self, lines: int) -> None:
        last = self._last_top()
        top = max(min(self._top, last) + lines, 0)
        self._top = _END if top >= last else top

    def _page(self, direction: int) -> None:
        """Scroll by one screenful, counting wrapped rows so that none are skipped."""
        at, room, lines = min(self._top, self._last_top()), self._height(), 0
        if direction < 0:
            at -= 1
        while 0 <= at < len(self._lines):
            room -= len(self._wrapped(at))
            if room < 0:
                break
            at, lines = at + direction, lines + 1
        self._scroll(direction * max(lines, 1))

    def _bindings(self) -> KeyBindings:
        keys = KeyBindings()
        for names, action in (
            (("c-o", "left"), lambda _: self._step(-1)),
            (("right",), lambda _: self._step(1)),
            (("up", "k"), lambda _: self._scroll(-1)),
            (("down", "j", "enter"), lambda _: self._scroll(1)),
            (("pageup", "b"), lambda _: self._page(-1)),
            (("pagedown", " "), lambda _: self._page(1)),
            (("home", "g"), lambda _: self._scroll(-_END)),
            (("end", "G"), lambda _: self._scroll(_END)),
        ):
            for name in names:
                keys.add(name)(action)
        for name in ("escape", "q", "c-c", "c-d"):
            keys.add(name, eager=lone_escape)(lambda event: event.app.exit())
        return keys


def _lines_of(call: Call, width: int) -> list[Line | str]:
    """Split a call's output into lines, breaking any that could be taller than the screen."""
    size = 4 * width
    text = re.sub(
        rf"(?m)^.{{{size + 1},}}", lambda long: _broken(long[0], size), clean(full_output(call))
    )
    lines: list[Line | str] = [*text.rstrip("\n").split("\n")]
    if len(lines) <= _MAX_COLOURED_LINES:
        lines = [*blocks.output(text)]
    return [*lines, *(blocks.diff(clean(call.diff), width) if call.diff else ())]


def _broken(line: str, size: int) -> str:
    return "\n".join(line[at : at + size] for at in range(0, len(line), size))
