"""A large source's pack, kept between runs so that only what has changed is read again.

A kept pack is the texts, then a JSON table of the files, then the table's offset in 8 bytes.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from chi.plugin import ChiError
from chi.plugin.helpers import make_dir

from ..threads import Check
from .packs import Pack, PackedFile, appending, writing

# A smaller source is quick to read again, so it isn't cached.
_WORTH_KEEPING, _BYTES_WORTH_KEEPING = 500, 8 << 20


class Packed(NamedTuple):
    # Size, times and inode, which change when the file does.
    stamp: tuple[int, ...]
    # The text, or the reason why there is none.
    result: PackedFile | str
    # What the conversion to text lost, if anything.
    gaps: str = ""
    document: bool = False
    converted: bool = False

    @property
    def is_settled(self) -> bool:
        """Whether to cache the result.

        A failed document isn't, as its converter may be installed.
        """
        return not self.document or isinstance(self.result, PackedFile)


class PackCache:
    """The cache of one source. Its methods block, and its errors only cause a rescan."""

    def __init__(self, kept: Path, packs: Path, root: str, prefix: str) -> None:
        self._path = kept / hashlib.sha256(os.fsencode(f"{root}\0{prefix}")).hexdigest()[:24]
        self._packs = packs

    def take(self) -> dict[str, Packed]:
        """Return the cached files, and link their pack to where a sandbox may read it."""
        pack = Pack(str(self._packs / f"{os.urandom(8).hex()}.pack"))
        try:
            os.link(self._path, pack.path)
            os.utime(pack.path)
            with open(pack.path, "rb") as file:
                end = file.seek(-8, os.SEEK_END)
                start = file.seek(int.from_bytes(file.read(8)))
                rows = json.loads(file.read(max(0, end - start)))
            return {
                name: Packed(
                    tuple(stamp), PackedFile(pack, *text) if text else reason, gaps, document
                )
                for name, stamp, text, reason, gaps, document in rows
            }
        except (OSError, ValueError, TypeError, OverflowError):
            return {}

    def keep(self, files: Mapping[str, Packed], check: Check) -> dict[str, Packed]:
        """Cache the files in a pack of their own, so that no deleted file's text is kept."""
        texts = [file.result for file in files.values() if isinstance(file.result, PackedFile)]
        size, packs = sum(text.size for text in texts), {text.pack for text in texts}
        if len(files) < _WORTH_KEEPING and size < _BYTES_WORTH_KEEPING:
            with suppress(OSError):
                self._path.unlink()
            return dict(files)
        kept = {}
        rows: list[tuple[object, ...]] = []
        # On a first run they are in such a pack already.
        is_exact = len(packs) == 1 and os.path.getsize(texts[0].pack.path) == size
        with appending(texts[0].pack) if is_exact else writing(self._packs) as writer:
            for name, packed in files.items():
                check()
                stamp, result, gaps, document, converted = packed
                if isinstance(result, PackedFile):
                    result = writer.copy(result)
                    rows.append((name, stamp, result[1:], "", gaps, document))
                elif packed.is_settled:
                    rows.append((name, stamp, None, result, gaps, document))
                kept[name] = Packed(stamp, result, gaps, document, converted)
            path = writer.seal(json.dumps(rows).encode())
        with suppress(OSError, ChiError):
            make_dir(self._path.parent)
            os.link(path, spare := f"{path}.link")
            os.replace(spare, self._path)
        return kept
