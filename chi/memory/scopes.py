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
from chi.memory.front_matter import is_user_only

# A name without a scope is looked up in this order.
SCOPE_NAMES = ("project", "system")
INDEX = "index"
IDENTITY = "identity"
NOTE_PREFIX = "model_notes_"
MAX_FILE_BYTES = 1024 * 1024
_MAX_NAME_BYTES = 200
# Where other agents keep skills, in a project's folders and in the home folder.
_SHARED_SKILLS = (".agents/skills", ".claude/skills")
# The folder, at the top of a checkout, for memories that a team commits.
_TEAM_MEMORIES = ".chi/memories"


@dataclass(frozen=True)
class Memory:
    name: str
    scope: str
    path: Path
    size: int
    modified: float
    # True for a memory that comes with chi, and is read from its package.
    shipped: bool = False
    # True if `path` is the SKILL.md of an Agent Skills folder.
    skill: bool = False
    # True if other agents or a team use the file too, so that chi only reads it.
    shared: bool = False

    @property
    def is_note(self) -> bool:
        return self.name.startswith(NOTE_PREFIX) and not self.skill

    @property
    def needs_naming(self) -> bool:
        """Whether this is a skill that is hidden from the model until the user names it."""
        with suppress(StorageError):
            return self.skill and is_user_only(self.text())
        return False

    def text(self) -> str:
        return read_small(self.path)


@dataclass
class ScopeContents:
    """What a scope holds at one moment."""

    memories: dict[str, Memory] = field(default_factory=dict)
    # The overlays by the name of their memory, then by model key.
    overlays: dict[str, dict[str, Memory]] = field(default_factory=dict)
    # Skill folders that a memory of the same name hides.
    hidden: list[Memory] = field(default_factory=list)
    # A message for each project file that is left out because it links to somewhere private.
    refused: list[str] = field(default_factory=list)

    def file(self, name: str) -> Memory | None:
        """Find a memory, or an overlay by its full name."""
        base, _, key = name.rpartition(".")
        return self.memories.get(name) or self.overlays.get(base, {}).get(key)

    def is_overlay(self, name: str) -> bool:
        base, _, key = name.rpartition(".")
        return base in self.memories and re.fullmatch("[a-z0-9-]+", key) is not None


@dataclass(frozen=True)
class Scope:
    name: str
    folder: Path
    # The folders in which to look for skills shared with other agents. On a clash, the first wins.
    homes: tuple[Path, ...] = field(default=(), compare=False)
    # If the session is restricted to some folders, this lists them. No link may lead out of them.
    allowed_folders: Sequence[str] | None = field(default=None, compare=False)

    @classmethod
    def system(cls) -> Scope:
        return cls("system", paths.memories_dir(), (Path.home(),))

    @classmethod
    def project(cls, cwd: str | Path, allowed_folders: Sequence[str] | None = None) -> Scope:
        root = paths.project_root(cwd) or Path(os.path.realpath(cwd))
        # The key of `/` starts with a slash, which must not make the path absolute.
        folder = paths.memories_dir() / "projects" / project_key(root).lstrip("/")
        homes = paths.folders_down_to(Path(os.path.realpath(cwd)))[::-1]
        own = tuple(at for at in homes if at != Path.home().resolve())
        return cls("project", folder, own, allowed_folders)

    @property
    def index_path(self) -> Path:
        return self.path_of(INDEX)

    def path_of(self, name: str) -> Path:
        return self.folder / f"{name}.md"

    def scan(self) -> ScopeContents:
        """List the scope's memories.

        On a clash of names the user's files win, then their skill folders, then what ships with
        chi, and last what is shared.
        """
        found, refused = {}, []
        for each in reversed([*self._team_memories(), *self._shared_skills()]):
            is_projects = self.name == "project"
            if why := is_projects and private_link(each.path, self.homes[0], self.allowed_folders):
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
        contents = ScopeContents(hidden=[each for each in skills if found[each.name] is not each])
        contents.refused = refused
        # In sorted order, a memory comes before its overlays.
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
            # An unreadable team folder must not hide the user's own memories.
            with suppress(StorageError):
                found = (*self._files(folder, False), *self._skills(folder / "skills"))
                yield from (replace(memory, shared=True) for memory in found)

    def _shared_skills(self) -> Iterator[Memory]:
        for parent in (home / name for home in self.homes for name in _SHARED_SKILLS):
            # An unreadable skills folder must not hide the user's own memories.
            with suppress(StorageError):
                yield from (replace(skill, shared=True) for skill in self._skills(parent))

    def _skills(self, parent: Path) -> Iterator[Memory]:
        for folder in _visible(parent):
            for entry in _visible(Path(folder)):
                if entry.name.lower() == "skill.md" and (stat := _stat(entry.path)):
                    yield Memory(folder.name, self.name, Path(entry), *stat, skill=True)


def _is_stock_copy(memory: Memory) -> bool:
    """Whether this is an unedited samagotchi file, which describes that program and not chi."""
    from hashlib import sha256

    record = read_json_object(memory.path.parent / ".bundles/samagotchi-system/manifest.json")
    with suppress(LookupError, TypeError, OSError):
        installed: str = record["files"][memory.path.name]["checksum"]
        return installed == sha256(memory.path.read_bytes()).hexdigest()
    return False


def project_key(root: Path) -> str:
    """Return the name of a project's memory folder: `/home/me/app` gives `app_5a89a8b1`."""
    from hashlib import md5

    digest = md5(os.fsencode(root), usedforsecurity=False).hexdigest()
    return f"{root.name or root}_{digest[:8]}"


def checked_name(name: str) -> str:
    """Strip any `.md` from a name, and refuse one that would leave its scope's folder."""
    name = name.strip().removesuffix(".md")
    if any(part in name for part in ("/", "\\", "..")):
        raise UsageError(
            f"invalid memory name {name!r}: it can't contain '/', '\\' or '..'; "
            "give the scope separately"
        )
    return name


def checked_new_name(name: str) -> str:
    """Check that a name also works in a comma list, in an index line and as a visible file."""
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
    """Read a file that is meant for a prompt, refusing one over 1 MiB."""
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
    """Whether to list a file: not an editor's swap file, nor a name with a line break."""
    return not name.startswith(".") and name.splitlines() == [name]


def _stat(path: str) -> tuple[int, float] | None:
    """Return a regular file's size and time, or None. Another process may just have removed it."""
    try:
        stat = os.stat(path)
    except OSError:
        return None
    return (stat.st_size, stat.st_mtime) if os.path.isfile(path) else None
