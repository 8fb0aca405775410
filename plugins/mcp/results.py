"""Converting MCP results to chi's."""

import json
import re
import tempfile
from base64 import b64decode
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from chi.plugin import ChiError, ToolResult

from .settings import ServerSettings

_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")


def convert(result: Mapping[str, Any], settings: ServerSettings) -> ToolResult:
    """Convert a CallToolResult, given as its JSON."""
    parts = [_part(block.get("resource") or block) for block in result.get("content", ())]
    text = "\n".join(part for part in parts if isinstance(part, str))
    images: list[bytes | Path] = [part for part in parts if isinstance(part, bytes)]
    data = result.get("structuredContent")
    if data is not None and not _holds(parts, data):
        text = f"{text}\n{json.dumps(data, ensure_ascii=False)}".lstrip("\n")
    if settings.attach_image_paths and settings.command and not images:
        images = list(dict.fromkeys(_image_paths(text, settings.cwd)))
    fallback = "(see the image)" if images else "(no output)"
    return ToolResult(text or fallback, images, failed=bool(result.get("isError")))


def as_text(result: Mapping[str, Any]) -> str:
    """Return a prompt's messages or a resource's contents as text, for a user's message."""
    if result.get("isError"):
        raise ChiError(f"the MCP server refused: {result['content'][0]['text']}")
    texts = []
    for entry in result.get("messages") or result.get("contents") or ():
        block = entry.get("content", entry)
        part = _part(block.get("resource") or block)
        text = part if isinstance(part, str) else "[an image: not shown]"
        texts.append(("Assistant: " if entry.get("role") == "assistant" else "") + text)
    return "\n\n".join(texts)


def _holds(parts: list[str | bytes], data: Any) -> bool:
    """Whether the text already holds that data.

    The SDKs wrap a plain value or a list in `result`.
    """
    texts = [part for part in parts if isinstance(part, str)]
    values: list[Any] = []
    for text in texts:
        with suppress(ValueError, RecursionError):
            values.append(json.loads(text))
    if isinstance(data, dict) and data.keys() == {"result"}:
        return data in values or data["result"] in (*texts, *values, texts, values)
    return data in values


def _part(block: Mapping[str, Any]) -> str | bytes:
    if "text" in block:
        return str(block["text"])
    kind = str(block.get("mimeType") or block.get("type"))
    if kind.startswith("image/") and (data := block.get("data") or block.get("blob")):
        with suppress(ValueError):
            return b64decode(data)
    return f"[{kind}: {block.get('uri', 'not shown')}]"


def _image_paths(text: str, cwd: Path) -> Iterator[Path]:
    """Yield the images that a result names, but only from the temp folder or the server's own."""
    roots = (Path(tempfile.gettempdir()).resolve(), Path("/tmp").resolve(), cwd.resolve())
    for word in re.findall(r"[^\s\"'`<>()\[\]]+", text):
        name = word.rstrip(".,;:").removeprefix("file://")
        if name.lower().endswith(_IMAGE_SUFFIXES):
            with suppress(OSError, ValueError, RuntimeError):
                path = (cwd / name).resolve()
                if path.is_file() and any(map(path.is_relative_to, roots)):
                    yield path
