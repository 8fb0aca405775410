"""Converts a prompt's content blocks into one typed line with files and images."""

from __future__ import annotations

import base64
import os
import re
import shlex
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from chi.client.mentions import Outgoing, attach_files, file_block, mention
from chi.core.errors import ChiError, UsageError
from chi.frontends.jsonrpc import Json, field


def typed_text(blocks: list[Json]) -> str:
    return "".join(field(at, "text", str) for at in blocks if field(at, "type", str) == "text")


class Content(NamedTuple):
    # The text, with each file's name in its place.
    line: str
    # The markup of the files.
    attached: str
    images: list[Path]


def content_of(blocks: list[Json], cwd: Path, scratch: Path) -> Content:
    """Convert the blocks, writing any images into `scratch`."""
    typed = typed_text(blocks)
    words: list[str] = []
    # This maps each `@path` that the editor also sent as a block to the text that replaces it.
    sent_as_block: dict[str, str] = {}
    attached, images = "", list[Path]()
    for block in blocks:
        if block["type"] == "text":
            words.append(block["text"])
        elif block["type"] == "image":
            images.append(_saved(field(block, "data", str), scratch / f"image{len(images) + 1}"))
        elif block["type"] in ("resource", "resource_link"):
            resource = field(block, "resource", dict) if block["type"] == "resource" else block
            name = _name(field(resource, "uri", str), cwd)
            if mention(name) in typed:
                sent_as_block[mention(name)] = _as_word(name, typed)
            else:
                words.append(_as_word(name, typed))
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
    line = _joined(words)
    for mentioned, word in sent_as_block.items():
        line = line.replace(mentioned, word)
    if images and not line.strip():
        line = "(see the image)"
    return Content(line, attached, images)


def _as_word(name: str, typed: str) -> str:
    """Quote a file's name as one argument. For a shell command, also drop its line range."""
    if typed.startswith("!"):
        return shlex.quote(re.sub(r":\d+(-\d+)?$", "", name))
    return f'"{name}"' if typed.startswith("/") and " " in name else name


def _joined(words: list[str]) -> str:
    text = ""
    for word in words:
        text += (" " if text[-1:].isalnum() and not re.match(r"[\s,.;:!?)]", word) else "") + word
    return text


def _name(uri: str, cwd: Path) -> str:
    """Return a file URI as a name such as `src/a.py:10-14`. Other URIs are unchanged."""
    if not uri.startswith("file://"):
        return uri
    parts = urlsplit(uri)
    path = Path(unquote(parts.path))
    name = os.path.relpath(path, cwd) if path.is_relative_to(cwd) else str(path)
    if lines := re.fullmatch(r"L(\d+)(?:[-:]L?(\d+))?", parts.fragment):
        return f"{name}:" + "-".join(filter(None, lines.groups()))
    return name


def _linked(name: str, cwd: Path) -> Outgoing:
    """Attach a linked file. If that fails, the model still gets its name and can read it."""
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
