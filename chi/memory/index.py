"""A scope's index: matching it to the files, showing it, and saving it under a lock."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from chi.config.load import Config
from chi.core import paths
from chi.core.errors import StorageError
from chi.core.files import locked, storing, write_atomic
from chi.core.text import estimate_tokens, one_line, plural, thousands
from chi.memory.bundles import owners
from chi.memory.front_matter import split_front_matter, stated_description
from chi.memory.index_file import HEADING, SKILL, IndexEntry, IndexFile
from chi.memory.note_format import is_valid_note
from chi.memory.scopes import Memory, Scope, ScopeContents, read_small


@dataclass(frozen=True)
class IndexSize:
    tokens: int
    lines: int
    # The value of `memory.index_warn_tokens`. 0 means no limit.
    limit: int

    @classmethod
    def of(cls, text: str, config: Config) -> IndexSize:
        return cls(
            estimate_tokens(len(text), config.number("context.chars_per_token")),
            sum(1 for line in text.split("\n") if line.strip()),
            config.integer("memory.index_warn_tokens"),
        )

    @property
    def over(self) -> bool:
        return 0 < self.limit < self.tokens

    def __str__(self) -> str:
        over = f", over {self.limit}" if self.over else ""
        return f"~{thousands(self.tokens)} tokens ({plural(self.lines, 'line')}{over})"


class Index:
    """A snapshot of a scope's index.

    What can't be read counts as absent, and `problem` says why.
    """

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.problem: str | None = None
        self._stored: str | None = None
        self._saved_at = 0.0
        self.contents = ScopeContents()
        try:
            # Read the index before the files, so that a memory saved in between merely gains a
            # line.
            try:
                self._load()
            finally:
                self.contents = scope.scan()
        except StorageError as error:
            self.problem = str(error)
        self.owners = owners(scope)
        self.file = IndexFile(self._stored or "")

    @classmethod
    def current(cls, scope: Scope) -> Index:
        """Return the index as it should be for the files that exist now, without writing it."""
        index = cls(scope)
        index.reconcile()
        return index

    @property
    def stale(self) -> bool:
        """Whether there is an index.md that saving would change."""
        return not self.problem and self._stored is not None and str(self.file) != self._stored

    def reconcile(self) -> None:
        """Update the lines for files that were added, edited or deleted by hand."""
        own = {
            name: memory
            for name, memory in self.contents.memories.items()
            if not (memory.shipped or memory.skill or memory.shared)
        }
        # Keep a line that a person wrote, which has no size, since it may not be about a file.
        self.file.drop(
            *(
                entry.name
                for entry in self.file.entries
                if entry.size is not None
                and entry.name not in own
                and not self.scope.path_of(entry.name).is_file()
            )
        )
        for memory in own.values():
            entry = self.file.get(memory.name)
            if not entry or entry.size not in (None, memory.size) or self._is_newer(memory):
                self.refresh(memory)

    def refresh(self, memory: Memory, description: str | None = None) -> None:
        """Rewrite a memory's line. If `description` is None, the line keeps the one that it has."""
        old = self.file.get(memory.name) or IndexEntry(memory.name)
        kept = old.description if description is None else ""
        entry = _entry_for(memory)
        owner = self.owners.get(memory.name)
        self.file.put(
            replace(
                entry,
                bundle=old.bundle or (owner.name if owner else ""),
                description=description or entry.description or kept,
            )
        )

    def shown(self, muted: Collection[str] = (), *, notes: bool = False) -> str:
        """Return the index as the model reads it, with skill folders and shipped memories added."""
        view = IndexFile(str(self.file))
        shipped = IndexFile()
        if self.scope.name == "system":
            shipped = IndexFile(read_small(paths.bundled("memories") / "index.md"))
        hidden = set(muted)
        for name, memory in self.contents.memories.items():
            entry = view.get(name)
            if memory.skill and not entry:
                view.put(IndexEntry(name, SKILL, description=_entry_for(memory).description))
            elif memory.shared and not entry:
                view.put(_team_entry(memory))
            elif memory.shipped and not entry and (entry := shipped.get(name)):
                view.put(replace(entry, scope="system"))
            elif entry and name in self.owners and (missing := self.owners[name].missing()):
                view.put(entry, f" [needs {', '.join(missing)}: not found on PATH]")
            if not notes and (is_valid_note(memory) or memory.needs_naming):
                hidden.add(name)
        view.drop(*hidden)
        if self._stored is None and view.entries:
            return "\n".join(sorted(str(view).split("\n")))
        return str(view) or "No memories stored yet."

    def size(self, config: Config) -> IndexSize:
        return IndexSize.of(self.shown(), config)

    def save(self) -> None:
        """Write index.md. The caller must hold the lock: see `updating`."""
        if self._stored is None and self.file.entries:
            write_through(self.scope.index_path, f"{HEADING}\n{self.file}\n")
        elif self.stale:
            write_through(self.scope.index_path, f"{self.file}\n")

    def _load(self) -> None:
        path = self.scope.index_path
        with storing(path, "read"):
            if path.exists():
                self._stored, self._saved_at = read_small(path).rstrip(), path.stat().st_mtime

    def _is_newer(self, memory: Memory) -> bool:
        return memory.modified > self._saved_at


@contextmanager
def updating(scope: Scope) -> Iterator[Index]:
    """Lock and load the index, and save it if the block doesn't raise."""
    with holding(scope):
        index = Index(scope)
        if index.problem:
            raise StorageError(index.problem)
        yield index
        index.save()


@contextmanager
def holding(scope: Scope) -> Iterator[None]:
    with locked(scope.folder / ".index.lock"):
        yield


def reindex(scope: Scope, descriptions: Mapping[str, str] | None = None) -> Index:
    """Bring index.md into line with the files, giving some memories new descriptions."""
    with updating(scope) as index:
        index.reconcile()
        for name, description in (descriptions or {}).items():
            if memory := index.contents.memories.get(name):
                index.refresh(memory, one_line(description) or None)
    return Index(scope)


def write_through(path: Path, text: str) -> None:
    """Replace a file atomically, keeping its mode. A symlink into a dotfiles folder stays one."""
    target = path.resolve()
    mode = 0o600
    with suppress(OSError):
        mode = target.stat().st_mode & 0o777
    write_atomic(target, text, mode=mode)


def _team_entry(memory: Memory) -> IndexEntry:
    """Build the line for a team's memory. It has no date, which would differ in each clone."""
    description = ""
    with suppress(StorageError):
        text = memory.text()
        first_line = split_front_matter(text)[1].strip().partition("\n")[0].lstrip("# ")
        description = stated_description(text) or one_line(first_line, 200)
    return IndexEntry(memory.name, memory.scope, description=description)


def _entry_for(memory: Memory) -> IndexEntry:
    description = ""
    # Ignore an unreadable file here. The error is reported when the memory is read.
    with suppress(StorageError):
        description = stated_description(memory.text())
    date = time.strftime("%Y-%m-%d", time.localtime(memory.modified))
    return IndexEntry(memory.name, memory.scope, date, memory.size, description=description)
