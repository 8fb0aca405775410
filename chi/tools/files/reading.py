"""What `read` returns: a file's numbered lines, a range of them, its two ends, or an image."""

from __future__ import annotations

import io
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO, TYPE_CHECKING

from chi.core.encoding import SAMPLE_BYTES, text_encoding
from chi.core.errors import ChiError, ToolError
from chi.core.preview import FRAME_CHARS, cut_note, preview
from chi.core.text import plural
from chi.engine.tool import ToolResult
from chi.sessions.images import is_image, store_image
from chi.tools.files.notebooks import Notebook, is_notebook
from chi.tools.files.seen import Sighting, content_digest
from chi.workspace.conversion.converter import Converter, is_document
from chi.workspace.disk import locate, not_found, regular_file
from chi.workspace.document import keeping_invalid, split_lines, visible

if TYPE_CHECKING:
    from chi.config.load import Config

# `write` and `edit` refuse a larger file.
MAX_EDITED_BYTES = 32 << 20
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
    """Carries out one call of `read`."""

    def __init__(self, cwd: Path, name: str, config: Config, room: int, sidecar: Path) -> None:
        self._name, self._config, self._room, self._sidecar = name, config, room, sidecar
        self._path = locate(cwd, name)
        status = regular_file(self._path, name)
        if status is None:
            raise not_found(self._path, name)
        self._size = status.st_size
        # Which part of the file the result shows. The digest is filled in at the end.
        self._shown = Sighting("")

    @property
    def is_quick(self) -> bool:
        """Whether reading the file is faster than starting a thread.

        A size of 0 doesn't count, as that may be a kernel file whose read blocks.
        """
        return 0 < self._size <= _QUICK_BYTES and not is_document(self._path)

    def read(self, start: int | None, end: int | None) -> ToolResult:
        try:
            with self._path.open("rb") as file:
                if not 0 < self._size <= MAX_EDITED_BYTES:
                    return self._content(file, start, end)
                data = file.read()  # Given the limit, `read` would first allocate all of it.
            result = self._content(io.BytesIO(data), start, end)
        except UnicodeDecodeError:
            raise self._binary() from None
        except OSError as error:
            raise ToolError(f"could not read {self._name}: {error.strerror or error}") from error
        sighting = self._shown._replace(digest=content_digest(data))
        return replace(result, seen=sighting.of(self._path))

    def _content(self, file: IO[bytes], start: int | None, end: int | None) -> ToolResult:
        if is_document(self._path):
            return self._rendition(self._converted(), start, end)
        head = file.read(SAMPLE_BYTES)
        if is_image(head[:12]):
            return self._image()
        if (codec := text_encoding(head)) is None:
            raise self._binary()
        file.seek(0)
        with io.TextIOWrapper(file, codec, keeping_invalid(codec), newline="\n") as text:
            if is_notebook(self._path.name):
                if notebook := Notebook.parse(text.read()):
                    # Leave a quarter of the room for line numbers.
                    return self._rendition(notebook.shown(self._room * 3 // 4), start, end)
                text.seek(0)
            return self._part(text, start, end)

    def _part(self, text: IO[str], start: int | None, end: int | None) -> ToolResult:
        limit = min(map(self._config.integer, ("read.truncate_at_bytes", "read.hard_max_bytes")))
        if start is None and end is None and self._size > limit:
            return self._ends(text)
        return self._lines(text, *line_range(start, end))

    def _rendition(self, text: str, start: int | None, end: int | None) -> ToolResult:
        """Show text that was converted from the file, whose line numbers aren't the file's."""
        self._size = len(text.encode(errors="replace"))
        result = self._part(io.StringIO(text, newline="\n"), start, end)
        self._shown = self._shown._replace(lines=())
        return result

    def _converted(self) -> str:
        try:
            with Converter() as converter:
                return converter.convert(self._path).annotated
        except ChiError as error:
            raise ToolError(f"could not read {self._name}: {error}") from error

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
        self._shown = Sighting("", whole=True)
        size = f"{image.extra['width']}x{image.extra['height']}"
        return ToolResult(f"Image {self._name} ({image.mime}, {size})", images=(image,))

    def _ends(self, file: IO[str]) -> ToolResult:
        most = self._config.integer("read.hard_max_bytes")
        if self._size > most:
            raise ToolError(
                f"{self._name} is too large to read whole ({self._size} bytes; the limit is "
                f"{most}). Give start_line and end_line, or search it with a command"
            )
        lines = split_lines(visible(file.read(most)))
        text = "".join(f"{number}\t{line}" for number, line in enumerate(lines, 1))
        room = min(self._room - FRAME_CHARS, self._config.integer("read.preview_bytes"), len(text))
        rest = "read it with start_line and end_line"
        return ToolResult(
            preview(text, text, self._size, room, total_lines=len(lines), rest=rest), cut=True
        )

    def _lines(self, file: IO[str], start: int, end: int | None) -> ToolResult:
        kept: list[str] = []
        chars = number = last = 0
        # Count only this far, since counting the rest of a huge file would mean reading all of it.
        counted = max(self._config.integer("read.hard_max_bytes"), self._room)
        for number, piece in _numbered(file):
            if chars > counted or (end is not None and number > end):
                break
            if number >= start:
                if number > last:
                    piece, last = f"{number}\t{piece}", number
                if chars <= self._room:
                    kept.append(piece)
                chars += len(piece) - 1 if piece.endswith("\r\n") else len(piece)
        if start > max(number, 1):
            raise past_the_end(self._name, start, number)
        text = visible("".join(kept))
        if chars > self._room:
            return self._cut(text, start, chars if chars <= counted else f"at least {chars}")
        self._shown = Sighting("", [(start, last)], whole=start == 1 and last == number)
        if end is not None and end > number:
            note = f"[end_line {end} is past the end: the file has {plural(number, 'line')}]"
            return ToolResult(text.removesuffix("\n") + "\n" + note)
        return ToolResult(text or "(empty file)")

    def _cut(self, text: str, first_line: int, total_chars: int | str) -> ToolResult:
        """Cut the text between lines, so that the model can go on from a known line."""
        shown = text[: max(self._room - _CUT_NOTE_CHARS, 1)]
        if lines := shown.count("\n"):
            shown = shown[: shown.rfind("\n")]
            advice = f"[go on with start_line={first_line + lines}]"
            self._shown = Sighting("", [(first_line, first_line + lines - 1)])
        else:
            advice = f"[line {first_line} is longer than this; see the rest with cut -c]"
        return ToolResult(f"{shown}\n{advice}\n{cut_note(len(shown), total_chars)}", cut=True)


def _numbered(file: IO[str]) -> Iterator[tuple[int, str]]:
    """Yield lines with their numbers. A huge line comes in several pieces."""
    number = 1
    while piece := file.readline(_PIECE_CHARS):
        yield number, piece
        if piece.endswith("\n"):
            number += 1
