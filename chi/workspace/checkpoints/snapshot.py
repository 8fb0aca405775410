"""Taking a snapshot. A folder in which nothing has changed costs one `lstat` for each entry."""

from __future__ import annotations

import json
import os
import stat
import tempfile
import time
from array import array
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from chi.core import paths
from chi.core.errors import ChiError
from chi.core.files import TEMP_SUFFIX
from chi.workspace.checkpoints.stamps import stamp_of, unchanged
from chi.workspace.checkpoints.store import FILE, FOLDER, LEFT_OUT, LINK, Entry, Store, Tree
from chi.workspace.gitignore import IgnoreFile, is_ignored

_INSTALLED = frozenset({"node_modules", "__pycache__", "bower_components"})
_MOST_ENTRIES, _DEEPEST = 300_000, 100
# A second change within a tick of the file system's clock would leave the same stamp.
_TICK_NS, _COARSE_TICK_NS = 50_000_000, 2_000_000_000

Rules = Callable[[], list[IgnoreFile]]


class TooWideError(ChiError):
    """A folder that is no project."""


class Limits(NamedTuple):
    file_bytes: float
    tree_bytes: float


class _Seen(NamedTuple):
    """A folder, as the last snapshot found it."""

    stamp: int
    # The stamps of the ignore files in force, as one.
    rules: int
    # With NULs between, and their stamps in the same order.
    names: bytes
    stamps: bytes
    # JSON: each subfolder's tree.
    inner: str
    tree: str


def check_root(root: Path) -> None:
    home = Path(os.path.realpath(Path.home()))
    if home.is_relative_to(root):
        raise TooWideError("it is the home folder" if root == home else "it holds the home folder")
    if str(root) in map(os.path.realpath, ("/tmp", "/var/tmp", tempfile.gettempdir())):
        raise TooWideError("it is the temp folder")


def take_snapshot(store: Store, root: Path, limits: Limits) -> str:
    """The id of the root's tree."""
    return _Scan(store, root, limits).run()


