"""The `context` variable, kept in step with the host in both directions."""

from __future__ import annotations

import mmap
import os
from contextlib import suppress
from typing import IO, Any

from .channel import TOO_LARGE, Channel

# A context of plain text is given this path.
TEXT_PATH = "context"
_WORTH_MAPPING = 1 << 20


def read_entry(pack: IO[bytes], offset: int, size: int) -> str:
    """Read a text from a pack. A large one is mapped, so that it is never in memory twice."""
    if size < _WORTH_MAPPING:
        return os.pread(pack.fileno(), size, offset).decode()
    start = offset - offset % mmap.ALLOCATIONGRANULARITY
    with mmap.mmap(pack.fileno(), offset + size - start, prot=mmap.PROT_READ, offset=start) as view:
        return str(memoryview(view)[offset - start :], "utf-8")


class Corpus:
    def __init__(self, channel: Channel, files: dict[str, str], text: bool) -> None:
        self._channel = channel
        self._loaded = files
        self._text = text
        # What the host believes `context` to hold.
        self._shared = dict(files)
        self.namespace: dict[str, Any] = {}
        self.restore()

    def restore(self) -> None:
        if "context" not in self.namespace:
            self.namespace["context"] = self._pristine()

    def files(self) -> dict[str, str]:
        """The model's `context` by path, or the loaded files if it is no longer in that form."""
        value = self.namespace.get("context")
        if isinstance(value, str) and self._text:
            return {TEXT_PATH: value}
        if isinstance(value, list) and all(map(_is_entry, value)):
            return {entry["path"]: entry["content"] for entry in value}
        return self._loaded

    def share(self) -> str | None:
        """Tell the host what the model changed, so that searches and children see it too."""
        files = self.files()
        if removed := [path for path in self._shared if path not in files]:
            self._channel.send("edit", changed={}, removed=removed)
            for path in removed:
                del self._shared[path]
        for path, content in files.items():
            if self._shared.get(path) != content:
                if not self._channel.send("edit", changed={path: content}, removed=[]):
                    return f"{TOO_LARGE}, and you changed {path}; `del context` restores it"
                self._shared[path] = content
        return None

    def take_updates(self) -> None:
        while not self._channel.context_updates.empty():
            update = self._channel.context_updates.get()
            changed = {}
            for path, _, pack, offset, size in update["entries"]:
                # A pack that is gone was replaced by an update further down the queue.
                with suppress(FileNotFoundError), open(pack, "rb") as file:
                    changed[path] = read_entry(file, offset, size)
            self._apply(changed, update["removed"])

    def _apply(self, changed: dict[str, str], removed: list[str]) -> None:
        value = self.namespace.get("context")
        in_use = self.files() is not self._loaded
        if in_use and isinstance(value, str):
            value = self.namespace["context"] = [_entry(TEXT_PATH, value)]
        self._text = False
        for files in (self._loaded, self._shared):
            files.update(changed)
            for path in removed:
                files.pop(path, None)
        if in_use and isinstance(value, list):
            entries = {entry["path"]: entry for entry in value}
            entries.update((path, _entry(path, content)) for path, content in changed.items())
            for path in removed:
                entries.pop(path, None)
            value[:] = entries.values()

    def _pristine(self) -> str | list[dict[str, Any]]:
        if self._text:
            return self._loaded[TEXT_PATH]
        return [_entry(path, content) for path, content in self._loaded.items()]


def _entry(path: str, content: str) -> dict[str, Any]:
    return {"path": path, "content": content, "tokens": (len(content) + 3) // 4}


def _is_entry(value: object) -> bool:
    return (
        isinstance(value, dict)
        and isinstance(value.get("path"), str)
        and isinstance(value.get("content"), str)
    )
