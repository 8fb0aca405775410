"""The user's files: finding them, saying what they are, and replacing them safely."""

from __future__ import annotations

import os
import stat
from contextlib import suppress
from functools import cache
from io import FileIO
from pathlib import Path

from chi.core.errors import ToolError
from chi.core.files import storing, sync_file, write_atomic
from chi.core.text import nearest

_KINDS = {
    stat.S_IFDIR: "a folder",
    stat.S_IFIFO: "a FIFO (named pipe)",
    stat.S_IFCHR: "a device",
    stat.S_IFBLK: "a device",
    stat.S_IFSOCK: "a socket",
}
_LISTED_ENTRIES = 40


def locate(cwd: Path, name: str) -> Path:
    """Resolve a path to the file itself, behind any symlinks."""
    if not name.strip():
        raise ToolError("the path is empty")
    return Path(os.path.realpath(os.path.join(cwd, os.path.expanduser(as_on_disk(cwd, name)))))


def as_on_disk(cwd: Path, name: str) -> str:
    """Return `name` as it is spelled on disk, which may differ in Unicode form or kind of space.

    If no path or several paths fit, `name` is returned unchanged.
    """
    if name.isascii() and " " not in name:
        return name
    if os.path.lexists(cwd / (path := Path(os.path.expanduser(name)))):
        return name
    found = [Path()]
    for part in path.parts:
        if part in ("/", ".."):
            found = [at / part for at in found]
        else:
            found = [at / alike for at in found for alike in _look_alikes(cwd / at, part)]
    return str(found[0]) if len(found) == 1 else name


def _look_alikes(folder: Path, name: str) -> list[str]:
    from unicodedata import category, normalize

    def plain(text: str) -> str:
        return "".join(" " if category(char) == "Zs" else char for char in normalize("NFC", text))

    try:
        return [entry for entry in os.listdir(folder) if plain(entry) == plain(name)]
    except (OSError, ValueError):
        return []


def regular_file(path: Path, name: str) -> os.stat_result | None:
    """Stat a file, or return None if it is missing.

    Anything that isn't a regular file raises an error without being opened, since opening it could
    block.
    """
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise ToolError(f"could not open {name}: {error.strerror}") from error
    if kind := _KINDS.get(stat.S_IFMT(status.st_mode)):
        entries = _entries(path)
        unlisted = len(entries) - _LISTED_ENTRIES
        more = f", and {unlisted} more" if unlisted > 0 else ""
        holds = f". It holds: {', '.join(entries[:_LISTED_ENTRIES])}{more}" if entries else ""
        raise ToolError(f"{name} is {kind}, not a file{holds}")
    return status


def not_found(path: Path, name: str) -> ToolError:
    guess = nearest(path.name, _entries(path.parent))
    hint = f" (did you mean {os.path.join(os.path.dirname(name), guess)}?)" if guess else ""
    return ToolError(f"file not found: {name}{hint}")


def _entries(folder: Path) -> list[str]:
    try:
        return sorted(
            name + ("/" if os.path.isdir(folder / name) else "") for name in os.listdir(folder)
        )
    except OSError:
        return []


def replace_file(path: Path, data: bytes) -> None:
    """Replace a file's content, keeping its mode, owner and hard links.

    That is atomic, unless the file has hard links.
    """
    with storing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        old = path.stat() if path.exists() else None
    if old and old.st_nlink > 1:
        _overwrite(path, data)
        return
    write_atomic(path, data, mode=stat.S_IMODE(old.st_mode) if old else 0o666 & ~_umask())
    if old:
        keep_owner(path, old)


def keep_owner(path: Path, old: os.stat_result) -> None:
    """Give `path` the owner of the file that it has replaced, if that is allowed."""
    if (old.st_uid, old.st_gid) != (os.geteuid(), os.getegid()):
        with suppress(OSError):
            os.chown(path, old.st_uid, old.st_gid)


def _overwrite(path: Path, data: bytes) -> None:
    """Write in place. The added length goes first, so a full disk leaves the old content whole."""
    with storing(path), path.open("r+b", buffering=0) as file:
        size = file.seek(0, os.SEEK_END)
        try:
            _write_all(file, data[size:])
        except OSError:
            file.truncate(size)
            raise
        file.seek(0)
        _write_all(file, data[:size])
        file.truncate(len(data))
        sync_file(file.fileno())


def _write_all(file: FileIO, data: bytes) -> None:
    while data:
        data = data[file.write(data) :]


@cache
def _umask() -> int:
    # The umask can only be read by setting it, so set a strict one for that instant.
    mask = os.umask(0o077)
    os.umask(mask)
    return mask
