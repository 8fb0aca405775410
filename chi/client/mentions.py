"""`@path` in a message attaches that file, and `@path:10-14` those lines."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from chi.core.encoding import SAMPLE_BYTES, text_encoding
from chi.core.errors import ChiError, UsageError
from chi.core.files import decode_text, storing
from chi.core.text import nearest, plural
from chi.sessions.images import is_image
from chi.sessions.inbox import MAX_MESSAGE_BYTES, too_large
from chi.workspace.disk import as_on_disk

MAX_FILE_BYTES = 256 * 1024
_MAX_LISTED = 200
# This is short because the user waits at the prompt during a conversion.
_CONVERTING_SECONDS = 20
_MENTION = r'(?<![^\s(])@(?:"([^"\n]+)"|((?:\\ |\S)+))'
_RANGE = r"^(.+?)(?::|#L)(\d{1,9})(?:-L?(\d{1,9}))?$"
_DROPPED_PATH = r"\s*(?:'([/~][^'\n]{1,4096})'|([/~](?:\\ |\S){1,4096}))"
_PUNCTUATION = ".,;:!?)'"
_MAX_PASTED_PATH_CHARS = 4096
_FILE_TAG_START = '\n\n<file path="'
_FILE_TAG_END = "</file>"


class Outgoing(NamedTuple):
    text: str
    images: tuple[Path, ...]


class _Mentioned(NamedTuple):
    name: str
    path: Path
    lines: range | None


def mention(path: str) -> str:
    return f'@"{path}"' if " " in path else f"@{path}"


def attach_files(text: str, cwd: Path, warn: Callable[[str], None] = lambda _: None) -> Outgoing:
    """Append the mentioned files to the message. An `@word` that names no file is ignored."""
    images = []
    for name, path, lines in _mentions(text, cwd, warn):
        from chi.guardrails.links import private_link

        if why := private_link(path, cwd):
            raise UsageError(f"@{name} is not attached: {why}. To send that file, name it itself")
        with storing(path, "read"):
            if path.is_dir():
                text += file_block(os.path.join(name, ""), _listing(path))
            elif lines:
                text += file_block(name, excerpt(name, path, lines))
            elif (content := _content(name, path)) is None:
                images.append(path)
            else:
                text += file_block(name, content)
    return Outgoing(text, tuple(images))


def mentioned_paths(text: str, cwd: Path) -> list[Path]:
    """Return the paths that `attach_files` would read."""
    return [one.path for one in _mentions(text, cwd, lambda _: None)]


def _mentions(text: str, cwd: Path, warn: Callable[[str], None]) -> list[_Mentioned]:
    found: dict[str, _Mentioned] = {}
    for match in re.finditer(_MENTION, text):
        written = match[1] or match[2].replace("\\ ", " ")
        if mentioned := _find(written, cwd):
            found[mentioned.name] = mentioned
        elif warning := _mistyped(written, cwd):
            warn(warning)
    # Without bracketed paste, a file dropped on the terminal arrives as a typed path.
    if dropped := re.match(_DROPPED_PATH, text):
        name = dropped[1] or dropped[2].replace("\\ ", " ")
        if _is_image_file(cwd, name) and (mentioned := _find(name, cwd)):
            found[name] = mentioned
    return list(found.values())


def mention_images(pasted: str, cwd: Path) -> str:
    """Turn a paste that holds only image paths, as from a dropped file, into mentions."""
    import shlex
    from urllib.parse import unquote

    if len(pasted) > _MAX_PASTED_PATH_CHARS:
        return pasted
    readings = [pasted.strip().splitlines()]
    with suppress(ValueError):
        readings.append(shlex.split(pasted))
    for words in readings:
        names = [unquote(word[7:]) if word.startswith("file:///") else word for word in words]
        if names and all(_is_image_file(cwd, name) for name in names):
            return " ".join(map(mention, names)) + " "
    return pasted


def _is_image_file(cwd: Path, name: str) -> bool:
    with suppress(OSError, ValueError):
        path = cwd / os.path.expanduser(as_on_disk(cwd, name))
        if path.is_file():
            with path.open("rb") as file:
                return is_image(file.read(12))
    return False


def attach_paths(outgoing: Outgoing, names: Iterable[str]) -> Outgoing:
    """Attach files named by a flag. Each must exist, and may be a pipe or as large as a message."""
    text, images = outgoing
    for name in names:
        path = Path(os.path.expanduser(name))
        with storing(path, "read"), _opened(name, path) as file:
            data = file.read(MAX_MESSAGE_BYTES + 1)
        if is_image(data):
            images = (*images, path)
        elif text_encoding(data) is None:
            raise UsageError(f"{name} is neither text nor an image; convert it to text first")
        elif len(data) > MAX_MESSAGE_BYTES:
            raise too_large(MAX_MESSAGE_BYTES, "file")
        else:
            text += file_block(name, decode_text(data))
    return Outgoing(text, images)


def _opened(name: str, path: Path) -> BinaryIO:
    """Open a file, converting a document such as a PDF to text."""
    from chi.workspace.conversion.converter import Converter, is_document

    if not (is_document(path) and path.is_file()):
        return path.open("rb")
    try:
        with Converter(_CONVERTING_SECONDS) as converter:
            return io.BytesIO(converter.convert(path).annotated.encode())
    except ChiError as error:
        raise UsageError(f"{name} can't be attached: {error}") from error


def file_block(name: str, content: str) -> str:
    return f'{_FILE_TAG_START}{name}">\n' + content.removesuffix("\n") + f"\n{_FILE_TAG_END}"


def split_files(text: str) -> tuple[str, list[str]]:
    """Split a sent message into the typed text and labels such as `a.py (3 lines)`."""
    typed, *blocks = text.split(_FILE_TAG_START)
    files = []
    for name, _, rest in (block.partition('">') for block in blocks):
        if name.removesuffix("/") in typed:
            unit = "name" if name.endswith("/") else "line"
            files.append(f"{name} ({plural(rest.count(chr(10)) - 1, unit)})")
    return (typed, files) if files and text.endswith(_FILE_TAG_END) else (text, [])


def _find(written: str, cwd: Path) -> _Mentioned | None:
    for name in (written, written.rstrip(_PUNCTUATION)):
        spellings: list[tuple[str, range | None]] = [(name, None)]
        if ranged := re.fullmatch(_RANGE, name):
            spellings.append((ranged[1], range(int(ranged[2]), int(ranged[3] or ranged[2]) + 1)))
        for file, lines in spellings:
            path = cwd / os.path.expanduser(as_on_disk(cwd, file))
            if file and os.path.exists(path):
                if lines is not None and not (lines and lines.start):
                    raise UsageError(f"@{name} names no lines; they count from 1, as in :10-14")
                return _Mentioned(name, path, lines)
    return None


def _mistyped(written: str, cwd: Path) -> str | None:
    """Return a warning if the word looks like a path, which `@alice` and `@property` don't."""
    if re.match(r"[\w.-]+:[a-zA-Z][\w+.-]*:", written):  # This form names an MCP resource.
        return None
    name = re.sub(_RANGE, r"\1", written.rstrip(_PUNCTUATION))
    folder, base = os.path.split(name)
    guess = None
    with suppress(OSError, ValueError):
        guess = nearest(base, os.listdir(cwd / os.path.expanduser(folder)))
    if not (guess or re.fullmatch(r"[^(]*(/[^(]*|\.\w{1,4})", name)):
        return None
    hint = f"; did you mean {mention(os.path.join(folder, guess))}?" if guess else ""
    return f"@{name} names no file, so nothing was attached{hint}"


