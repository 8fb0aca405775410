"""Converting each format to pieces of Markdown, with a `Gap` for whatever can't be read."""

from __future__ import annotations

import io
import posixpath
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple
from xml.etree.ElementTree import tostring

from chi.core.errors import ChiError
from chi.core.files import decode_text
from chi.core.html_text import html_text
from chi.core.text import plural
from chi.workspace.conversion.package import Package, link_of, resolved, text_of
from chi.workspace.conversion.pdf_pages import is_mostly_picture, page_text
from chi.workspace.conversion.sheets import Workbook
from chi.workspace.conversion.tables import markdown_table

_PAGES_NAMED = 12


class Gap(NamedTuple):
    what: str


Pieces = Iterator[str | Gap]


def pieces_of(path: Path) -> Pieces:
    return _FORMATS[path.name.rpartition(".")[2].lower()](path.read_bytes())


def _markdown(data: bytes, kind: Literal["docx", "pptx", "rtf", "xlsx"]) -> str:
    import anydoc

    # The only other choice for `ocr` would upload the file.
    return anydoc.to_markdown_bytes(data, kind, ocr="reject")


def _labelled(label: str, texts: Iterable[str]) -> Pieces:
    return (f"{label}: {text}" for text in dict.fromkeys(texts) if text)


def _comments(package: Package, part: str) -> Pieces:
    for comments in package.related(part, "comments").values():
        for node in package.xml(comments).iter():
            if node.tag.endswith(("}comment", "}cm")):
                cell = f" on {node.get('ref')}" if node.get("ref") else ""
                yield from _labelled(f"Comment{cell}", [text_of(node)])


def _unreadable_parts(package: Package) -> Pieces:
    if pictures := package.count("media"):
        yield Gap(plural(pictures, "picture"))
    # Skip charts: each embeds a workbook, but its numbers are read from the chart itself.
    parts = [name for name in package.namelist() if name.endswith(".xml") and "chart" not in name]
    kinds = ("oleObject", "package", "aFChunk")
    if embedded := sum(len(package.related(part, *kinds)) for part in parts):
        yield Gap(plural(embedded, "embedded file"))


def _docx(data: bytes) -> Pieces:
    package = Package(data)
    yield _markdown(data, "docx")
    for margin in ("header", "footer"):
        parts = package.related(package.main, margin).values()
        yield from _labelled(margin.title(), (text_of(package.xml(part)) for part in parts))
    yield from _comments(package, package.main)
    yield from _unreadable_parts(package)


def _pptx(data: bytes) -> Pieces:
    """Convert a deck one slide at a time, since anydoc doesn't say where a slide ends."""
    package, rest = Package(data), io.BytesIO()
    main = package.main
    with zipfile.ZipFile(rest, "w") as copy:
        for name in set(package.namelist()) - {main}:
            copy.writestr(name, b"" if "/media/" in name else package.read(name))
    deck, parts = package.xml(main), package.related(main, "slide")
    for order in deck.findall("{*}sldIdLst"):
        for number, slide in enumerate(list(order), 1):
            order[:], alone = [slide], io.BytesIO(rest.getvalue())
            with zipfile.ZipFile(alone, "a") as copy:
                copy.writestr(main, tostring(deck))
            yield f"## Slide {number}"
            yield _markdown(alone.getvalue(), "pptx")
            yield from _comments(package, parts[link_of(slide)])
    yield from _unreadable_parts(package)


def _xlsx(data: bytes) -> Pieces:
    package = Package(data)
    book, parts = package.xml(package.main), package.related(package.main, "worksheet")
    sheets = {s.attrib["name"]: parts.get(link_of(s)) for s in book.findall(".//{*}sheet")}
    # openpyxl finds no sheets in a Strict file.
    if is_strict := "purl.oclc.org" in book.tag:
        yield _markdown(data, "xlsx")
    workbook = None if is_strict else Workbook(data)
    for name, part in sheets.items():
        if part is None:
            continue
        if workbook:
            yield f"## {name}"
            yield from map(markdown_table, workbook.tables(name, package.read(part)))
        yield from _comments(package, part)
        drawings = package.related(part, "drawing").values()
        yield from _labelled("Text box", (text_of(package.xml(drawing)) for drawing in drawings))
    yield from _unreadable_parts(package)


def _pdf(data: bytes) -> Pieces:
    from pypdf import PdfReader

    reader = PdfReader(io.BytesIO(data))
    if reader.is_encrypted and not reader.decrypt(""):
        raise ChiError("it has a password; save it again without")
    blank, pictured = [], []
    for number, page in enumerate(reader.pages, 1):
        notes = [note.get_object() for note in page.annotations or ()]
        comments = [str(note["/Contents"]) for note in notes if note and "/Contents" in note]
        if not (text := page_text(page)).strip():
            blank.append(number)
        elif is_mostly_picture(page, text):
            pictured.append(number)
        if text.strip() or comments:
            yield f"## Page {number}\n\n{text}"
            yield from _labelled("Comment", comments)
    fields = [(name, field.value) for name, field in (reader.get_fields() or {}).items()]
    yield "\n".join(f"{name}: {value}" for name, value in fields if isinstance(value, str))
    if len(blank) == len(reader.pages):
        raise ChiError("it has no text; a scan needs OCR first")
    for pages, what in ((blank, "no text"), (pictured, "a picture and little text")):
        if pages:
            named = ", ".join(map(str, pages[:_PAGES_NAMED]))
            more = ", …" if len(pages) > _PAGES_NAMED else ""
            yield Gap(f"{plural(len(pages), 'page')} with {what}, perhaps scanned: {named}{more}")


def _epub(data: bytes) -> Pieces:
    book = Package(data)
    index = book.xml("META-INF/container.xml").findall(".//{*}rootfile")[0].attrib["full-path"]
    contents = book.xml(index)
    files = {item.get("id"): item.attrib["href"] for item in contents.findall(".//{*}item")}
    for chapter in contents.findall(".//{*}itemref"):
        name = resolved(posixpath.dirname(index), files[chapter.get("idref")])
        markup = decode_text(book.read(name))
        # Skip the head. XHTML may self-close a title or a script there, which an HTML parser leaves
        # open.
        body = markup[max(0, markup.find("<body")) :]
        yield from html_text(body, mark_headings=True).split("\n")


def _rtf(data: bytes) -> Pieces:
    yield _markdown(data, "rtf")
    groups = {"headers": rb"header[lrf]?", "footers": rb"footer[lrf]?", "comments": rb"annotation"}
    for what, word in {**groups, "pictures": rb"pict"}.items():
        if re.search(rb"\\%b(?![a-z])" % word, data):
            yield Gap(f"its {what}")


_FORMATS: dict[str, Callable[[bytes], Pieces]] = {
    **dict.fromkeys(("docx", "docm"), _docx),
    **dict.fromkeys(("pptx", "pptm"), _pptx),
    **dict.fromkeys(("xlsx", "xlsm"), _xlsx),
    "pdf": _pdf,
    "epub": _epub,
    "rtf": _rtf,
}
