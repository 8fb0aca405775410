"""The session's files as one message bears on them: which it names, and what a wrong path meant."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from chi.core.errors import ToolError
from chi.workspace.disk import locate, regular_file
from chi.workspace.document import Document
from chi.workspace.listing import list_files

_LISTING_SECONDS, _MOST_FILES = 0.5, 20_000
_LISTED_FILES = 30
_MOST_BYTES = 2 << 20
# What comes after this is pasted data, whose words say little of what is wanted.
_MESSAGE_CHARS = 2000


class Folder:
    def __init__(
        self,
        cwd: Path,
        message: str,
        earlier: Sequence[str],
        seen: dict[str, str],
        held_to: Sequence[str] | None = None,
    ) -> None:
        """`earlier` is what the user has written; `seen` has each text as the model last saw it."""
        self.cwd, self.message, self._seen = cwd, message[-_MESSAGE_CHARS:], seen
        self._said = "\n".join(text[-_MESSAGE_CHARS:] for text in (*earlier, message))
        self._held_to = ["/"] if held_to is None else held_to
        self._showing: dict[str, str] = {}
        found = re.findall(r"[\w~./+-]*[\w/]", self.message)
        # Its words, of which any may be a path.
        self.words = list(dict.fromkeys(word.removeprefix("./") for word in found))

    @cached_property
    def files(self) -> list[str]:
        try:
            return list_files(self.cwd, seconds=_LISTING_SECONDS, most=_MOST_FILES).paths
        except OSError:
            return []

    def listing(self) -> str:
        """The shallowest few."""
        files = sorted(self.files, key=lambda file: file.count("/"))
        return ", ".join(files[:_LISTED_FILES]) + ", …" * (len(files) > _LISTED_FILES) or "none"

    def changed(self) -> None:
        vars(self).pop("files", None)

    def shows(self, path: str) -> None:
        """The model will have seen the file at its next step, not in this step's other calls."""
        if (text := self.text(path)) is not None:
            self._showing[os.path.realpath(self._full(path))] = text

    def step_begins(self) -> None:
        self._seen |= self._showing
        self._showing = {}

    def has_seen(self, path: str, text: str | None = None) -> bool:
        """Whether the model has seen the file whole, as it is or as `text`."""
        text = self.text(path) if text is None else text
        return text is not None and self._seen.get(os.path.realpath(self._full(path))) == text

    def exists(self, path: str) -> bool:
        return bool(path.strip()) and "\0" not in path and os.path.lexists(self._full(path))

    def is_folder(self, path: str) -> bool:
        return self.exists(path) and os.path.isdir(self._full(path))

    def is_blank(self, path: str) -> bool:
        """Whether writing there loses nothing: it is missing, empty or a device."""
        return not (os.path.isfile(self._full(path)) and os.path.getsize(self._full(path)))

    def _full(self, path: str) -> str:
        return os.path.join(self.cwd, os.path.expanduser(path))

    def text(self, path: str) -> str | None:
        """None for what is missing, huge, not text, or outside the session's folders."""
        try:
            if not any(map(Path(os.path.realpath(self._full(path))).is_relative_to, self._held_to)):
                return None
            status = regular_file(file := locate(self.cwd, path), path)
            if status is None or status.st_size > _MOST_BYTES:
                return None
            document = Document.parse(file.read_bytes())
        except (ToolError, OSError, ValueError):
            return None
        return document.text if document else None

    def said(self, path: str) -> bool:
        """Whether the user wrote this path, and the model didn't make it up."""
        whole = rf"(?<![\w/.-])(\./)?{re.escape(path.removeprefix('./').rstrip('/'))}(?![\w-]|\.\w)"
        return bool(path.strip("./")) and bool(re.search(whole, self._said))

    def named(self) -> list[str]:
        """The files that the message names, in its order."""
        found = (
            word if self.exists(word) else self._only(word) if "." in word else None
            for word in self.words
        )
        return list(dict.fromkeys(path for path in found if path and not self.is_folder(path)))

    def meant(self, path: str) -> str | None:
        """The file or folder that a model's path stands for, if that is clear."""
        if self.exists(path) and (self._is_inside(path) or self.said(path)):
            return path
        return self._only(path)

    def _is_inside(self, path: str) -> bool:
        return Path(os.path.normpath(self._full(path))).is_relative_to(self.cwd)

    def _only(self, path: str) -> str | None:
        """The one file whose path ends most like this one."""
        if self.said(path) and os.path.isabs(os.path.expanduser(path)):
            return None
        parts = path.strip().lower().split("/")
        for start in range(len(parts)):
            tail = "/" + "/".join(parts[start:])
            if found := [file for file in self.files if f"/{file.lower()}".endswith(tail)]:
                return found[0] if len(found) == 1 else None
            if self.said(path):  # The user's own folders are not to be dropped.
                break
        return None

    def new_path(self, path: str, *, folder: bool = False) -> str:
        """Where a new file goes: as the user wrote it, if the model has invented its folders."""
        if self.said(path):
            return path
        name = os.path.basename(path.rstrip("/"))
        written = [word for word in self.words if os.path.basename(word.rstrip("/")) == name]
        if len(written) == 1:
            within = os.path.dirname(path)
            return path if self.said(within) and "/" not in written[0] else written[0]
        if folder:
            written = [word for word in self.words if self.is_folder(word) and self.said(word)]
        else:
            files = (word for word in self.words if re.search(r"\w\.[a-z]\w*$", word))
            written = [word for word in files if not self.meant(word)]
        if self._is_inside(path):
            return path
        return written[0] if len(written) == 1 else name
