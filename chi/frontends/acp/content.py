"""A prompt's content blocks, as one message with its files and images."""

from __future__ import annotations

import base64
import os
import re
from collections.abc import Callable
from pathlib import Path
from urllib.parse import unquote, urlsplit

from chi.client.mentions import Outgoing, attach_files, file_block, mention
from chi.core.errors import ChiError, UsageError
from chi.frontends.jsonrpc import Json, field


def typed_text(blocks: list[Json]) -> str:
    return "".join(field(at, "text", str) for at in blocks if field(at, "type", str) == "text")


def message_of(
    blocks: list[Json], cwd: Path, scratch: Path, warn: Callable[[str], None]
) -> Outgoing:
    """Images are written to `scratch`. As in a terminal, a typed `@path` attaches its file."""
    typed = typed_text(blocks)
    mentioned = attach_files(typed, cwd, warn)
    words: list[str] = []
    attached, images = mentioned.text.removeprefix(typed), list(mentioned.images)
    for block in blocks:
        if block["type"] == "text":
            words.append(block["text"])
        elif block["type"] == "image":
            images.append(_saved(field(block, "data", str), scratch / f"image{len(images) + 1}"))
        elif block["type"] in ("resource", "resource_link"):
            resource = field(block, "resource", dict) if block["type"] == "resource" else block
            name = _name(field(resource, "uri", str), cwd)
            words.append(name)
            if "text" in resource:
                attached += file_block(name, field(resource, "text", str))
            elif "blob" in resource and field(resource, "mimeType", str, "").startswith("image/"):
                file = scratch / f"image{len(images) + 1}"
                images.append(_saved(field(resource, "blob", str), file))
            else:
                linked = _linked(name, cwd)
                attached += linked.text
                images += linked.images
        else:
            raise UsageError(f"chi takes text, images and resources, not {block['type'][:40]}")
    text = _joined(words).strip() or ("(see the image)" if images else "")
    return Outgoing(text + attached, tuple(images))


def _joined(words: list[str]) -> str:
    text = ""
    for word in words:
        text += " " * (text[-1:].isalnum() and not re.match(r"[\s,.;:!?)]", word)) + word
    return text


def _name(uri: str, cwd: Path) -> str:
    """A file as a person would name it here, such as `src/a.py:10-14`; else the address."""
    if not uri.startswith("file://"):
        return uri
    parts = urlsplit(uri)
    path = Path(unquote(parts.path))
    name = os.path.relpath(path, cwd) if path.is_relative_to(cwd) else str(path)
    if lines := re.fullmatch(r"L(\d+)(?:[-:]L?(\d+))?", parts.fragment):
        return f"{name}:" + "-".join(filter(None, lines.groups()))
    return name


def _linked(name: str, cwd: Path) -> Outgoing:
    """What can't be attached is still named, and the model has tools to read it."""
    try:
        text, images = attach_files(mention(name), cwd)
    except ChiError:
        return Outgoing("", ())
    return Outgoing(text.removeprefix(mention(name)), images)


def _saved(data: str, file: Path) -> Path:
    try:
        file.write_bytes(base64.b64decode(data))
    except ValueError as error:
        raise UsageError(f"an image's data is not base64: {error}") from error
    return file
