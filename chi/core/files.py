"""Durable writes, private folders, and text files as editors save them."""

from __future__ import annotations

import fcntl
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from chi.core.encoding import text_encoding
from chi.core.errors import StorageError
from chi.core.text import well_formed

TEMP_SUFFIX = ".chi-tmp"


@contextmanager
def storing(path: Path, verb: str = "write") -> Iterator[None]:
    """Turn an `OSError` into a `StorageError` that names `path`."""
    try:
        yield
    except OSError as error:
        raise StorageError(f"could not {verb} {path}: {error.strerror or error}") from error


def make_dir(path: Path) -> Path:
    """Create a folder and any missing parents, readable by their owner only."""
    if not path.is_dir():
        make_dir(path.parent)
        with storing(path, "create"):
            path.mkdir(mode=0o700, exist_ok=True)
            sync_dir(path.parent)
    return path


def sync_file(descriptor: int, *, data_only: bool = False) -> None:
    """Flush a file to the disk. On macOS plain `fsync` would leave it in the drive's cache."""
    if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
        with suppress(OSError):  # Not every file system supports F_FULLFSYNC.
            fcntl.fcntl(descriptor, full_sync)
            return
    (getattr(os, "fdatasync", os.fsync) if data_only else os.fsync)(descriptor)


def sync_dir(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        sync_file(descriptor)
    finally:
        os.close(descriptor)


def write_atomic(
    path: Path,
    data: bytes | str | Iterable[bytes],
    *,
    mode: int = 0o600,
    sync: bool = True,
    replace: bool = True,
) -> bool:
    """Write `path` whole or not at all. Pass `sync=False` for data that a power cut may lose.

    Returns False if `replace` is off and the file exists.
    """
    if isinstance(data, str):
        data = well_formed(data).encode()
    make_dir(path.parent)
    temp = path.with_name(f".{path.name[:48]}.{os.urandom(4).hex()}{TEMP_SUFFIX}")
    with storing(path):
        descriptor = os.open(temp, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            with open(descriptor, "wb") as file:
                file.writelines([data] if isinstance(data, bytes) else data)
                file.flush()
                os.fchmod(descriptor, mode)
                if sync:
                    sync_file(descriptor)
            (os.replace if replace else os.link)(temp, path)
        except FileExistsError:
            return False
        finally:
            with suppress(OSError):
                temp.unlink()
        if sync:
            sync_dir(path.parent)
    return True


def to_json(value: Any, *, indent: int | None = None) -> str:
    """Encode JSON that any reader accepts: non-ASCII stays as it is, and lone surrogates go."""
    separators = None if indent else (",", ":")
    return well_formed(json.dumps(value, ensure_ascii=False, indent=indent, separators=separators))


def write_json(path: Path, value: Any, *, sync: bool = True) -> None:
    write_atomic(path, to_json(value, indent=2) + "\n", sync=sync)


def read_json_object(path: Path) -> dict[str, Any]:
    """Read a JSON object from a file that chi can do without. Return `{}` if it is unreadable."""
    try:
        value = json.loads(decode_text(path.read_bytes()))
    except (OSError, ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def decode_text(data: bytes, errors: str = "replace") -> str:
    """Decode text from whichever encoding it has, with `\\n` line ends and no BOM."""
    text = data.decode(text_encoding(data) or "utf-8-sig", errors)
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def read_text(path: Path) -> str:
    """Read a Unicode file that a person wrote.

    Any other encoding is refused, because chi may write the file back and a wrong guess would
    damage it.
    """
    with storing(path, "read"):
        if path.exists() and not path.is_file():
            raise StorageError(f"could not read {path}: not a regular file")
        data = path.read_bytes()
    codec = text_encoding(data) or "binary"
    try:
        if not codec.startswith("utf"):
            # This raises at the first bad byte, which gives the line for the message.
            data.decode()
            raise StorageError(f"{path} is binary, or UTF-16 without a BOM; save it as UTF-8")
        return decode_text(data, "strict")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise StorageError(f"{path}, line {line}: not valid UTF-8; save it as UTF-8") from error


def is_locked(path: Path) -> bool:
    """Whether some process holds an exclusive flock on this file or folder."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError:
        return False
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError:
        return True
    finally:
        os.close(descriptor)
    return False


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold an exclusive flock, briefly, on an existing folder or on a file made for it."""
    flags = os.O_RDONLY if path.is_dir() else os.O_RDWR | os.O_CREAT
    make_dir(path.parent)
    with storing(path, "lock"):
        descriptor = os.open(path, flags, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