def excerpt(name: str, path: Path, lines: range) -> str:
    """Read a range of lines. The size limit applies to the lines, not to the file."""
    if not path.is_file():
        raise UsageError(f"@{name} is not a regular file, so it can't be attached")
    with _opened(name, path) as file:
        codec = text_encoding(file.read(SAMPLE_BYTES))
    if codec is None:
        raise UsageError(f"@{name} is not a text file, so it has no lines; drop the range")
    text, number = "", 1
    with io.TextIOWrapper(_opened(name, path), codec, "replace", "\n") as text_file:
        while number < lines.stop and (piece := text_file.readline(MAX_FILE_BYTES)):
            if number >= lines.start:
                text += piece
            if piece.endswith("\n"):
                number += 1
            if len(text) > MAX_FILE_BYTES:
                raise UsageError(f"@{name} is over {MAX_FILE_BYTES // 1024} KiB; take fewer lines")
    if not text:
        raise UsageError(f"@{name} starts past the end of the file")
    return text.replace("\r\n", "\n")


def _listing(folder: Path) -> str:
    names = sorted(entry.name + ("/" if entry.is_dir() else "") for entry in folder.iterdir())
    more = [f"… {len(names) - _MAX_LISTED} more"] if len(names) > _MAX_LISTED else []
    return "\n".join(names[:_MAX_LISTED] + more)


def _content(name: str, path: Path) -> str | None:
    """Return a mentioned file's text, or None if it is an image."""
    if not path.is_file():
        raise UsageError(f"@{name} is not a regular file, so it can't be attached")
    with _opened(name, path) as file:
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
