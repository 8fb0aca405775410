"""Context on disk. Text is written once, into a pack, and shared by every version that has it.

A pack is counted by reference: its file lasts exactly as long as some entry of some context
does. So an edit or a new source makes a new version, and runs that hold the old one keep it.
"""

from __future__ import annotations

import hashlib
import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, Any, NamedTuple

from chi.plugin.helpers import estimate_tokens

from ..guest.corpus import TEXT_PATH

_BLOCK_BYTES = 256 << 10


class Pack:
    def __init__(self, path: str) -> None:
        self.path = path
        self.delete = weakref.finalize(self, Path(path).unlink, missing_ok=True)


class PackedFile(NamedTuple):
    """The location of one file's UTF-8 text in a pack."""

    pack: Pack
    offset: int
    size: int
    chars: int
    sha256: str

    @property
    def tokens(self) -> int:
        return estimate_tokens(self.chars)

    def read(self, start: int, size: int) -> bytes:
        with open(self.pack.path, "rb", buffering=0) as file:
            return os.pread(file.fileno(), min(size, self.size - start), self.offset + start)

    def blocks(self) -> Iterator[bytes]:
        return (self.read(start, _BLOCK_BYTES) for start in range(0, self.size, _BLOCK_BYTES))

    def line_blocks(self) -> Iterator[str]:
        """The text in blocks of whole lines, each without its last line break."""
        rest: list[bytes] = []
        for block in self.blocks():
            whole, line_break, tail = block.rpartition(b"\n")
            if line_break:
                yield b"".join([*rest, whole]).decode()
                rest = []
            rest.append(tail)
        if last := b"".join(rest):
            yield last.decode()

    def lines(self) -> Iterator[str]:
        return (line for block in self.line_blocks() for line in block.split("\n"))


class PackWriter:
    def __init__(self, pack: Pack, file: IO[bytes]) -> None:
        self._pack = pack
        self._file = file
        self._sources: dict[Pack, int] = {}

    def add(self, blocks: Iterable[str]) -> PackedFile:
        offset, chars, digest = self._file.tell(), 0, hashlib.sha256()
        for block in blocks:
            data = block.encode(errors="replace")
            self._file.write(data)
            digest.update(data)
            chars += len(block)
        return PackedFile(self._pack, offset, self._file.tell() - offset, chars, digest.hexdigest())

    def copy(self, entry: PackedFile) -> PackedFile:
        if entry.pack is self._pack:
            return entry
        if entry.pack not in self._sources:
            self._sources[entry.pack] = os.open(entry.pack.path, os.O_RDONLY)
        offset = self._file.tell()
        for start in range(0, entry.size, _BLOCK_BYTES):
            size = min(_BLOCK_BYTES, entry.size - start)
            self._file.write(os.pread(self._sources[entry.pack], size, entry.offset + start))
        return PackedFile(self._pack, offset, *entry[2:])

    def seal(self, table: bytes) -> str:
        """End the pack with `table` and its offset, durably. Returns its path."""
        self._file.writelines([table, self._file.tell().to_bytes(8)])
        self._file.flush()
        os.fsync(self._file.fileno())
        return self._pack.path

    def close(self) -> None:
        for descriptor in self._sources.values():
            os.close(descriptor)


@contextmanager
def writing(folder: Path) -> Iterator[PackWriter]:
    """Write a new pack that only its owner can read. A failed write deletes it."""
    descriptor, path = tempfile.mkstemp(".pack", dir=folder)
    pack = Pack(path)
    try:
        with open(descriptor, "wb") as file, closing(PackWriter(pack, file)) as writer:
            yield writer
    except BaseException:
        pack.delete()
        raise


@contextmanager
def appending(pack: Pack) -> Iterator[PackWriter]:
    with open(pack.path, "ab") as file, closing(PackWriter(pack, file)) as writer:
        yield writer


class PackUpdate(NamedTuple):
    changed: Mapping[str, PackedFile]
    removed: Sequence[str] = ()

    def to_wire(self) -> dict[str, Any]:
        entries = [
            (path, entry.sha256, entry.pack.path, entry.offset, entry.size)
            for path, entry in self.changed.items()
        ]
        return {"entries": entries, "removed": self.removed}


class ContextVersion:
    """One version of a context. It never changes."""

    def __init__(self, entries: Mapping[str, PackedFile], *, text: bool = False) -> None:
        self.entries = entries
        # If True, the REPL gets one string and not a list of files.
        self.text = text

    @classmethod
    def of_text(cls, entry: PackedFile) -> ContextVersion:
        return cls({TEXT_PATH: entry}, text=True)

    @cached_property
    def digest(self) -> str:
        """A hash that changes when any file is changed, added, removed or renamed."""
        rows = sorted(f"{path}\0{entry.sha256}\0" for path, entry in self.entries.items())
        return hashlib.sha256("".join(rows).encode(errors="replace")).hexdigest()

    @cached_property
    def size(self) -> int:
        return sum(entry.size for entry in self.entries.values())

    @cached_property
    def tokens(self) -> int:
        return sum(entry.tokens for entry in self.entries.values())

    def after(self, change: PackUpdate) -> ContextVersion:
        entries = {**self.entries, **change.changed}
        for path in change.removed:
            entries.pop(path, None)
        return ContextVersion(entries, text=self.text and list(entries) == [TEXT_PATH])

    def changes_to(self, entries: Mapping[str, PackedFile]) -> PackUpdate:
        old = self.entries
        changed = {
            path: entry
            for path, entry in entries.items()
            if (was := old.get(path)) is not entry and (was is None or was.sha256 != entry.sha256)
        }
        return PackUpdate(changed, [path for path in old if path not in entries])

    def under(self, prefixes: Sequence[str]) -> ContextVersion:
        starts = tuple(prefix.removeprefix("./") for prefix in prefixes)
        kept = {path: entry for path, entry in self.entries.items() if path.startswith(starts)}
        return ContextVersion(kept, text=self.text)

    def to_wire(self) -> dict[str, Any]:
        return {**PackUpdate(self.entries).to_wire(), "text": self.text}
