"""A live area at the bottom of the ordinary screen, with finished rows printed above it."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

from prompt_toolkit.application import Application, get_app
from prompt_toolkit.data_structures import Point, Size
from prompt_toolkit.key_binding import KeyBindingsBase
from prompt_toolkit.layout import AnyContainer, HSplit, Layout, UIContent, UIControl, Window
from prompt_toolkit.layout.mouse_handlers import MouseHandlers
from prompt_toolkit.layout.screen import Char, WritePosition
from prompt_toolkit.layout.screen import Screen as Cells
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.styles import Attrs, Style
from prompt_toolkit.utils import is_dumb_terminal

from chi.core.text import printable
from chi.frontends.terminal import styles
from chi.frontends.terminal.keyboard import Keyboard
from chi.frontends.terminal.lines import Line

_BEGIN_FRAME, _END_FRAME = "\x1b[?2026h", "\x1b[?2026l"
_STYLE = Style.from_dict(styles.WIDGETS)


def can_draw() -> bool:
    streams = (sys.stdin, sys.stdout)
    return all(stream and stream.isatty() for stream in streams) and not is_dumb_terminal()


class Screen:
    def __init__(self) -> None:
        self._output = _FramedOutput(sys.stdout, _size, os.environ.get("TERM"), enable_cpr=False)
        self._output.write_raw("\r")  # Overwrite keys that were echoed during start-up.
        self._waiting: list[Line] = []

    @property
    def size(self) -> Size:
        return self._output.get_size()

    def width(self) -> int:
        """Return the usable width.

        The last column is left out, as terminals treat it differently.
        """
        return max(self.size.columns - 1, 8)

    def show(self, rows: list[Line]) -> None:
        """Add rows to the scrollback with the next frame."""
        self._waiting += rows

    def ring(self) -> None:
        self._output.bell()

    def send(self, sequence: str) -> None:
        """Write an escape sequence that draws nothing."""
        self._output.write_raw(sequence)
        self._output.flush()

    def application(
        self, layout: Layout, keys: KeyBindingsBase, **options: Any
    ) -> Application[Any]:
        application: Application[Any] = Application(
            layout,
            key_bindings=keys,
            style=_STYLE,
            input=Keyboard(),
            output=self._output,
            color_depth=ColorDepth.from_env(),
            erase_when_done=True,
            terminal_size_polling_interval=None,
            **options,
        )
        application.ttimeoutlen = 0.05
        return application

    def begin_frame(self, application: Application[Any]) -> None:
        self._output.hold()
        if self._waiting:
            application.renderer.erase()
            self.print_waiting()

    def end_frame(self) -> None:
        self._output.release()

    def print_waiting(self) -> None:
        output = self._output
        depth = ColorDepth.from_env() or output.get_default_color_depth()
        rows, self._waiting = self._waiting, []
        for row in rows:
            current = styles.PLAIN
            for style, text in row:
                if style != current:
                    output.set_attributes(_attributes(style), depth)
                    current = style
                output.write(printable(text))
            output.write_raw("\x1b[0m\r\n" if current else "\r\n")
        output.flush()


def _size() -> Size:
    try:
        columns, rows = os.get_terminal_size(1)
    except OSError:
        columns = rows = 0
    return Size(rows or 24, columns or 80)


@cache
def _attributes(style: str) -> Attrs:
    return _STYLE.get_attrs_for_style_str(style)


class _FramedOutput(Vt100_Output):
    """Erasing, printing and redrawing reach the terminal in one write, so nothing flickers."""

    _held = False

    def hold(self) -> None:
        self._held = True
        self.write_raw(_BEGIN_FRAME)

    def release(self) -> None:
        self._held = False
        self.write_raw(_END_FRAME)
        self.flush()

    def flush(self) -> None:
        if not self._held:
            super().flush()

    def erase_down(self) -> None:
        # This is called at a row's start. The cursor moves right first, because tmux treats `ESC [
        # J` in the screen's first cell as `clear` and copies the live area into its history.
        self.write_raw("\x1b[K\x1b[C\x1b[J\r")


class StrayOutput(io.StringIO):
    """Captures what a worker in this process prints, which would corrupt the live area."""

    def __init__(self, take_line: Callable[[str], object]) -> None:
        super().__init__()
        self._take_line, self._unfinished = take_line, ""

    def write(self, text: str) -> int:
        *lines, self._unfinished = (self._unfinished + text).split("\n")
        for line in lines:
            self._take_line(line)
        return len(text)


class LiveArea(HSplit):
    """Parks the terminal's cursor on the first row whenever there is text above it.

    A resize erases the live area by moving up from the cursor. Some terminals have rewrapped the
    rows in between by then and some have not, so only a distance of zero is always right.
    """

    def __init__(self, parts: list[AnyContainer]) -> None:
        super().__init__([*parts, Window()], window_too_small=Window())

    def write_to_screen(
        self,
        screen: Cells,
        mouse_handlers: MouseHandlers,
        write_position: WritePosition,
        parent_style: str,
        erase_bg: bool,
        z_index: int | None,
    ) -> None:
        super().write_to_screen(
            screen, mouse_handlers, write_position, parent_style, erase_bg, z_index
        )
        window = get_app().layout.current_window
        at = screen.get_cursor_position(window)
        if at.y > 1:  # The first row is blank.
            row = screen.data_buffer[at.y]
            row[at.x] = Char(row[at.x].char, "reverse")
            screen.set_cursor_position(window, Point(0, 0))
            screen.show_cursor = False


class _Rows(UIControl):
    def __init__(self, rows: Callable[[], list[Line]]) -> None:
        self._rows = rows

    def create_content(self, width: int, height: int) -> UIContent:
        rows = self._rows()
        return UIContent(lambda index: list(rows[index]), len(rows), show_cursor=False)

    def preferred_height(self, *_: Any, **__: Any) -> int:
        return len(self._rows())


def rows_window(rows: Callable[[], list[Line]]) -> Window:
    """A window exactly as high as its rows."""
    return Window(_Rows(rows), dont_extend_height=True)
