"""Which changes in a work tree a command made itself, going by its system calls.

Someone else may change the same file too. A change before the command's first shows in the file's
time. A later one shows as an inotify event that none of the command's calls accounts for.
A task's runner uses this too, so it needs only the standard library.
"""

from __future__ import annotations

import os
import re
import stat
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from chi.workspace.checkpoints.versions import FILE, FOLDER, LEFT_OUT, FileChange, kind_of
from chi.workspace.kernel import inotify
from chi.workspace.kernel.file_calls import Access, Effect

# One call of each of these effects leads to one of these events.
_COUNTED_EFFECTS = (Effect.WRITE, Effect.REMOVE, Effect.MOVE_FROM, Effect.MOVE_TO)
_COUNTED_EVENTS = inotify.CLOSE_WRITE | inotify.DELETE | inotify.MOVED_FROM | inotify.MOVED_TO
# The kernel merges equal events that follow each other, so MODIFY is there to keep two saves apart.
_WATCHED_EVENTS = _COUNTED_EVENTS | inotify.MODIFY
# Watches are rationed for each user. A file in any further folder counts as shared.
_MAX_FOLDERS = 8000
# An install writes thousands of files in these. A checkpoint copies one only if git tracks some.
_GENERATED_FOLDER = re.compile(r"/(?:node_modules|__pycache__)(?=/)")
_MAX_RENAMES, _MAX_MOVED_FILES = 8, 20_000


