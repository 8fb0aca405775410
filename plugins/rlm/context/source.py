"""One file or folder of a context, packed again only where it has changed."""

from __future__ import annotations

import codecs
import io
import os
import stat
from collections.abc import Callable, Container, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from chi.plugin import ChiError
from chi.plugin.helpers import (
    Converter,
    is_document,
    is_secret_file,
    list_files,
    plural,
    text_encoding,
    well_formed,
)

from ..threads import Check
from .pack_cache import PackCache, Packed
from .packs import PackWriter, writing

_MAX_SOURCE_BYTES = 2 << 30
_MASKED_TABLE_BYTES = 4 << 20
_MAX_FILES = 200_000
_BLOCK_BYTES = 1 << 20
_BUILT = ("build", "coverage", "dist", "target", "vendor")


class SkippedError(ChiError):
    """Raised with the reason why a file is left out."""


def text_blocks(file: IO[bytes], check: Check) -> Iterator[str]:
    """Decode a stream a block at a time, with `\\n` line ends and no BOM."""
    data = file.read(_BLOCK_BYTES)
    if (encoding := text_encoding(data)) is None:
        raise SkippedError("binary")
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)("replace"), True)
    size, unfinished = 0, ""
    while data:
        check()
        if (size := size + len(data)) > _MAX_SOURCE_BYTES:
            raise SkippedError(f"larger than {_MAX_SOURCE_BYTES >> 30} GiB")
        # A block ends with a line if it can, so that no secret is cut before it is masked.
        text = unfinished + decoder.decode(data)
        end = text.rfind("\n") + 1 or len(text)
        block, unfinished = text[:end], text[end:]
        yield block
        data = file.read(_BLOCK_BYTES)
    yield unfinished + decoder.decode(b"", final=True)


class Source:
    def __init__(
        self,
        root: str,
        prefix: str,
        packs: Path,
        pack_cache: PackCache | None,
        unlisted: Container[str],
        mask: Callable[[str], str],
    ) -> None:
        """`root` is a real path. `prefix` starts the names of a folder's files, or names a file."""
        self.root = root
        self.prefix = prefix
        self.files: dict[str, Packed] = {}
        self._named = not os.path.isdir(root)
        self._packs, self._mask = packs, mask
        self._pack_cache = pack_cache
        self._unlisted = () if self._named else unlisted

    def scan(self, check: Check) -> None:
        """Bring `files` up to date. If this fails, they stay as they were."""
        # Only the first scan uses the cache: later ones follow edits, and must be quick.
        pack_cache = self._pack_cache
        known = pack_cache.take() if pack_cache else self.files
        files = self._updated(known, check)
        if pack_cache and not _same(known, files):
            files = pack_cache.keep(files, check)
        self.files, self._pack_cache = files, None

    def _updated(self, known: dict[str, Packed], check: Check) -> dict[str, Packed]:
        files: dict[str, Packed] = {}
        with ExitStack() as stack:
            writer, converter = None, stack.enter_context(Converter())
            for name, path, stamp in self._stat_files(check):
                packed = known.get(name)
                if packed is None or packed.stamp != stamp:
                    writer = writer or stack.enter_context(writing(self._packs))
                    try:
                        real = self._vetted(path)
                        if is_document(real):
                            packed = _document(real, stamp, converter, writer, self._mask, check)
                        else:
                            packed = self._text(real, stamp, writer, check)
                    except SkippedError as reason:
                        packed = Packed(stamp, str(reason))
                files[name] = packed
        return files

    def _stat_files(self, check: Check) -> list[tuple[str, str, tuple[int, ...]]]:
        if not os.path.exists(self.root):
            return []
        found: list[tuple[str, str, tuple[int, ...]]] = []
        size = 0
        base = self.root if self._named else os.path.join(self.root, "")
        for name in [""] if self._named else self._names():
            check()
            if (path := base + name) in self._unlisted:
                continue
            try:
                status = os.lstat(path)
                if stat.S_ISLNK(status.st_mode) and os.path.exists(path):
                    status = os.stat(path)
            except OSError:
                continue
            stamp = (status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
            found.append((well_formed(self.prefix + name), path, stamp))
            # A large binary file is never read, so it doesn't count towards the limit.
            if status.st_size <= _BLOCK_BYTES or _starts_as_text(path):
                size += status.st_size
            if size > _MAX_SOURCE_BYTES:
                raise self._too_much()
        return found

    def _names(self) -> list[str]:
        names, complete = list_files(Path(self.root), most=_MAX_FILES, skip=_BUILT)
        if not complete:
            raise self._too_much()
        return names

    def _too_much(self) -> ChiError:
        return ChiError(
            f"{self.root} holds more than {_MAX_FILES:,} files or {_MAX_SOURCE_BYTES >> 30} GiB "
            "of text, or takes too long to list; name the parts that matter"
        )

    def _text(self, real: str, stamp: tuple[int, ...], writer: PackWriter, check: Check) -> Packed:
        try:
            descriptor = os.open(real, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        except OSError as error:
            raise SkippedError(f"unreadable: {error.strerror}") from error
        lost = 0
        # Masking a large table takes ten times as long as a query, so the query's result is masked
        # instead.
        is_large_table = stamp[0] > _MASKED_TABLE_BYTES and real.lower().endswith((".csv", ".tsv"))

        def counted(block: str) -> str:
            nonlocal lost
            lost += block.count("\ufffd")
            return block if is_large_table else self._mask(block)

        with open(descriptor, "rb") as file:
            entry = writer.add(map(counted, text_blocks(file, check)))
            if lost:  # The file may have been saved with that character in it.
                file.seek(0)
                blocks = iter(lambda: file.read(_BLOCK_BYTES), b"")
                lost -= min(lost, sum(block.count("\ufffd".encode()) for block in blocks))
        return Packed(stamp, entry, plural(lost, "damaged character") if lost else "")

    def _vetted(self, path: str) -> str:
        """Return a file's real path, or raise `SkippedError` if it may not be read."""
        if is_secret_file(path):
            raise SkippedError("secret")
        real = os.path.realpath(path)
        if real != path and not real.startswith(os.path.join(self.root, "")):
            raise SkippedError("a link that leads outside the source")
        if real != path and is_secret_file(real):
            raise SkippedError("a link to a secret")
        if not os.path.isfile(real):
            raise SkippedError("not a regular file")
        return real


def _document(
    real: str,
    stamp: tuple[int, ...],
    converter: Converter,
    writer: PackWriter,
    mask: Callable[[str], str],
    check: Check,
) -> Packed:
    try:
        text, gaps, cached = converter.convert(Path(real), check)
    except ChiError as error:
        return Packed(stamp, str(error), document=True)
    return Packed(
        stamp, writer.add([mask(text)]), "; ".join(gaps), document=True, converted=not cached
    )


def _same(known: dict[str, Packed], files: dict[str, Packed]) -> bool:
    return known == files or known == {name: f for name, f in files.items() if f.is_settled}


def _starts_as_text(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            return text_encoding(file.read(4096)) is not None
    except OSError:
        return False
