"""`@path` in a message attaches that file."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from chi.core.encoding import text_encoding
from chi.core.errors import UsageError
from chi.core.files import decode_text, storing
from chi.sessions.images import is_image
from chi.sessions.inbox import MAX_MESSAGE_BYTES, too_large

MAX_FILE_BYTES = 256 * 1024
_MAX_LISTED = 200
_MENTION = r'(?<![^\s(])@(?:"([^"\n]+)"|((?:\\ |\S)+))'
_OPENING = '\n\n<file path="'
_CLOSING = "</file>"


class Outgoing(NamedTuple):
    text: str
    images: tuple[Path, ...]


def mention(path: str) -> str:
    return f'@"{path}"' if " " in path else f"@{path}"


def attach_files(text: str, cwd: Path) -> Outgoing:
    """Text files follow the message. An `@word` that names no file is only a word."""
    found = dict(filter(None, (_find(match, cwd) for match in re.finditer(_MENTION, text))))
    images = []
    for name, path in found.items():
        with storing(path, "read"):
            content = _listing(path) if path.is_dir() else _content(name, path)
        if content is None:
            images.append(path)
        else:
            text += _block(name, content)
    return Outgoing(text, tuple(images))


def attach_paths(outgoing: Outgoing, names: Iterable[str]) -> Outgoing:
    """Files asked for outright: each must exist, may be a pipe, and may fill a message."""
    text, images = outgoing
    for name in names:
        path = Path(os.path.expanduser(name))
        with storing(path, "read"), path.open("rb") as file:
            data = file.read(MAX_MESSAGE_BYTES + 1)
        if is_image(data):
            images = (*images, path)
        elif text_encoding(data) is None:
            raise UsageError(f"{name} is neither text nor an image; convert it to text first")
        elif len(data) > MAX_MESSAGE_BYTES:
            raise too_large(MAX_MESSAGE_BYTES, "file")
        else:
            text += _block(name, decode_text(data))
    return Outgoing(text, images)


def _block(name: str, content: str) -> str:
    return f'{_OPENING}{name}">\n' + content.removesuffix("\n") + f"\n{_CLOSING}"


def split_files(text: str) -> tuple[str, list[str]]:
    """A sent message as it was typed, and the names of the text files attached to it."""
    typed, *files = text.split(_OPENING)
    names = [name for file in files if (name := file.partition('">')[0]) in typed]
    return (typed, names) if names and text.endswith(_CLOSING) else (text, [])


def _find(match: re.Match[str], cwd: Path) -> tuple[str, Path] | None:
    written = match[1] or match[2].replace("\\ ", " ")
    for name in (written, written.rstrip(".,;:!?)'")):
        path = cwd / os.path.expanduser(name)
        if name and os.path.exists(path):
            return name, path
    return None


def _listing(folder: Path) -> str:
    names = sorted(entry.name + "/" * entry.is_dir() for entry in folder.iterdir())
    more = [f"… {len(names) - _MAX_LISTED} more"] if len(names) > _MAX_LISTED else []
    return "\n".join(names[:_MAX_LISTED] + more)


def _content(name: str, path: Path) -> str | None:
    """None for an image."""
    if not path.is_file():
        raise UsageError(f"@{name} is not a regular file, so it can't be attached")
    with path.open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if is_image(data):
        return None
    if text_encoding(data) is None:
        raise UsageError(f"@{name} is neither text nor an image; drop the @ to send its name")
    if len(data) > MAX_FILE_BYTES:
        raise UsageError(
            f"@{name} is over {MAX_FILE_BYTES // 1024} KiB; drop the @ and the model reads it "
            "in pieces, or use chi rlm"
        )
    return decode_text(data)