class CommandWrites:
    """For one call. `note` and the questions may come from different threads."""

    def __init__(
        self,
        roots: Sequence[str],
        since: float,
        keep: Callable[[str], None],
        copied_dependencies: Collection[str] = (),
    ) -> None:
        """`roots` are the folders that count, and `since` is when their snapshot began.

        `keep` is given each file that the command is about to change after someone else saved it.
        `copied_dependencies` are the `node_modules` folders that the snapshot has.
        """
        self._keep, self._copied_dependencies = keep, copied_dependencies
        self._roots, self._since = tuple(os.path.join(root, "") for root in roots), since
        # Set once a command is under watch. Until then, nothing can be told.
        self.is_watching = False
        # Each path that the command changed, and whether something was there at its first change.
        self._touched: dict[str, bool] = {}
        # For each touched path: whether the command's last change left something there.
        self._left_present: dict[str, bool] = {}
        # The touched paths that someone else may have changed too.
        self._shared: set[str] = set()
        # The shared paths whose latest version is someone else's, and has no copy yet.
        self._unkept: set[str] = set()
        self._folders_above: set[str] = set()
        # A change to a file with several hard links shows under all its names.
        self._linked_inodes: set[int] = set()
        # For each folder that was renamed, or that one was renamed to: the other name.
        self._renamed_folders: dict[str, str] = {}
        # The files that were in those folders then; None once they are too many to list.
        self._moved_files: set[str] | None = set()
        self._expected_events: Counter[str] = Counter()
        self._inotify: inotify.Inotify | None = None
        self._watched: dict[str, int] = {}
        self._folder_of_watch: dict[int, str] = {}
        self._is_closed = False
        self._lock = threading.Lock()

    def note(self, accesses: Sequence[Access]) -> None:
        """Call it before the command's call goes ahead."""
        inside = [access for access in accesses if access.path.startswith(self._roots)]
        with self._lock:
            if self._is_closed or not inside:
                return
            self._read_events()
            for access in inside:
                self._note(access)
            if accesses[0].effect is Effect.MOVE_FROM:
                self._note_rename(*accesses)

    def _note(self, access: Access) -> None:
        effect, path, status = access
        if uncopied := self._uncopied_folder_above(path):
            self._note_folders_above(f"{uncopied}/")
            return
        is_folder = status is not None and stat.S_ISDIR(status.st_mode)
        if path not in self._touched:
            if status and not is_folder and self._was_saved_by_another(path, status):
                self._share(path)
            self._touched[path] = status is not None
            self._note_folders_above(path)
        self._left_present[path] = effect not in (Effect.REMOVE, Effect.MOVE_FROM)
        if is_folder:
            if effect is not Effect.ADJUST:
                self._watched.pop(path, None)  # Another folder may take its place.
            return
        if not self._watch(os.path.dirname(path)):
            self._shared.add(path)
        if effect in _COUNTED_EFFECTS:
            self._expected_events[path] += 1
        if status and (status.st_nlink > 1 or effect is Effect.ADJUST):
            self._linked_inodes.add(status.st_ino)
        self._keep_if_unkept(path, status)

    def _uncopied_folder_above(self, path: str) -> str | None:
        for match in _GENERATED_FOLDER.finditer(path):
            if (folder := path[: match.end()]) not in self._copied_dependencies:
                return folder
        return None

    def _files_within(self, folder: str) -> Iterator[str]:
        for parent, folders, files in os.walk(folder):
            if self._uncopied_folder_above(f"{parent}/"):
                folders.clear()
            else:
                yield from (f"{parent}/{name}" for name in files)

    def _share(self, path: str) -> None:
        self._shared.add(path)
        self._unkept.add(path)

    def _note_folders_above(self, path: str) -> None:
        while (path := path.rpartition("/")[0]) not in self._folders_above:
            self._folders_above.add(path)

    def _note_rename(self, source: Access, target: Access) -> None:
        if source.path in self._shared:
            self._shared.add(target.path)
        if source.status and stat.S_ISDIR(source.status.st_mode):
            if source.path.startswith(self._roots):
                self._keep_saves_within(source.path)
            else:  # As from $TMPDIR, where nobody else writes.
                arriving = islice(self._files_within(source.path), _MAX_MOVED_FILES)
                self._touched |= dict.fromkeys(arriving, False)
            self._renamed_folders |= {source.path: target.path, target.path: source.path}
            self._expected_events.pop(target.path, None)
            if not self._uncopied_folder_above(source.path):
                inside = source.path + "/"
                self._watched = {at: n for at, n in self._watched.items() if inside not in at}
        elif self._expected_events[source.path] > 1:
            # A file that is still open is closed under its new name.
            self._expected_events[target.path] += self._expected_events[source.path] - 1
            self._expected_events[source.path] = 1

    def _keep_saves_within(self, folder: str) -> None:
        """Before a folder is renamed, keep the files in it that someone else has saved."""
        paths = list(islice(self._files_within(folder), _MAX_MOVED_FILES))
        if len(paths) == _MAX_MOVED_FILES:
            self._moved_files = None
        elif self._moved_files is not None:
            self._moved_files.update(paths)
        for path in paths:
            with suppress(OSError):
                status = os.lstat(path)
                if path not in self._touched and self._was_saved_by_another(path, status):
                    self._share(path)
                self._keep_if_unkept(path, status)

    def _keep_if_unkept(self, path: str, status: os.stat_result | None) -> None:
        if path in self._unkept:
            self._unkept.remove(path)
            if status and stat.S_ISREG(status.st_mode):
                self._keep(path)

    def _was_saved_by_another(self, path: str, status: os.stat_result) -> bool:
        """Whether a file that the command hasn't touched was saved since the snapshot."""
        # A new hard link, such as a checkpoint makes of git's packs, moves the ctime alone.
        changed_at = status.st_ctime if status.st_nlink == 1 else status.st_mtime
        if status.st_ino in self._linked_inodes or not self._since < changed_at <= time.time():
            return False
        return not any(name in self._touched for name in self._other_names(path))

    def _other_names(self, path: str) -> Iterator[str]:
        """The path's earlier or later names, where a folder above it was renamed."""
        names = [path]
        for name in names:
            folder = name
            while self._renamed_folders and (folder := os.path.dirname(folder)) != "/":
                if folder in self._renamed_folders and len(names) <= _MAX_RENAMES:
                    other = self._renamed_folders[folder] + name[len(folder) :]
                    if other not in names:
                        names.append(other)
                        yield other

    def _watch(self, folder: str) -> bool:
        if folder not in self._watched and len(self._folder_of_watch) < _MAX_FOLDERS:
            with suppress(OSError):
                self._inotify = self._inotify or inotify.Inotify()
                number = self._inotify.watch(os.fsencode(folder), _WATCHED_EVENTS)
                self._watched[folder], self._folder_of_watch[number] = number, folder
        return folder in self._watched

    def _read_events(self) -> None:
        for number, kind, name in self._inotify.events() if self._inotify else ():
            if kind & inotify.OVERFLOW:
                self._shared.update(self._touched)
                self._unkept.update(self._touched)
            elif kind & inotify.IGNORED:
                self._folder_of_watch.pop(number, None)
            elif kind & _COUNTED_EVENTS and not kind & inotify.IS_FOLDER:
                path = f"{self._folder_of_watch.get(number)}/{os.fsdecode(name)}"
                if self._expected_events[path]:
                    self._expected_events[path] -= 1
                elif path in self._touched:
                    self._share(path)

    def close(self) -> None:
        """Call it after the snapshot that follows the command, and before the questions."""
        with self._lock:
            self._read_events()
            if self._inotify:
                self._inotify.close()
            self._inotify, self._is_closed = None, True

    def had_part_in(self, change: FileChange) -> bool:
        path, kinds = str(change.path), {kind_of(change.before), kind_of(change.after)}
        if path in self._touched or any(self._other_names(path)):
            return True
        if change.before and change.before.kind == FILE:
            return change.before.identity in self._linked_inodes
        return path in self._folders_above and not kinds.isdisjoint((FOLDER, LEFT_OUT))

    def was_alone_in(self, change: FileChange) -> bool:
        """Whether nobody else had a part in a change that the command had a part in."""
        path = str(change.path)
        if change.is_folder:
            return True
        other_names = list(self._other_names(path))
        if not self._shared.isdisjoint((path, *other_names)):
            return False
        if path in self._touched and not other_names:
            # No event tells of a change before the command's, or in a folder that it removed.
            as_seen = self._touched[path], self._left_present[path]
            return as_seen == (change.before is not None, change.after is not None)
        if self._left_present.get(path):
            return True
        is_gone = kind_of(change.before) == FILE and change.after is None
        if is_gone and path not in self._touched and self._moved_files is not None:
            return path in self._moved_files
        with suppress(OSError):
            status = Path(path).lstat()
            return stat.S_ISDIR(status.st_mode) or not self._was_saved_by_another(path, status)
        return True
