"""A text file as a model sees it, and changes to it that keep every other byte.

The model sees no BOM, `\\n` at each line's end, and U+FFFD for each byte that isn't valid.
"""

from __future__ import annotations

import codecs
import re
from collections import defaultdict, deque
from typing import NamedTuple

from chi.core.errors import ToolError

SNIFF_BYTES = 8192
_REPLACEMENT = "\ufffd"
# A text file may use a few of these as separators; compressed data has them all.
_CONTROLS = (*range(1, 7), *range(14, 27), *range(28, 32))
_MOST_CONTROLS = 8
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)


class Encoding(NamedTuple):
    mark: bytes
    codec: str

    @classmethod
    def of(cls, head: bytes) -> Encoding | None:
        """None for a file that isn't text."""
        for mark, codec in _MARKS:
            if head.startswith(mark):
                return cls(mark, codec)
        head = head[:SNIFF_BYTES]
        is_binary = b"\0" in head or sum(code in head for code in _CONTROLS) > _MOST_CONTROLS
        return None if is_binary else cls(b"", "utf-8")

    @property
    def errors(self) -> str:
        """What carries invalid input through decoding and back."""
        return "surrogateescape" if self.codec == "utf-8" else "surrogatepass"


def visible(raw: str) -> str:
    text = raw.replace("\r\n", "\n")
    return text if text.isascii() else re.sub("[\ud800-\udfff]", _REPLACEMENT, text)


def split_lines(text: str) -> list[str]:
    """With their ends. Only `\\n` ends a line, as for grep and sed."""
    *whole, rest = text.split("\n")
    return [line + "\n" for line in whole] + ([rest] if rest else [])


class Document:
    def __init__(self, encoding: Encoding, raw: str) -> None:
        self._encoding, self._raw = encoding, raw
        # Offsets, everywhere below, are into this.
        self.text = visible(raw)

    @classmethod
    def parse(cls, data: bytes) -> Document | None:
        """None for what isn't text."""
        if (encoding := Encoding.of(data)) is None:
            return None
        try:
            return cls(encoding, data[len(encoding.mark) :].decode(encoding.codec, encoding.errors))
        except UnicodeDecodeError:
            return None

    def replaced(self, start: int, stop: int, new: str) -> bytes:
        """The file with `new` in place of `text[start:stop]`."""
        start, stop = self._raw_offset(start), self._raw_offset(stop)
        raw = self._raw[:start] + self._in_style(new, start, stop) + self._raw[stop:]
        return self._encoding.mark + raw.encode(self._encoding.codec, self._encoding.errors)

    def _raw_offset(self, offset: int) -> int:
        lines_before = self.text.count("\n", 0, offset)
        column = offset - (self.text.rfind("\n", 0, offset) + 1)
        return len(self._raw) - len(self._raw.split("\n", lines_before)[-1]) + column

    def _in_style(self, new: str, start: int, stop: int) -> str:
        """A line that `new` repeats keeps its bytes, and the others get the local line ending."""
        old, newline = self._raw[start:stop], self._newline_near(start, stop)
        originals = defaultdict[str, deque[str]](deque)
        for line in split_lines(old):
            originals[visible(line)].append(line)
        has_invalid_bytes = visible(old).count(_REPLACEMENT) > old.count(_REPLACEMENT)
        if start == 0 and self._encoding.mark:
            new = new.removeprefix("\ufeff")
        lines = []
        for line in split_lines(new):
            if line.endswith("\r\n"):
                lines.append(line)
            elif originals.get(line):
                lines.append(originals[line].popleft())
            elif has_invalid_bytes and _REPLACEMENT in line:
                raise ToolError(
                    f"{_REPLACEMENT} stands for bytes that aren't UTF-8, and this would lose them. "
                    f"Use edit on a piece of the line without {_REPLACEMENT}"
                )
            else:
                lines.append(line.replace("\n", newline))
        return "".join(lines)

    def _newline_near(self, start: int, stop: int) -> str:
        """That of most of the replaced lines, else of their line, else of the file."""
        sample = self._raw[start:stop]
        if "\n" not in sample:
            sample = self._raw[stop : self._raw.find("\n", stop) + 1] or self._raw
        return "\r\n" if sample.count("\r\n") * 2 > sample.count("\n") else "\n"
