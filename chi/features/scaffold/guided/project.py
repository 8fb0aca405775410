"""The session's files, as the host looks through them to find a place.

Nothing that is read here goes to the model, except names. Text reaches it only through a `read`
call, which the guardrails judge.
"""

from __future__ import annotations

import os
import re
from collections import Counter
from functools import cached_property
from pathlib import Path

from chi.core import paths
from chi.engine.agent import Agent
from chi.features.scaffold.guided.outline import Line, outline
from chi.workspace.git_output import git_output
from chi.workspace.listing import list_files
from chi.workspace.search.passages import Passage, split_passages
from chi.workspace.search.tree import searchable_texts

_LISTING_SECONDS, _MAX_FILES = 2, 50_000
_MAX_CHARS = 30 << 20
_FEW = 3
_BUILT = ("dist/", "build/")
_MAPPED_ENTRIES = 25
_DEFINITION = r"\b(?:def|class|function|func|fn|struct|enum|type|interface|const|let|var)\s+{0}\b"
_ASSIGNMENT = r"(?m)^\s*(?:self\.|this\.|exports\.)?{0}\s*(?::[^=\n]+)?=(?!=)"


class Project:
    """A snapshot of the files. Its methods block."""

    def __init__(self, agent: Agent) -> None:
        self.cwd, self._guard = agent.runtime.cwd, agent.guard
        self.is_git = paths.work_tree(self.cwd) is not None
        self._outlines: dict[str, list[Line]] = {}

    @cached_property
    def files(self) -> list[str]:
        try:
            return list_files(self.cwd, seconds=_LISTING_SECONDS, most=_MAX_FILES).paths
        except OSError:
            return []

    @cached_property
    def folders(self) -> set[str]:
        return {str(folder) for file in self.files for folder in Path(file).parents} - {"."}

    @cached_property
    def texts(self) -> dict[str, str]:
        """Those that may be searched, the shallowest first."""
        closed = self._guard.closed_within("grep", ".", self.files)
        texts, room = {}, _MAX_CHARS
        ordered = sorted(self.files, key=lambda path: path.count("/"))
        for path, text in searchable_texts(self.cwd, ordered, closed.__contains__):
            texts[path] = text.replace("\r\n", "\n")
            if (room := room - len(text)) < 0:
                break
        return texts

    @cached_property
    def _everything(self) -> str:
        return "\n".join(self.texts.values()).lower()

    def forget(self) -> None:
        """After a change: read the files again."""
        self._outlines.clear()
        for name in ("texts", "_everything"):
            vars(self).pop(name, None)

    def count(self, text: str) -> int:
        """How often it occurs in all the files, in any case."""
        return self._everything.count(text)

    def is_rare(self, text: str) -> bool:
        """Whether it is long enough, and in so few places, that it points at them."""
        return len(text) > 4 and self.count(text.lower()) <= _FEW

    def lines(self, path: str) -> list[str]:
        return self.texts.get(path, "").removesuffix("\n").split("\n")

    def outline(self, path: str) -> list[Line]:
        if path not in self._outlines:
            self._outlines[path] = outline(path, self.lines(path))
        return self._outlines[path]

    def passages(self, path: str) -> list[Passage]:
        return split_passages(path, self.texts.get(path, ""))

    def branches(self) -> list[str]:
        return git_output(self.cwd, "branch", "--format=%(refname:short)").split()

    def exists(self, path: str) -> bool:
        return "\0" not in path and os.path.lexists(self.cwd / os.path.expanduser(path))

    def is_folder(self, path: str) -> bool:
        return self.exists(path) and os.path.isdir(self.cwd / os.path.expanduser(path))

    def files_named(self, word: str) -> list[str]:
        """The file at that path, else those whose paths end in it, the shallowest first."""
        if self.exists(word) and not self.is_folder(word):
            return [os.path.normpath(word)]
        tail = f"/{word.lower()}"
        found = (file for file in self.files if f"/{file.lower()}".endswith(tail))
        return sorted(found, key=lambda file: file.count("/"))

    def files_defining(self, name: str) -> list[str]:
        escaped = re.escape(name)
        definition = re.compile(f"{_ASSIGNMENT.format(escaped)}|{_DEFINITION.format(escaped)}")
        texts = ((path, text) for path, text in self.texts.items() if not path.startswith(_BUILT))
        return [path for path, text in texts if name in text and definition.search(text)]

    def map(self) -> str:
        """The top of the tree in one line, with how many files each folder holds."""
        tops = Counter("".join(file.partition("/")[:2]) for file in self.files)
        entries = [f"{top} ({n})" if top.endswith("/") else top for top, n in sorted(tops.items())]
        more = len(entries) - _MAPPED_ENTRIES
        return ", ".join(entries[:_MAPPED_ENTRIES]) + (f" and {more} more" if more > 0 else "")
