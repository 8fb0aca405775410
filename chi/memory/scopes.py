"""The two folders that hold memories, and the files in them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from chi.core import paths
from chi.core.errors import StorageError, UsageError
from chi.core.files import read_json_object, read_text, storing
from chi.guardrails.links import private_link
from chi.memory.front_matter import is_for_user_alone

# In the order that a name without a scope is looked up.
SCOPE_NAMES = ("project", "system")
INDEX = "index"
IDENTITY = "identity"
NOTE_PREFIX = "model_notes_"
MAX_FILE_BYTES = 1024 * 1024
_MAX_NAME_BYTES = 200
# Where other agents keep skills, in a project's folders and in the home folder.
_SHARED_SKILLS = (".agents/skills", ".claude/skills")
# The memories that a team commits, at the top of its checkout.
_TEAM_MEMORIES = ".chi/memories"


@dataclass(frozen=True)
class Memory:
    name: str
    scope: str
    path: Path
    size: int
    modified: float
    # Read from chi's package.
    shipped: bool = False
    # `path` is the SKILL.md of an Agent Skills folder.
    skill: bool = False
    # It is shared with other agents, or with a team, so chi only reads it.
    shared: bool = False

    @property
    def is_note(self) -> bool:
        return self.name.startswith(NOTE_PREFIX) and not self.skill

    @property
    def needs_naming(self) -> bool:
        """A skill that the model isn't told of, and may read only once the user has named it."""
        with suppress(StorageError):
            return self.skill and is_for_user_alone(self.text())
        return False

    def text(self) -> str:
        return read_small(self.path)


@dataclass
class Contents:
    """What a scope holds at one moment."""

    memories: dict[str, Memory] = field(default_factory=dict)
    # By the name of their base, then by model key.
    overlays: dict[str, dict[str, Memory]] = field(default_factory=dict)
    # Skill folders that a memory of the same name hides.
    hidden: list[Memory] = field(default_factory=list)
    # Why each of the project's files that links to somewhere private is left out.
    refused: list[str] = field(default_factory=list)

    def file(self, name: str) -> Memory | None:
        """A memory, or an overlay by its full name."""
        base, _, key = name.rpartition(".")
        return self.memories.get(name) or self.overlays.get(base, {}).get(key)

    def is_overlay(self, name: str) -> bool:
        base, _, key = name.rpartition(".")
        return base in self.memories and re.fullmatch("[a-z0-9-]+", key) is not None


@dataclass(frozen=True)
class Scope:
    name: str
    folder: Path
    # Where to look for skills that are shared with other agents; the first has the last word.
    homes: tuple[Path, ...] = field(default=(), compare=False)
    # The folders that the session is held to, if it is. No link may lead out of them.
    held_to: Sequence[str] | None = field(default=None, compare=False)

    @classmethod
    def system(cls) -> Scope:
        return cls("system", paths.memories_dir(), (Path.home(),))

    @classmethod
    def project(cls, cwd: str | Path, held_to: Sequence[str] | None = None) -> Scope:
        root = paths.project_root(cwd) or Path(os.path.realpath(cwd))
        # The key of `/` starts with a slash, which must not make the path absolute.
        folder = paths.memories_dir() / "projects" / project_key(root).lstrip("/")
        homes = paths.folders_down_to(Path(os.path.realpath(cwd)))[::-1]
        own = tuple(at for at in homes if at != Path.home().resolve())
        return cls("project", folder, own, held_to)

    @property
    def index_path(self) -> Path:
        return self.path_of(INDEX)

    def path_of(self, name: str) -> Path:
        return self.folder / f"{name}.md"

    def scan(self) -> Contents:
        """The user's files, over their skill folders, over what chi ships, over shared ones."""
        found, refused = {}, []
        for each in reversed([*self._team_memories(), *self._shared_skills()]):
            is_projects = self.name == "project"
            if why := is_projects and private_link(each.path, self.homes[0], self.held_to):
                kind = "skill" if each.skill else "memory"
                refused.append(f"the {kind} {each.name} is left out: {why}")
            else:
                found[each.name] = each
        own = list(self._files(self.folder, False))
        if self.name == "system":
            shipped = {each.name: each for each in self._files(paths.bundled("memories"), True)}
            own = [each for each in own if not (each.name in shipped and _is_stock_copy(each))]
            found |= shipped
        skills = list(self._skills(self.folder / "skills"))
        found |= {each.name: each for each in (*skills, *own)}
        contents = Contents(hidden=[each for each in skills if found[each.name] is not each])
        contents.refused = refused
        # A base sorts before its overlays.
        for name, memory in sorted(found.items()):
            if contents.is_overlay(name) and not memory.skill:
                base, _, key = name.rpartition(".")
                contents.overlays.setdefault(base, {})[key] = memory
            else:
                contents.memories[name] = memory
        return contents

    def _files(self, folder: Path, shipped: bool) -> Iterator[Memory]:
        for entry in _visible(folder):
            name, suffix = entry.name[:-3], entry.name[-3:]
            if suffix.lower() == ".md" and name.lower() != INDEX and (stat := _stat(entry.path)):
                yield Memory(name, self.name, Path(entry), *stat, shipped=shipped)

    def _team_memories(self) -> Iterator[Memory]:
        if self.name == "project" and self.homes:
            folder = self.homes[-1] / _TEAM_MEMORIES
            with suppress(StorageError):  # It must not cost the scope's own memories.
                found = (*self._files(folder, False), *self._skills(folder / "skills"))
                yield from (replace(memory, shared=True) for memory in found)

    def _shared_skills(self) -> Iterator[Memory]:
        for parent in (home / name for home in self.homes for name in _SHARED_SKILLS):
            with suppress(StorageError):  # It must not cost the scope's own memories.
                yield from (replace(skill, shared=True) for skill in self._skills(parent))

    def _skills(self, parent: Path) -> Iterator[Memory]:
        for folder in _visible(parent):
            for entry in _visible(Path(folder)):
                if entry.name.lower() == "skill.md" and (stat := _stat(entry.path)):
                    yield Memory(folder.name, self.name, Path(entry), *stat, skill=True)


