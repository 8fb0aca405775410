"""Runs a program on a pseudo-terminal, and keeps an emulated screen of what it draws."""

import contextlib
import fcntl
import os
import select
import struct
import subprocess
import termios
import time

import pyte

ENTER, TAB, ESCAPE, BACKSPACE = "\r", "\t", "\x1b", "\x7f"
UP, DOWN = "\x1b[A", "\x1b[B"


def ctrl(letter):
    return chr(ord(letter.upper()) - 64)


def pasted(text):
    return f"\x1b[200~{text}\x1b[201~"


class _Screen(pyte.Screen):
    """Adds what pyte lacks: scrollback, the bell, faint text and the alternate screen."""

    def __init__(self, columns, rows):
        self.scrollback, self.bells, self._ordinary = [], 0, None
        super().__init__(columns, rows)

    def cells(self, row):
        return [self.buffer[row][column] for column in range(self.columns)]

    def index(self):
        if self.cursor.y == self.lines - 1 and not self._ordinary:
            self.scrollback.append(self.cells(0))
        super().index()

    def bell(self, *_):
        self.bells += 1

    def select_graphic_rendition(self, *codes, **options):
        # chi never blinks, so that attribute stands for faint.
        super().select_graphic_rendition(*(5 if code == 2 else code for code in codes), **options)

    def set_mode(self, *modes, **options):
        if 1049 in modes:
            rows = {row: dict(cells) for row, cells in self.buffer.items()}
            self._ordinary = rows, self.cursor.x, self.cursor.y
            self.erase_in_display(2)
        super().set_mode(*modes, **options)

    def reset_mode(self, *modes, **options):
        if 1049 in modes and self._ordinary:
            (rows, self.cursor.x, self.cursor.y), self._ordinary = self._ordinary, None
            self.buffer.clear()
            for row, cells in rows.items():
                self.buffer[row].update(cells)
        super().reset_mode(*modes, **options)


def _text(cells):
    return "".join(cell.data for cell in cells).rstrip()


class Terminal:
    """It reads only while it is asked to wait, so one left alone is a stalled terminal."""

    def __init__(self, command, *, cwd, env=None, columns=80, rows=24):
        self.screen = _Screen(columns, rows)
        self.raw = bytearray()
        self._stream = pyte.ByteStream(self.screen)
        self._master, device = os.openpty()
        self.resize(columns, rows)
        self.process = subprocess.Popen(
            list(map(str, command)),
            stdin=device,
            stdout=device,
            stderr=device,
            cwd=cwd,
            env=os.environ | {"TERM": "xterm-256color"} | (env or {}),
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY),
        )
        os.close(device)

    @property
    def cells(self):
        """Every row of the scrollback and of the screen."""
        return [*self.screen.scrollback, *map(self.screen.cells, range(self.screen.lines))]

    @property
    def text(self):
        return "\n".join(map(_text, self.cells)).rstrip()

    @property
    def lines(self):
        return self.text.split("\n")

    def cell_at(self, text):
        """The first cell of the last place where `text` stands on a row."""
        row = next(row for row in reversed(self.cells) if text in _text(row))
        return [cell for cell in row if cell.data][_text(row).index(text)]

    def type(self, keys):
        data = keys.encode()
        while data:
            data = data[os.write(self._master, data) :]

    def send(self, line):
        self.type(line + ENTER)

    def resize(self, columns, rows):
        self.screen.resize(rows, columns)
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def read(self, timeout=0.05):
        """What the program wrote next, without drawing it."""
        if select.select([self._master], [], [], timeout)[0]:
            with contextlib.suppress(OSError):
                data = os.read(self._master, 1 << 16)
                self.raw += data
                return data
        return b""

    def until(self, condition, timeout=40):
        """Draw whole frames until `condition()` holds."""
        deadline = time.monotonic() + timeout
        while self.raw.rfind(b"\x1b[?2026h") > self.raw.rfind(b"\x1b[?2026l") or not condition():
            assert time.monotonic() < deadline, f"it never happened; the screen:\n{self.text}"
            self._stream.feed(self.read())
        return self

    def sees(self, text, times=1):
        return self.until(lambda: self.text.count(text) >= times)

    def idle(self):
        """Wait for an empty draft above a status line that shows no activity."""
        return self.until(lambda: self.lines[-2:-1] == ["›"] and self.lines[-1].startswith("  "))

    def exit_code(self):
        self.until(lambda: self.process.poll() is not None)
        while data := self.read(0):
            self._stream.feed(data)
        assert b"Traceback" not in self.raw, self.text
        return self.process.returncode

    def close(self):
        with self.process:
            self.process.kill()
        os.close(self._master)
