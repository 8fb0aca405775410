"""Taking a snapshot of a folder. Where nothing has changed, it costs one `lstat` for each entry."""

from __future__ import annotations

import os
import re
import shutil
import stat
import time
from array import array
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from chi.core import paths
from chi.core.files import TEMP_SUFFIX, make_dir
from chi.workspace.checkpoints import contents, coverage
from chi.workspace.checkpoints.contents import Tree
from chi.workspace.checkpoints.coverage import Limits, NoCheckpointError, TooManyFilesError
from chi.workspace.checkpoints.database import Connection, DamagedError
from chi.workspace.checkpoints.git_layout import OBJECT, git_file
from chi.workspace.checkpoints.stamps import stamp_of, unchanged
from chi.workspace.checkpoints.versions import (
    FILE,
    FOLDER,
    LEFT_OUT,
    LINK,
    LINKED,
    PIECE_BYTES,
    Version,
    left_out,
    linked_ref,
)
from chi.workspace.gitignore import IgnoreFile, is_ignored

SCHEMA = f"""{contents.SCHEMA}
create table if not exists folders (path blob primary key, stamp, names, stamps, tree, limits);"""

# A second change within a tick of the file system's clock would leave the same stamp.
_TICK_NS, _COARSE_TICK_NS = 50_000_000, 2_000_000_000
_DEEPEST, _FEW_ENTRIES = 100, 1000
# Bulk is large files, git's objects and what ignored folders hold. It is copied last, and leaves
# a share of the store to the other files. The rest of the store is for earlier versions.
_BULK_FILE_BYTES = 10_000_000
_BULK_SHARE, _SNAPSHOT_SHARE = 0.5, 0.6
_LOOSE_OBJECTS = re.compile(rb"(^|\.git/(.*/)?)objects/[0-9a-f]{2}/$")

Rules = Callable[[], list[IgnoreFile]]


class Root(NamedTuple):
    path: Path
    # True for a git folder, False for a work tree.
    is_git: bool = False


class Snapshot(NamedTuple):
    tree: str
    # The tree of the previous snapshot, whichever session took it.
    previous_tree: str | None
    # The folders' paths from the root, each ending in a slash.
    folders: list[bytes]
    # How many entries it has, not counting git's own folders.
    entries: int


class _StoredFolder(NamedTuple):
    """A folder, as the last snapshot found it."""

    stamp: int
    # The entries' names with NULs between them. Their stamps are in the same order.
    names: bytes
    stamps: bytes
    tree: str
    limits: int

    @property
    def entries(self) -> int:
        return len(self.stamps) // 8


class _Inherited(NamedTuple):
    """What a folder takes from those above it."""

    rules: Rules
    is_ignored: bool
    repository: Path | None
    # The ignore rules or the limits have changed, so no earlier decision holds.
    is_forced: bool


@dataclass
class _Listing:
    """A folder that is being read again."""

    path: bytes
    stamp: int
    found: dict[bytes, os.stat_result]
    tree: Tree = field(default_factory=dict)
    subfolders: dict[str, _Listing] = field(default_factory=dict)


class _ToCopy(NamedTuple):
    is_bulk: bool
    status: os.stat_result
    path: bytes
    name: str
    listing: _Listing
    is_git_object: bool