def _is_stock_copy(memory: Memory) -> bool:
    """samagotchi put it there, and nobody has edited it: it describes samagotchi, not chi."""
    from hashlib import sha256

    record = read_json_object(memory.path.parent / ".bundles/samagotchi-system/manifest.json")
    with suppress(LookupError, TypeError, OSError):
        installed: str = record["files"][memory.path.name]["checksum"]
        return installed == sha256(memory.path.read_bytes()).hexdigest()
    return False


def project_key(root: Path) -> str:
    """`/home/me/app` as `app_5a89a8b1`."""
    from hashlib import md5

    digest = md5(os.fsencode(root), usedforsecurity=False).hexdigest()
    return f"{root.name or root}_{digest[:8]}"


def checked_name(name: str) -> str:
    """A name that stays inside its scope's folder, without any `.md`."""
    name = name.strip().removesuffix(".md")
    if any(part in name for part in ("/", "\\", "..")):
        raise UsageError(
            f"invalid memory name {name!r}: it can't contain '/', '\\' or '..'; "
            "give the scope separately"
        )
    return name


def checked_new_name(name: str) -> str:
    """A name that also works in a comma list, in an index line and as a visible file."""
    name = checked_name(name)
    if not name:
        raise UsageError("a memory needs a name")
    if name.startswith(".") or "," in name or "*" in name or not name.isprintable():
        raise UsageError(
            f"invalid memory name {name!r}: it can't start with '.', "
            "or contain ',', '*' or control characters"
        )
    if len(name.encode()) > _MAX_NAME_BYTES:
        raise UsageError(f"a memory's name may have at most {_MAX_NAME_BYTES} bytes")
    if name != INDEX and name.lower() == INDEX:
        raise UsageError(f"invalid memory name {name!r}: the index has that name")
    return name


def read_small(path: Path) -> str:
    """A file that is meant for a prompt, however an editor saved it."""
    with storing(path, "read"):
        size = path.stat().st_size
    if size > MAX_FILE_BYTES:
        raise StorageError(f"{path} has {size:,} bytes, over the limit of 1 MiB; shorten it")
    return read_text(path)


def _visible(folder: Path) -> list[os.DirEntry[str]]:
    with storing(folder, "list"):
        try:
            with os.scandir(folder) as entries:
                return [entry for entry in entries if _is_visible(entry.name)]
        except (FileNotFoundError, NotADirectoryError):
            return []


def _is_visible(name: str) -> bool:
    """Not an editor's swap file, nor a name that no index line could hold."""
    return not name.startswith(".") and name.splitlines() == [name]


def _stat(path: str) -> tuple[int, float] | None:
    """Size and time of a regular file. Another process may have just removed it."""
    try:
        stat = os.stat(path)
    except OSError:
        return None
    return (stat.st_size, stat.st_mtime) if os.path.isfile(path) else None
