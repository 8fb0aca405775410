"""What `read` returns: a file, a range of its lines, its two ends, or an image."""

from __future__ import annotations

import io
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING

from chi.core.encoding import SAMPLE_BYTES, text_encoding
from chi.core.errors import ChiError, ToolError
from chi.core.preview import FRAME_CHARS, cut_note, preview
from chi.core.text import plural
from chi.engine.tool import ToolResult
from chi.sessions.images import is_image, store_image
from chi.workspace.conversion.converter import Converter, is_document
from chi.workspace.disk import locate, not_found, regular_file
from chi.workspace.document import keeping_invalid, visible

if TYPE_CHECKING:
    from chi.config.load import Config

_QUICK_BYTES = 1 << 16
_PIECE_CHARS = 1 << 20
_CUT_NOTE_CHARS = 160


def line_range(start: int | None, end: int | None) -> tuple[int, int | None]:
    start = 1 if start is None else start
    if start < 1:
        raise ToolError(f"lines count from 1, so start_line can't be {start}")
    if end is not None and end < start:
        raise ToolError(f"end_line {end} is before start_line {start}")
    return start, end


def past_the_end(name: str, start: int, lines: int) -> ToolError:
    return ToolError(f"start_line {start} is past the end of {name} ({plural(lines, 'line')})")


class Reader:
    def __init__(self, cwd: Path, name: str, config: Config, room: int, sidecar: Path) -> None:
        self._name, self._config, self._room, self._sidecar = name, config, room, sidecar
        self._path = locate(cwd, name)
        status = regular_file(self._path, name)
        if status is None:
            raise not_found(self._path, name)
        self._size = status.st_size

    @property
    def is_quick(self) -> bool:
        """Reading it takes less than starting a thread. Size 0 may be a kernel file that blocks."""
        return 0 < self._size <= _QUICK_BYTES and not is_document(self._path)

    def read(self, start: int | None, end: int | None) -> ToolResult:
        if is_document(self._path):
            return self._part(self._converted(), start, end)
        try:
            with self._path.open("rb") as file:
                head = file.read(SAMPLE_BYTES)
                if is_image(head[:12]):
                    return self._image()
                if (codec := text_encoding(head)) is None:
                    raise self._binary()
                file.seek(0)
                with io.TextIOWrapper(file, codec, keeping_invalid(codec), newline="\n") as text:
                    return self._part(text, start, end)
        except UnicodeDecodeError:
            raise self._binary() from None
        except OSError as error:
            raise ToolError(f"could not read {self._name}: {error.strerror or error}") from error

    def _part(self, text: IO[str], start: int | None, end: int | None) -> ToolResult:
        if start is None and end is None:
            return self._whole(text)
        return self._lines(text, *line_range(start, end))

    def _converted(self) -> IO[str]:
        try:
            with Converter() as converter:
                text = converter.convert(self._path).annotated
        except ChiError as error:
            raise ToolError(f"could not read {self._name}: {error}") from error
        self._size = len(text.encode())
        return io.StringIO(text, newline="\n")

    def _binary(self) -> ToolError:
        return ToolError(
            f"{self._name} is a binary file ({self._size} bytes), not text; "
            "inspect it with a command such as file or od"
        )

    def _image(self) -> ToolResult:
        try:
            image = store_image(self._sidecar, self._path, self._config, source="tool")
        except ChiError as error:
            raise ToolError(str(error)) from error
        size = f"{image.extra['width']}x{image.extra['height']}"
        return ToolResult(f"Image {self._name} ({image.mime}, {size})", images=(image,))

    def _whole(self, file: IO[str]) -> ToolResult:
        most = self._config.integer("read.hard_max_bytes")
        if self._size > most:
            raise ToolError(
                f"{self._name} is too large to read whole ({self._size} bytes; the limit is "
                f"{most}). Give start_line and end_line, or search it with a command"
            )
        text = visible(file.read(most))
        if self._size <= self._config.integer("read.truncate_at_bytes"):
            return self._fitted(text, 1, len(text))
        room = min(self._room - FRAME_CHARS, self._config.integer("read.preview_bytes"), len(text))
        lines = text.count("\n") + (not text.endswith("\n"))
        rest = "read it with start_line and end_line"
        return ToolResult(
            preview(text, text, self._size, room, total_lines=lines, rest=rest), cut=True
        )

    def _lines(self, file: IO[str], start: int, end: int | None) -> ToolResult:
        kept: list[str] = []
        chars = number = labelled = 0
        # Counting what is left out of a huge file would mean reading all of it.
        counted = max(self._config.integer("read.hard_max_bytes"), self._room)
        for number, piece in _numbered(file):
            if chars > counted or (end is not None and number > end):
                break
            if number >= start:
                if number > labelled:
                    piece, labelled = f"{number}\t{piece}", number
                kept += [piece] * (chars <= self._room)
                chars += len(piece) - piece.endswith("\r\n")
        if start > max(number, 1):
            raise past_the_end(self._name, start, number)
        text = visible("".join(kept))
        if end is not None and end > number and chars <= self._room:
            note = f"[end_line {end} is past the end: the file has {plural(number, 'line')}]"
            return ToolResult(text.removesuffix("\n") + "\n" + note)
        return self._fitted(text, start, chars, exact=chars <= counted)

    def _fitted(self, text: str, first_line: int, chars: int, *, exact: bool = True) -> ToolResult:
        """Cut between lines, so that the model can go on from a known one."""
        if chars <= self._room:
            return ToolResult(text or "(empty file)")
        shown = text[: max(self._room - _CUT_NOTE_CHARS, 1)]
        if lines := shown.count("\n"):
            shown = shown[: shown.rfind("\n")]
            advice = f"[go on with start_line={first_line + lines}]"
        else:
            advice = f"[line {first_line} is longer than this; see the rest with cut -c]"
        total = chars if exact else f"at least {chars}"
        return ToolResult(f"{shown}\n{advice}\n{cut_note(len(shown), total)}", cut=True)


def _numbered(file: IO[str]) -> Iterator[tuple[int, str]]:
    """Lines with their numbers; a huge line comes in pieces."""
    number = 1
    while piece := file.readline(_PIECE_CHARS):
        yield number, piece
        number += piece.endswith("\n")
