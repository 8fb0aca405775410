"""Reading a zipped document's parts directly, for the comments and margins that converters skip."""

from __future__ import annotations

import io
import posixpath
import zipfile
from collections.abc import Iterator
from urllib.parse import unquote
from xml.etree.ElementTree import Element, fromstring

from chi.core.errors import ChiError

_MAX_UNPACKED_BYTES = 512 << 20
_OLE = b"\xd0\xcf\x11\xe0"
# Text that was deleted or moved away, and a second copy for older programs.
_UNSEEN = ("del", "moveFrom", "Fallback", "pPr")
_BREAKS = {"p": "\n", "br": "\n", "tab": "\t", "noBreakHyphen": "-"}


class Package(zipfile.ZipFile):
    def __init__(self, data: bytes) -> None:
        # Set this first, because `ZipFile.__del__` fails on an object that was never opened.
        self.fp = None
        if data.startswith(_OLE):
            raise ChiError("it has a password, or an older format; save it again without")
        super().__init__(io.BytesIO(data))
        if sum(member.file_size for member in self.infolist()) > _MAX_UNPACKED_BYTES:
            raise ChiError(f"it unpacks to more than {_MAX_UNPACKED_BYTES >> 20} MiB")

    @property
    def main(self) -> str:
        return next(iter(self.related("", "officeDocument").values()))

    def xml(self, part: str) -> Element:
        return fromstring(self.read(part))

    def related(self, part: str, *kinds: str) -> dict[str, str]:
        """Return the parts of these kinds that `part` refers to, by relationship id."""
        folder, name = posixpath.split(part)
        index = posixpath.join(folder, "_rels", f"{name}.rels")
        links = self.xml(index) if index in self.NameToInfo else ()
        targets = {
            link.attrib["Id"]: resolved(folder, link.attrib["Target"])
            for link in links
            if link.attrib["Type"].rpartition("/")[2] in kinds
        }
        return {key: target for key, target in targets.items() if target in self.NameToInfo}

    def count(self, folder: str) -> int:
        return sum(f"/{folder}/" in name and not name.endswith("/") for name in self.namelist())


def resolved(folder: str, target: str) -> str:
    return posixpath.normpath(posixpath.join("/", folder, unquote(target))).lstrip("/")


def link_of(element: Element) -> str:
    """Return an element's `r:id`, whose namespace differs in Strict files."""
    return next(value for name, value in element.attrib.items() if name.endswith("}id"))


def text_of(element: Element) -> str:
    return "".join(_runs(element)).strip()


def _runs(element: Element) -> Iterator[str]:
    name = element.tag.rpartition("}")[2]
    if name in ("t", "text"):
        yield element.text or ""
    for child in () if name in _UNSEEN else element:
        yield from _runs(child)
    yield _BREAKS.get(name, "")