class Scan:
    """One snapshot: find the folders that changed, copy their new files, and store their trees."""

    def __init__(self, db: Connection, root: Root, limits: Limits, links: Path) -> None:
        """`links` is the folder for hard links, on the store's disk."""
        self._db, self._root, self._limits, self._links = db, root, limits, links
        self._top = os.fsencode(root.path) + b"/"
        self._known = {
            row[0]: _StoredFolder(*row[1:]) for row in db.execute("select * from folders")
        }
        self._started = time.time_ns()
        self._entries = 0
        for path, known in self._known.items():
            self._count(path, known.entries)
        self._earlier_entries = self._entries
        self._to_visit: set[bytes] = set()
        self._to_copy: list[_ToCopy] = []
        # The size of the files that are in the store as they are.
        self._stored_bytes = 0

    def run(self, suspects: Collection[bytes] | None = None, *, thorough: bool = False) -> Snapshot:
        """Only `suspects` can have changed, if they are given.

        Without `thorough`, git's objects are taken to be unchanged while their folder is.
        """
        top = self._known.get(b"")
        is_forced = top is None or top.limits != hash(self._limits)
        for path in self._changed_folders(suspects, thorough):
            self._to_visit.add(b"")
            self._to_visit.update(path[: slash.end()] for slash in re.finditer(b"/", path))
        if top and not self._to_visit and not is_forced:
            tree = top.tree
        else:
            root, is_git = self._root
            rules = cache(lambda: coverage.global_ignore_rules(root))
            listing = self._visit(
                b"", _Inherited(rules, False, root if is_git else None, is_forced)
            )
            self._refuse_above(coverage.MAX_ENTRIES)
            self._copy_files()
            tree = self._store(listing).ref
        return Snapshot(tree, top.tree if top else None, list(self._known), self._entries)

    def _changed_folders(self, suspects: Collection[bytes] | None, thorough: bool) -> set[bytes]:
        checked = self._known.keys() if suspects is None else self._known.keys() & suspects
        folders = []
        for path in checked:
            known = self._known[path]
            if not thorough and _LOOSE_OBJECTS.search(path):
                folders.append((path, known.stamp, b"", b""))
            else:
                folders.append((path, known.stamp, known.names, known.stamps))
        return checked - unchanged(self._top, folders)

    def _visit(self, path: bytes, context: _Inherited) -> _Listing:
        listing, known = self._list(path), self._known.get(path)
        earlier, stamps = self._earlier(known)
        self._count(path, len(listing.found) - len(stamps))
        # A folder that has moved counts twice, until its old place has been visited.
        self._refuse_above(coverage.MAX_ENTRIES + self._earlier_entries)
        context = self._with_ignore_file(listing, stamps, context)
        for raw, status in listing.found.items():
            name = os.fsdecode(raw)
            old = earlier.get(name)
            is_as_before = old is not None and stamps.get(raw) == stamp_of(status)
            try:
                if stat.S_ISDIR(status.st_mode):
                    self._add_folder(listing, raw, old, context)
                elif old and is_as_before and not (context.is_forced and old.kind == LEFT_OUT):
                    self._keep(listing, name, old)
                elif stat.S_ISLNK(status.st_mode):
                    target = os.readlink(self._top + path + raw)
                    listing.tree[name] = Version(LINK, os.fsdecode(target))
                elif stat.S_ISREG(status.st_mode):
                    self._add_file(listing, raw, context)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError:
                if old and old.kind == FOLDER and stat.S_ISDIR(status.st_mode):
                    # `chmod 000` has changed its mode, and has not removed what it holds.
                    self._keep(listing, name, old._replace(mode=stat.S_IMODE(status.st_mode)))
                else:
                    listing.tree[name] = left_out(coverage.UNREADABLE, status)
        for name, old in earlier.items():
            is_folder = name in listing.subfolders or listing.tree.get(name, _GONE).kind == FOLDER
            if old.kind == FOLDER and not is_folder:
                self._forget(path + os.fsencode(name) + b"/")
        return listing

    def _refuse_above(self, most: int) -> None:
        if self._entries > most:
            raise TooManyFilesError(f"it holds over {coverage.MAX_ENTRIES:,} files")

    def _count(self, folder: bytes, added: int) -> None:
        """git's own files don't count."""
        if not (self._root.is_git or b"/.git/" in b"/" + folder):
            self._entries += added

    def _list(self, path: bytes) -> _Listing:
        folder = self._top + path
        try:
            listing = _Listing(path, self._trusted_stamp(os.stat(folder)), {})
            names = os.listdir(folder)
        except FileNotFoundError:
            if path:
                raise
            return _Listing(path, 0, {})  # A command has removed the root itself.
        for name in names:
            with suppress(FileNotFoundError):
                listing.found[name] = os.lstat(folder + name)
        return listing

    def _earlier(self, known: _StoredFolder | None) -> tuple[Tree, dict[bytes, int]]:
        if known is None:
            return {}, {}
        try:
            stamps = dict(zip(known.names.split(b"\0"), array("q", known.stamps), strict=False))
            return contents.get_tree(self._db, known.tree), stamps
        except (LookupError, ValueError, TypeError) as error:
            raise DamagedError("a folder's listing is missing") from error

    def _with_ignore_file(
        self, listing: _Listing, stamps: dict[bytes, int], context: _Inherited
    ) -> _Inherited:
        status = listing.found.get(b".gitignore")
        if stamps.get(b".gitignore") != (stamp_of(status) if status else None):
            context = context._replace(is_forced=True)
        if status is None:
            return context
        outer, folder = context.rules, os.fsdecode(self._top + listing.path)
        return context._replace(rules=cache(lambda: outer() + coverage.ignore_rules(folder)))

    def _keep(self, listing: _Listing, name: str, version: Version) -> None:
        listing.tree[name] = version
        self._stored_bytes += _stored_size(version)

    def _add_folder(
        self, listing: _Listing, raw: bytes, old: Version | None, context: _Inherited
    ) -> None:
        name, status, path = os.fsdecode(raw), listing.found[raw], listing.path + raw + b"/"
        is_known = bool(old and old.kind == FOLDER and path in self._known)
        if old and is_known and path not in self._to_visit and not context.is_forced:
            self._keep(listing, name, old._replace(mode=stat.S_IMODE(status.st_mode)))
            return
        full = os.fsdecode(self._top + listing.path + raw)
        if context.repository is None and name == ".git":
            context = context._replace(repository=Path(full))
        elif context.repository is None:
            ignored = context.is_ignored or is_ignored(context.rules(), full, True)
            # A folder that is covered stays so, or a new ignore rule could end its protection.
            if not is_known and (reason := self._why_left_out(full, status, old, context, ignored)):
                listing.tree[name] = left_out(reason, status)
                return
            context = context._replace(is_ignored=ignored)
        listing.subfolders[name] = self._visit(path, context)

    def _why_left_out(
        self,
        folder: str,
        status: os.stat_result,
        old: Version | None,
        outer: _Inherited,
        ignored: bool,
    ) -> str | None:
        if folder.count("/") > _DEEPEST:
            return coverage.TOO_DEEP
        if folder in self._chi_folders:
            return coverage.CHI_FILES
        # Asking git and counting are slow, so an earlier verdict stands.
        earlier = old.ref if old and old.kind == LEFT_OUT and not outer.is_forced else None
        if reason := coverage.why_replaceable(folder, ignored):
            if reason in (coverage.CACHE, earlier) or not coverage.has_tracked_files(folder):
                return reason
        elif ignored and not outer.is_ignored:
            room = max(coverage.MAX_WITH_IGNORED - self._entries, _FEW_ENTRIES)
            if old == left_out(coverage.TOO_MANY, status) or coverage.has_more_files(folder, room):
                return coverage.TOO_MANY
        return None

    @cached_property
    def _chi_folders(self) -> set[str]:
        return {os.path.realpath(folder) for folder in (paths.state_dir(), paths.cache_dir())}

    def _add_file(self, listing: _Listing, raw: bytes, context: _Inherited) -> None:
        name, status, path = os.fsdecode(raw), listing.found[raw], self._top + listing.path + raw
        is_object = False
        if name.endswith(TEMP_SUFFIX) or (context.repository and name.endswith(".lock")):
            return
        if context.repository is None:
            is_bulk = context.is_ignored or status.st_size > _BULK_FILE_BYTES
        elif _LOOSE_OBJECTS.search(listing.path):
            is_bulk = is_object = True
        else:
            role = git_file(context.repository, Path(os.fsdecode(path))).role
            is_bulk = is_object = role == OBJECT
        self._to_copy.append(_ToCopy(is_bulk, status, path, name, listing, is_object))

    def _copy_files(self) -> None:
        """Smallest first, so that what finds no room is as few files as can be."""
        if not self._to_copy:
            return
        # A checkpoint must never be what fills the disk.
        disk_room = shutil.disk_usage(self._links.parent).free // 2
        for file in sorted(self._to_copy, key=lambda file: (file.is_bulk, file.status.st_size)):
            size, tree = file.status.st_size, file.listing.tree
            if file.is_git_object and size > PIECE_BYTES and (linked := self._link(file)):
                tree[file.name] = linked
            elif reason := self._why_not_copied(file, disk_room):
                tree[file.name] = left_out(reason, file.status)
            else:
                try:
                    version = contents.put_file(self._db, file.path, file.status)
                    self._keep(file.listing, file.name, version)
                    disk_room -= size
                except FileNotFoundError:
                    continue
                except OSError:
                    tree[file.name] = left_out(coverage.UNREADABLE, file.status)

    def _why_not_copied(self, file: _ToCopy, disk_room: int) -> str | None:
        size, (file_bytes, store_bytes) = file.status.st_size, self._limits
        share = _BULK_SHARE if file.is_bulk else _SNAPSHOT_SHARE
        if size > file_bytes:
            return f"over {file_bytes / 1e6:g} MB"
        if self._stored_bytes + size > store_bytes * share:
            return coverage.NO_ROOM
        if size > disk_room and not file.is_bulk:
            raise NoCheckpointError(f"the disk of {paths.abbreviate(self._links.parent)} is full")
        return "no room on the disk" if size > disk_room else None

    def _link(self, file: _ToCopy) -> Version | None:
        """git never changes an object, so a hard link keeps one as well as a copy would."""
        status, ref = file.status, linked_ref(file.status)
        try:
            with suppress(FileExistsError):
                os.link(file.path, make_dir(self._links) / ref)
        except OSError:
            return None
        return Version(FILE, ref, stat.S_IMODE(status.st_mode), status.st_size, status.st_ino)

    def _store(self, listing: _Listing) -> Version:
        for name, subfolder in listing.subfolders.items():
            mode = stat.S_IMODE(listing.found[os.fsencode(name)].st_mode)
            listing.tree[name] = self._store(subfolder)._replace(mode=mode)
        names = b"\0".join(listing.found)
        stamps = array("q", map(self._trusted_stamp, listing.found.values())).tobytes()
        tree = contents.put_tree(self._db, listing.tree)
        known = _StoredFolder(listing.stamp, names, stamps, tree, hash(self._limits))
        if known != self._known.get(listing.path):
            self._known[listing.path] = known
            row = (listing.path, *known)
            self._db.execute("replace into folders values (?, ?, ?, ?, ?, ?)", row)
        return Version(FOLDER, tree, None, sum(map(_stored_size, listing.tree.values())))

    def _forget(self, folder: bytes) -> None:
        # "0" is the character after "/".
        inside = "from folders where path >= ? and path < ?", (folder, folder[:-1] + b"0")
        for (path,) in self._db.execute(f"select path {inside[0]}", inside[1]).fetchall():
            self._count(path, -self._known.pop(path).entries)
        self._db.execute(f"delete {inside[0]}", inside[1])

    def _trusted_stamp(self, status: os.stat_result) -> int:
        """An entry's stamp, or 0 if it changed too recently for the stamp to be trusted."""
        tick = _TICK_NS if status.st_ctime_ns % 10**7 else _COARSE_TICK_NS
        return stamp_of(status) if status.st_ctime_ns < self._started - tick else 0


_GONE = Version("")


def _stored_size(version: Version) -> int:
    is_linked = version.ref.startswith(LINKED)
    return version.size if version.kind in (FILE, FOLDER) and not is_linked else 0
