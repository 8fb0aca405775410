"""A bundle's files, read from a folder or an archive and checked before any is written."""

from __future__ import annotations

import io
import os
import stat
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from chi.bundles.manifest import MANIFEST
from chi.core.errors import ChiError, describe
from chi.core.files import storing

MAX_BYTES = 64 * 1024 * 1024
MAX_FILES = 2000
_CLUTTER = ("__pycache__", "__MACOSX", "node_modules")
_COMPRESSORS = ((b"\x1f\x8b", "gzip"), (b"BZh", "bz2"), (b"\xfd7zXZ", "lzma"))


class File(NamedTuple):
    data: bytes
    executable: bool = False


Files = dict[str, File]


class _Reader:
    def __init__(self, source: Path) -> None:
        self.source = source
        self.files: Files = {}
        self._room = MAX_BYTES
        self._entries = 0

    def refuse(self, problem: str) -> ChiError:
        return ChiError(f"{self.source} can't be a bundle: {problem}; nothing was installed")

    def too_large(self) -> ChiError:
        return self.refuse(f"it holds over {MAX_BYTES >> 20} MiB or {MAX_FILES:,} files")

    def add(self, name: str, mode: int, opener: Callable[[], IO[bytes] | None]) -> None:
        path = PurePosixPath(name.replace("\\", "/"))
        if path.is_absolute() or ".." in path.parts or not name.isprintable():
            raise self.refuse(f"the path {name!r} leads outside its folder, or is not text")
        if stat.S_ISDIR(mode) or any(map(_is_clutter, path.parts)):
            return
        if not stat.S_ISREG(mode) or (stream := opener()) is None:
            raise self.refuse(f"{name} is a link or a special file")
        with stream:
            # Limit the read itself, since the sizes that an archive states can't be trusted.
            data = stream.read(self._room + 1)
        self._room -= len(data)
        self._entries += 1
        if self._room < 0 or self._entries > MAX_FILES:
            raise self.too_large()
        self.files[str(path)] = File(data, bool(mode & stat.S_IXUSR))


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name in _CLUTTER


def read_folder(folder: Path) -> Files:
    reader, root = _Reader(folder), folder.resolve()
    if not (folder / MANIFEST).is_file():
        raise reader.refuse(f"it has no {MANIFEST} (`chi bundle new NAME` writes one)")
    with storing(folder, "read"):
        for parent, folders, names in os.walk(root):
            folders[:] = [name for name in folders if not _is_clutter(name)]
            for path in (Path(parent, name) for name in sorted(names + folders)):
                if _is_clutter(path.name):
                    continue
                inside = path.is_file() and path.resolve().is_relative_to(root)
                mode = (path.stat() if inside else path.lstat()).st_mode
                reader.add(str(path.relative_to(root)), mode, partial(io.FileIO, path))
    return reader.files


def read_archive(path: Path) -> Files:
    reader = _Reader(path)
    with storing(path, "read"), path.open("rb") as file:
        head = file.read(8)
        if os.fstat(file.fileno()).st_size > MAX_BYTES:
            raise reader.too_large()
    try:
        (_read_zip if head.startswith(b"PK") else _read_tar)(reader, head)
    except ChiError:
        raise
    except Exception as error:  # Each of the five archive formats raises exceptions of its own.
        raise reader.refuse(f"it is not a sound zip or tar file ({describe(error)})") from error
    files = reader.files
    tops = {name.partition("/")[0] for name in files}
    if MANIFEST not in files and len(tops) == 1:
        files = {name.partition("/")[2]: file for name, file in files.items()}
    if MANIFEST not in files:
        raise reader.refuse(f"it has no {MANIFEST}")
    return files


def _read_zip(reader: _Reader, head: bytes) -> None:
    import zipfile

    with zipfile.ZipFile(reader.source) as archive:
        for entry in archive.infolist():
            # With other compression methods, zipfile may unpack any amount at once.
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise reader.refuse(f"{entry.filename} is not packed with deflate")
            mode = stat.S_IFDIR if entry.is_dir() else entry.external_attr >> 16
            mode |= 0 if stat.S_IFMT(mode) else stat.S_IFREG
            reader.add(entry.filename, mode, partial(archive.open, entry))


def _read_tar(reader: _Reader, head: bytes) -> None:
    import tarfile

    module = next((name for mark, name in _COMPRESSORS if head.startswith(mark)), "io")
    # Decompress here with a limit, because tarfile would read a header of any size.
    with import_module(module).open(reader.source, "rb") as stream:
        data = stream.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise reader.too_large()
    with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as archive:
        for entry in archive:
            kind = stat.S_IFREG if entry.isfile() else stat.S_IFDIR if entry.isdir() else 0
            reader.add(entry.name, kind | entry.mode & 0o777, partial(archive.extractfile, entry))