class _Scan:
    def __init__(self, store: Store, root: Path, limits: Limits) -> None:
        self._store, self._root, self._limits = store, os.fsencode(root) + b"/", limits
        self._seen = {row[0]: _Seen(*row[1:]) for row in store.db.execute("select * from folders")}
        self._started, self._entries = time.time_ns(), 0
        known = [(path, at.stamp, at.names, at.stamps) for path, at in self._seen.items()]
        self._unchanged = unchanged(self._root, known)
        self._room = limits.tree_bytes - _size(self._earlier(self._seen.get(b"")))
        self._chi_folders = {os.path.realpath(at) for at in (paths.state_dir(), paths.cache_dir())}

    def run(self) -> str:
        root = os.fsdecode(self._root)
        common = paths.project_root(root) or Path(root)
        files = [str(paths.config_dir().parent / "git/ignore"), str(common / ".git/info/exclude")]
        stamps = tuple(stamp_of(os.stat(file)) for file in files if os.path.exists(file))
        rules = cache(lambda: [one for file in files for one in IgnoreFile.within(root, file)])
        tree = self._folder(b"", rules, hash((*stamps, self._limits)))
        gone = [[path] for path in self._seen]
        self._store.db.executemany("delete from folders where path = ?", gone)
        return tree

    def _folder(self, path: bytes, outer: Rules, rules_stamp: int) -> str:
        seen = self._seen.get(path)
        look = None if seen and path in self._unchanged else self._look(path)
        names = list(look[1]) if look else seen.names.split(b"\0") if seen else []
        self._seen.pop(path, None)
        self._entries += len(names)
        if self._entries > _MOST_ENTRIES:
            raise TooWideError(f"it holds over {_MOST_ENTRIES:,} files that are not ignored")
        rules = outer
        if b".gitignore" in names:
            stamps = self._stamps(look[1]) if look else seen.stamps if seen else b""
            ignore_file = array("q", stamps)[names.index(b".gitignore")]
            rules_stamp = hash((rules_stamp, ignore_file or self._started))
            rules = cache(lambda: outer() + IgnoreFile.within(os.fsdecode(self._root + path)))
        subfolders: dict[str, str] = {}

        def subfolder(name: str) -> str:
            if name not in subfolders:
                subfolders[name] = self._folder(path + os.fsencode(name) + b"/", rules, rules_stamp)
            return subfolders[name]

        if seen and not look and seen.rules == rules_stamp:
            with suppress(OSError):
                if all(subfolder(name) == tree for name, tree in json.loads(seen.inner).items()):
                    return seen.tree
        own, found = look or self._look(path)
        tree = self._read(path, found, seen, rules_stamp, rules, subfolder)
        inner = json.dumps({name: at.ref for name, at in tree.items() if at.kind == FOLDER})
        tree_id = self._store.put_tree(tree)
        now = _Seen(own, rules_stamp, b"\0".join(found), self._stamps(found), inner, tree_id)
        self._store.db.execute("replace into folders values (?, ?, ?, ?, ?, ?, ?)", (path, *now))
        return tree_id

    def _look(self, path: bytes) -> tuple[int, dict[bytes, os.stat_result]]:
        """A folder's stamp, and what it holds."""
        folder, found = self._root + path, {}
        own = self._settled(os.stat(folder))
        for name in sorted(os.listdir(folder)):
            with suppress(FileNotFoundError):
                found[name] = os.lstat(folder + name)
        return own, found

    def _stamps(self, found: dict[bytes, os.stat_result]) -> bytes:
        return array("q", map(self._settled, found.values())).tobytes()

    def _settled(self, status: os.stat_result) -> int:
        """Its stamp, or 0 if it changed too lately for the stamp to be trusted."""
        tick = _TICK_NS if status.st_ctime_ns % 10**7 else _COARSE_TICK_NS
        return stamp_of(status) if status.st_ctime_ns < self._started - tick else 0

    def _earlier(self, seen: _Seen | None) -> Tree:
        return self._store.tree(seen.tree) if seen else {}

    def _read(
        self,
        path: bytes,
        found: dict[bytes, os.stat_result],
        seen: _Seen | None,
        rules_stamp: int,
        rules: Rules,
        subfolder: Callable[[str], str],
    ) -> Tree:
        earlier, tree = self._earlier(seen), {}
        stamps = (
            dict(zip(seen.names.split(b"\0"), array("q", seen.stamps), strict=False))
            if seen
            else {}
        )
        same_rules = bool(seen and seen.rules == rules_stamp)
        for raw, status in found.items():
            name, full = os.fsdecode(raw), os.fsdecode(self._root + path + raw)
            old, mode = earlier.get(name), stat.S_IMODE(status.st_mode)
            as_before = old if stamps.get(raw) == stamp_of(status) else None
            try:
                if as_before and as_before.kind != FOLDER and same_rules:
                    tree[name] = as_before
                elif name in (".git", "__pycache__"):
                    tree[name] = Entry(LEFT_OUT, "git's own" if name == ".git" else "ignored")
                elif reason := self._why_left_out(full, name, status, rules):
                    tree[name] = Entry(LEFT_OUT, reason, size=stamp_of(status))
                elif stat.S_ISDIR(status.st_mode):
                    inner = subfolder(name)
                    same = old and old.ref == inner
                    size = old.size if old and same else _size(self._store.tree(inner))
                    tree[name] = Entry(FOLDER, inner, mode, size)
                elif stat.S_ISLNK(status.st_mode):
                    tree[name] = Entry(LINK, os.readlink(full))
                elif as_before and as_before.kind == FILE:
                    tree[name] = as_before
                elif not name.endswith(TEMP_SUFFIX):
                    tree[name] = self._file(full, status, old)
            except FileNotFoundError:
                continue
            except OSError:
                tree[name] = Entry(LEFT_OUT, "unreadable", size=stamp_of(status))
        return tree

    def _why_left_out(self, path: str, name: str, status: os.stat_result, rules: Rules) -> str:
        is_folder = stat.S_ISDIR(status.st_mode)
        if is_ignored(rules(), path, name, is_folder):
            return "ignored"
        if is_folder:
            if name in _INSTALLED or os.path.exists(f"{path}/pyvenv.cfg"):
                return "installed"
            if path in self._chi_folders:
                return "chi's own"
            return "too deep" * (path.count("/") > _DEEPEST)
        if not (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
            return "not a file"
        too_large = status.st_size > self._limits.file_bytes
        return f"over {self._limits.file_bytes / 1e6:g} MB" * too_large

    def _file(self, path: str, status: os.stat_result, old: Entry | None) -> Entry:
        growth = status.st_size - (old.size if old and old.kind == FILE else 0)
        if growth > max(self._room, 0):
            return Entry(LEFT_OUT, "no room in the store", size=stamp_of(status))
        self._room -= growth
        # It may have become a link or a pipe since it was looked at.
        with open(os.open(path, os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            data = file.read(status.st_size)
        return Entry(FILE, self._store.put(data), stat.S_IMODE(status.st_mode), len(data))


def _size(tree: Tree) -> int:
    return sum(entry.size for entry in tree.values() if entry.kind != LEFT_OUT)
