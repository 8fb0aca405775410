"""A text file as a model sees it, and changes to it that keep every other byte.

The model sees no BOM, `\\n` at each line's end, and U+FFFD for each byte that isn't valid.
"""

from __future__ import annotations

import re
from collections import defaultdict, deque

from chi.core.encoding import text_encoding
from chi.core.errors import ToolError

_REPLACEMENT = "\ufffd"


def keeping_invalid(codec: str) -> str:
    """The error handler that carries invalid input through decoding and back."""
    return "surrogatepass" if codec.startswith(("utf-16", "utf-32")) else "surrogateescape"


def visible(raw: str) -> str:
    text = raw.replace("\r\n", "\n")
    return text if text.isascii() else re.sub("[\ud800-\udfff]", _REPLACEMENT, text)


def split_lines(text: str) -> list[str]:
    """Split text into lines, keeping their ends. Only `\\n` ends a line, as for grep and sed."""
    *whole, rest = text.split("\n")
    return [line + "\n" for line in whole] + ([rest] if rest else [])


class Document:
    def __init__(self, data: bytes, codec: str) -> None:
        self._data, self._errors = data, keeping_invalid(codec)
        self._raw = data.decode(codec, self._errors)
        # Pieces are encoded without a BOM, and in the file's byte order.
        order = ("-le" if data[:1] == b"\xff" else "-be") if codec in ("utf-16", "utf-32") else ""
        self._codec = codec.removesuffix("-sig") + order
        # The offsets that the methods take are into this text.
        self.text = visible(self._raw)

    @classmethod
    def parse(cls, data: bytes) -> Document | None:
        """Decode a file, or return None if it isn't text."""
        codec = text_encoding(data)
        try:
            return cls(data, codec) if codec else None
        except UnicodeDecodeError:
            return None

    def replaced(self, start: int, stop: int, new: str) -> bytes:
        """Return the file's bytes with `new` in place of `text[start:stop]`."""
        start, stop = self._raw_offset(start), self._raw_offset(stop)
        # Copy the surrounding bytes as they are, since some encodings can spell a character two
        # ways.
        before, after = (
            self._data[: self._byte_offset(start)],
            self._data[self._byte_offset(stop) :],
        )
        if start == 0 and before:
            new = new.removeprefix("\ufeff")
        return before + self._encoded(self._in_style(new, start, stop)) + after

    def _byte_offset(self, raw_offset: int) -> int:
        return len(self._data) - len(self._encoded(self._raw[raw_offset:]))

    def _encoded(self, text: str) -> bytes:
        try:
            return text.encode(self._codec, self._errors)
        except UnicodeEncodeError as error:
            raise ToolError(
                f"the file is in {self._codec}, which has no {text[error.start]!r}; do without "
                f"it, or convert the file first with iconv -f {self._codec} -t utf-8"
            ) from error

    def _raw_offset(self, offset: int) -> int:
        lines_before = self.text.count("\n", 0, offset)
        column = offset - (self.text.rfind("\n", 0, offset) + 1)
        return len(self._raw) - len(self._raw.split("\n", lines_before)[-1]) + column

    def _in_style(self, new: str, start: int, stop: int) -> str:
        """Give `new` the file's line endings. A line that it repeats keeps its original bytes."""
        old, newline = self._raw[start:stop], self._newline_near(start, stop)
        originals = defaultdict[str, deque[str]](deque)
        for line in split_lines(old):
            originals[visible(line)].append(line)
        has_invalid_bytes = visible(old).count(_REPLACEMENT) > old.count(_REPLACEMENT)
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
        """The usual line ending of the replaced lines, else of their line, else of the file."""
        sample = self._raw[start:stop]
        if "\n" not in sample:
            sample = self._raw[stop : self._raw.find("\n", stop) + 1] or self._raw
        return "\r\n" if sample.count("\r\n") * 2 > sample.count("\n") else "\n"
