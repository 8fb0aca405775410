"""What stands at a path at one moment, and how that changes."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Iterator
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

FILE, LINK, FOLDER, LEFT_OUT = "file", "link", "folder", "left out"

# A larger file is stored in pieces, so that two versions share the pieces that are equal.
PIECE_BYTES = 1 << 20
# How a file's `ref` starts if it names a list of pieces, or a hard link in the store.
PIECES, LINKED = "pieces:", "linked:"


class Version(NamedTuple):
    kind: str
    # A content's digest, a folder's tree, a link's target, or why it is left out.
    ref: str = ""
    # None if it isn't known.
    mode: int | None = None
    # In bytes. A folder's is that of all the stored files in it.
    size: int = 0
    # A file's inode. For what is left out, a number that survives a rename and no other change.
    identity: int = 0
    # The name of the store that holds the content.
    store: str = ""


class FileChange(NamedTuple):
    path: Path
    # None stands for nothing at that path.
    before: Version | None
    after: Version | None
    # The git folder that the path is part of, if any.
    repository: Path | None = None

    def reversed(self) -> FileChange:
        return self._replace(before=self.after, after=self.before)

    @property
    def is_folder(self) -> bool:
        return all(each is None or each.kind == FOLDER for each in (self.before, self.after))


def kind_of(version: Version | None) -> str | None:
    return version.kind if version else None


def same(one: Version | None, other: Version | None) -> bool:
    """Two folders are the same whatever they hold: each thing in them has its own version."""
    if one is None or other is None or one.kind != other.kind:
        return one is other
    if one.kind == LEFT_OUT:
        return one.identity == other.identity
    same_mode = one.mode == other.mode or None in (one.mode, other.mode)
    return same_mode and (one.kind == FOLDER or one.ref == other.ref)


def digest(data: bytes) -> str:
    return sha256(data).hexdigest()[:32]


def piece_list(digests: Iterable[str]) -> bytes:
    return " ".join(digests).encode()


def linked_ref(status: os.stat_result) -> str:
    return f"{LINKED}{status.st_ino}-{status.st_size}"


def left_out(reason: str, status: os.stat_result) -> Version:
    identity = hash((status.st_ino, status.st_size, status.st_mtime_ns))
    return Version(LEFT_OUT, reason, stat.S_IMODE(status.st_mode), status.st_size, identity)


def read_pieces(path: str | bytes | Path, size: int) -> Iterator[bytes]:
    """At least one, and no more than `size` bytes: the file may be growing."""
    # It may have become a link or a pipe since it was looked at.
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        for offset in range(0, max(size, 1), PIECE_BYTES):
            yield os.pread(descriptor, min(size - offset, PIECE_BYTES), offset)
    finally:
        os.close(descriptor)


def is_diverted(path: Path) -> bool:
    """Whether a folder above `path` has become a link, so that the path leads somewhere else."""
    folder = os.path.dirname(path)
    return os.path.realpath(folder) != folder


class OnDisk:
    """What is at a path now. A file is read only if its size leaves a doubt."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self.status = None if is_diverted(path) else os.lstat(path)
        except OSError:
            self.status = None

    @property
    def identity(self) -> int | None:
        """The file's identity, in the form that a left-out version has."""
        return left_out("", self.status).identity if self.status else None

    def holds(self, version: Version | None) -> bool:
        """Any folder stands for any other, whatever their modes."""
        status = self.status
        if version is None or status is None:
            return version is None and status is None
        if version.kind == LEFT_OUT:
            return self.identity == version.identity
        if version.kind == FOLDER:
            return stat.S_ISDIR(status.st_mode)
        if version.ref.startswith(LINKED) and version.kind == FILE:
            return version.ref == linked_ref(status)
        if version.kind == FILE and version.size != status.st_size:
            return False
        return same(self.version, version)

    @cached_property
    def version(self) -> Version | None:
        """The version on the disk. Its content is hashed, but not stored."""
        if (status := self.status) is None:
            return None
        mode = stat.S_IMODE(status.st_mode)
        try:
            if stat.S_ISDIR(status.st_mode):
                return Version(FOLDER, "", mode)
            if stat.S_ISLNK(status.st_mode):
                return Version(LINK, os.readlink(self._path))
            if stat.S_ISREG(status.st_mode):
                pieces = list(map(digest, read_pieces(self._path, status.st_size)))
                ref = pieces[0] if len(pieces) == 1 else PIECES + digest(piece_list(pieces))
                return Version(FILE, ref, mode, status.st_size, status.st_ino)
        except OSError:
            pass
        return left_out("unreadable", status)
