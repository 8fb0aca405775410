"""The memories that one session sees: both scopes, without its mutes, with its model's overlays.

An overlay is a file `NAME.MODEL-KEY.md`, whose text is added to the memory NAME for that model.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from chi.config.load import Config
from chi.config.match import model_key
from chi.core.errors import ChiError, StorageError, UsageError
from chi.core.text import nearest
from chi.memory.front_matter import split_front_matter
from chi.memory.index import Index
from chi.memory.index_file import IndexEntry, IndexFile
from chi.memory.scopes import SCOPE_NAMES, Memory, Scope, checked_name

if TYPE_CHECKING:
    from chi.config.hosts import ModelRef

SEPARATOR = "\n\n---\n\n"


class MemoryLibrary:
    """A snapshot of both scopes. It lists the folders once, so make a new one to see changes."""

    def __init__(
        self,
        cwd: str | Path,
        mutes: Iterable[str] = (),
        model: ModelRef | None = None,
        folders: Sequence[str] | None = None,
    ) -> None:
        """If the session is restricted to some folders, `folders` lists them."""
        self.scopes = {"project": Scope.project(cwd, folders), "system": Scope.system()}
        self.muted = frozenset(muted_names(mutes))
        # The keys under which overlays are found: the model's id, then the alias that the user
        # typed.
        named = (model.id, model.alias) if model else ()
        self.keys = [key for key in map(model_key, named) if key]
        # A message for each file that has been left out because it could not be read.
        self.problems: list[str] = []

    @cached_property
    def indexes(self) -> dict[str, Index]:
        indexes = {name: Index.current(scope) for name, scope in self.scopes.items()}
        self.problems += [index.problem for index in indexes.values() if index.problem]
        self.problems += indexes["project"].contents.refused
        return indexes

    @cached_property
    def memories(self) -> list[Memory]:
        """Every memory, including the muted ones."""
        return [
            memory for index in self.indexes.values() for memory in index.contents.memories.values()
        ]

    def scope(self, name: str) -> Scope:
        try:
            return self.scopes[name.strip().lower()]
        except KeyError:
            raise UsageError(f"scope must be project or system, not {name!r}") from None

    def find(self, name: str, scope: str | None = None) -> Memory | None:
        name = checked_name(name)
        for each in (self.scope(scope).name,) if scope else SCOPE_NAMES:
            if memory := self.indexes[each].contents.file(name):
                return memory
        return None

    def lookup(self, reference: str) -> Memory | None:
        """Find `name`, `project/name` or `system/name`. An invalid reference gives None."""
        try:
            return self.find(*split_reference(reference))
        except UsageError:
            return None

    def require(self, name: str, scope: str | None = None) -> Memory:
        if memory := self.find(name, scope):
            return memory
        guess = nearest(name, [each.name for each in self.memories if each.name != name])
        where = f" in the {scope} scope" if scope else ""
        advice = f"did you mean '{guess}'?" if guess else "see: chi memory list"
        raise ChiError(f"no memory '{name}'{where}; {advice}")

    def is_muted(self, memory: Memory) -> bool:
        """Whether a memory is muted. Muting a memory also mutes its overlays."""
        if self.indexes[memory.scope].contents.is_overlay(memory.name):
            return not self.muted.isdisjoint((memory.name, memory.name.rpartition(".")[0]))
        return memory.name in self.muted

    def entry(self, memory: Memory) -> IndexEntry:
        return self._shown[memory.scope].get(memory.name) or IndexEntry(memory.name)

    def index_text(self, scope: str | None = None) -> str:
        """Return the index of one scope or of both, including the lines of model notes."""
        hidden = self.muted | {memory.name for memory in self.memories if memory.needs_naming}
        shown = {name: index.shown(hidden, notes=True) for name, index in self.indexes.items()}
        return shown[scope] if scope else titled(shown)

    def read(self, memory: Memory) -> str:
        """Return a memory's text as the model gets it, with its overlay."""
        text = memory.text().strip()
        if memory.skill:
            body = split_front_matter(text)[1]
            text = f"Skill folder (relative paths start here): {memory.path.parent}\n\n{body}"
        return self.with_overlay(memory, text)

    def overlay(self, memory: Memory) -> Memory | None:
        overlays = self.indexes[memory.scope].contents.overlays.get(memory.name, {})
        return next((overlays[key] for key in self.keys if key in overlays), None)

    def with_overlay(self, memory: Memory, text: str) -> str:
        overlay = self.overlay(memory)
        try:
            guidance = overlay.text().strip() if overlay else ""
        except StorageError as error:
            self.problems.append(f"overlay skipped: {error}")
            return text
        if not (overlay and guidance):
            return text
        key = overlay.name.rpartition(".")[2]
        return f"{text}{SEPARATOR}Model-specific guidance ({key}):\n{guidance}"

    @cached_property
    def _shown(self) -> dict[str, IndexFile]:
        return {name: IndexFile(index.shown(notes=True)) for name, index in self.indexes.items()}


def titled(indexes: dict[str, str]) -> str:
    """Join the scopes' indexes into one text, each under a heading."""
    return "\n\n".join(f"{scope.title()} memories:\n{text}" for scope, text in indexes.items())


def split_reference(reference: str) -> tuple[str, str | None]:
    """Split a reference such as `project/style` into the name and the scope."""
    scope, slash, name = reference.strip().partition("/")
    return (name, scope) if slash and scope in SCOPE_NAMES else (reference.strip(), None)


def listed(values: Iterable[str]) -> list[str]:
    """Split comma-separated lists into their distinct names."""
    names = (name.strip() for value in values for name in value.split(","))
    return list(dict.fromkeys(filter(None, names)))


def muted_names(values: Iterable[str]) -> list[str]:
    """Return the names to mute, without any scope or `.md`."""
    return listed(name.rpartition("/")[2].removesuffix(".md") for name in listed(values))


def preloads(config: Config, requested: Sequence[str]) -> list[str]:
    """List the memories to load: the config's `memories:`, then those given with `--memory`."""
    configured = config.raw("memories") or []
    items = configured if isinstance(configured, list) else [configured]
    return listed([*(str(item) for item in items if item is not None), *requested])


def names(cwd: str | Path) -> list[str]:
    """Every memory's name, for completion."""
    return sorted({memory.name for memory in MemoryLibrary(cwd).memories})
