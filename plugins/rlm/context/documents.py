"""PDF, Office, EPUB, RTF and CSV files as Markdown."""

from __future__ import annotations

import hashlib
import io
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from chi.plugin import ChiError
from chi.plugin.helpers import (
    decode_text,
    describe,
    html_text,
    missing_extra,
    one_line,
    write_atomic,
)

LARGEST_DOCUMENT = 64 << 20
_LARGEST_UNPACKED = 512 << 20


def is_document(path: str) -> bool:
    return path[path.rfind(".") :].lower() in _CONVERTERS


def convert(path: str, status: os.stat_result, cache: Path) -> tuple[str, bool]:
    """The Markdown, and whether it had to be made. `status` was taken before any reading."""
    cached = cache / f"{hashlib.sha256(os.fsencode(path)).hexdigest()[:32]}.md"
    stamp = f"{status.st_size} {status.st_mtime_ns}\n".encode()
    with suppress(OSError, UnicodeDecodeError):
        data = cached.read_bytes()
        if data.startswith(stamp):
            return data[len(stamp) :].decode(), False
    suffix = path[path.rfind(".") :].lower()
    try:
        if suffix in _ARCHIVES:
            _check_archive(path)
        text = "\n\n".join(filter(None, _CONVERTERS[suffix](path)))
    except ImportError as error:
        raise missing_extra("documents", f"reading {suffix} files") from error
    except Exception as error:
        # Each library has its own ways to fail on a damaged file.
        raise ChiError(f"could not be converted: {one_line(describe(error), 120)}") from error
    with suppress(ChiError):
        write_atomic(cached, [stamp, text.encode(errors="replace")], sync=False)
    return text, True


def _check_archive(path: str) -> None:
    import zipfile

    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > _LARGEST_UNPACKED:
            raise ChiError(f"it unpacks to more than {_LARGEST_UNPACKED >> 20} MiB")


def _table(rows: Iterable[Sequence[Any]]) -> str:
    lines: list[str] = []
    for row in rows:
        cells = ["" if cell is None else one_line(str(cell)).replace("|", "\\|") for cell in row]
        if any(cells):
            lines.append(f"| {' | '.join(cells)} |")
            if len(lines) == 1:
                lines.append("|" + " --- |" * len(cells))
    return "\n".join(lines)


def _csv(path: str) -> Iterator[str]:
    import csv

    text = decode_text(Path(path).read_bytes())
    # Spreadsheets in many countries save with semicolons.
    delimiter = max(",;\t", key=text[:10_000].partition("\n")[0].count)
    try:
        yield _table(csv.reader(io.StringIO(text), delimiter=delimiter))
    except csv.Error:
        yield text


def _pdf(path: str) -> Iterator[str]:
    import logging

    from pypdf import PdfReader

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    for number, page in enumerate(PdfReader(path).pages, 1):
        yield f"## Page {number}\n\n{page.extract_text()}"


def _docx(path: str) -> Iterator[str]:
    from docx import Document
    from docx.table import Table

    for block in Document(path).iter_inner_content():
        if isinstance(block, Table):
            yield _table([cell.text for cell in row.cells] for row in block.rows)
        else:
            kind, _, level = ((block.style and block.style.name) or "").partition(" ")
            heading = kind == "Heading" and level.isdigit()
            yield f"{'#' * int(level)} {block.text}" if heading else block.text


def _xlsx(path: str) -> Iterator[str]:
    from openpyxl import load_workbook

    book = load_workbook(path, read_only=True, data_only=True)
    try:
        for sheet in book.worksheets:
            yield f"## {sheet.title}\n\n{_table(sheet.iter_rows(values_only=True))}"
    finally:
        book.close()


def _pptx(path: str) -> Iterator[str]:
    from pptx import Presentation

    for number, slide in enumerate(Presentation(path).slides, 1):
        yield f"## Slide {number}"
        yield from _shapes(slide.shapes)
        if slide.has_notes_slide:
            yield from _shapes(slide.notes_slide.shapes)


def _shapes(shapes: Iterable[Any]) -> Iterator[str]:
    for shape in shapes:
        if shape.has_text_frame:
            yield shape.text_frame.text
        elif getattr(shape, "has_table", False):
            yield _table([cell.text for cell in row.cells] for row in shape.table.rows)
        else:
            yield from _shapes(getattr(shape, "shapes", ()))


def _epub(path: str) -> Iterator[str]:
    import posixpath
    import zipfile
    from urllib.parse import unquote
    from xml.etree.ElementTree import fromstring

    with zipfile.ZipFile(path) as book:
        container = fromstring(book.read("META-INF/container.xml"))
        index = container.findall(".//{*}rootfile")[0].attrib["full-path"]
        package = fromstring(book.read(index))
        files = {item.get("id"): item.attrib["href"] for item in package.findall(".//{*}item")}
        for chapter in package.findall(".//{*}itemref"):
            name = posixpath.join(posixpath.dirname(index), unquote(files[chapter.get("idref")]))
            markup = decode_text(book.read(posixpath.normpath(name)))
            # XHTML may close a title or a script in its opening tag, which HTML would read on past.
            body = markup[max(0, markup.find("<body")) :]
            yield from html_text(body, mark_headings=True).split("\n")


def _rtf(path: str) -> Iterator[str]:
    from striprtf.striprtf import rtf_to_text

    markup = Path(path).read_bytes().decode("cp1252", "replace")
    yield rtf_to_text(markup, errors="replace")  # type: ignore[no-untyped-call]


_ARCHIVES = {".docx": _docx, ".xlsx": _xlsx, ".pptx": _pptx, ".epub": _epub}
_CONVERTERS: dict[str, Callable[[str], Iterator[str]]] = {
    **_ARCHIVES,
    ".pdf": _pdf,
    ".rtf": _rtf,
    ".csv": _csv,
}
