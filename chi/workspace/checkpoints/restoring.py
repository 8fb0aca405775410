"""Putting files back, and leaving alone whatever someone else has changed."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from chi.core.files import TEMP_SUFFIX, storing, write_atomic
from chi.workspace.checkpoints.history import Change, Version, same, version_at
from chi.workspace.checkpoints.store import FILE, FOLDER, LEFT_OUT, LINK
from chi.workspace.disk import replace_file


def conflicts(changes: Sequence[Change], *, resuming: bool = False) -> list[Path]:
    """The paths that hold neither version. Either will do, as a restore may have been cut short."""
    ours = {change.path for change in changes}
    return [change.path for change in changes if not _is_untouched(change, ours, resuming)]


def _is_untouched(change: Change, ours: set[Path], resuming: bool) -> bool:
    versions, path = (change.before, change.after), change.path
    with storing(path, "read"):
        if _is_diverted(path):
            return None in versions and all(at in ours for at in path.parents if at.is_symlink())
        found = [version_at(path, by_stamp=bool(at and at.kind == LEFT_OUT)) for at in versions]
    if change.is_folder:
        return found[0] is None or found[0].kind == FOLDER
    if resuming:
        # Between two steps a path is empty, or has its content and not yet its mode.
        swapped = len({at.kind for at in versions if at}) > 1 or LINK in {
            at and at.kind for at in versions
        }
        if (found[1] is None and swapped) or same(found[1], _modeless(change.after)):
            return True
    return any(map(same, found, versions))


def _modeless(version: Version | None) -> Version | None:
    return version and version._replace(mode=None)


def _is_diverted(path: Path) -> bool:
    return os.path.realpath(path.parent) != str(path.parent)


def restore(changes: Sequence[Change]) -> list[Path]:
    """Make each path, given in order, what it is `after`. Returns those that something blocks.

    It can be run again after a kill. A folder is removed only if it is empty.
    """
    blocked = []
    with _unlocked({change.path.parent for change in changes}):
        for change in reversed(changes):
            if not _is_diverted(change.path):
                with storing(change.path, "remove"):
                    _clear(change)
        for change in changes:
            with storing(change.path):
                if change.after and not _put(change.path, change.after):
                    blocked.append(change.path)
    for path, before, after in reversed(changes):
        if after and after.kind == FOLDER and after.mode is not None and path not in blocked:
            with storing(path):
                if before is None or before.kind != FOLDER or same(version_at(path), before):
                    path.chmod(after.mode)
    return blocked


def remove_leftovers(changes: Sequence[Change]) -> None:
    """Of a write that a kill cut short."""
    for folder in {change.path.parent for change in changes}:
        for path in folder.glob(f".*{TEMP_SUFFIX}"):
            path.unlink(missing_ok=True)


@contextmanager
def _unlocked(folders: set[Path]) -> Iterator[None]:
    """A command may have made a folder read-only."""

    def lock(folder: Path, mode: int) -> None:
        with suppress(OSError):
            if not folder.is_symlink():
                folder.chmod(mode)

    with ExitStack() as stack:
        for folder in sorted(folders):
            with suppress(OSError):
                if folder.is_dir() and not os.access(folder, os.W_OK):
                    stack.callback(lock, folder, mode := stat.S_IMODE(folder.stat().st_mode))
                    lock(folder, mode | stat.S_IRWXU)
        yield


def _clear(change: Change) -> None:
    path, wanted = change.path, change.after and change.after.kind
    if path.is_symlink() or (os.path.lexists(path) and not path.is_dir()):
        if wanted != FILE or not stat.S_ISREG(path.lstat().st_mode):
            path.unlink()
    elif wanted != FOLDER:
        with suppress(OSError):
            path.rmdir()


def _put(path: Path, version: Version) -> bool:
    if _is_diverted(path) or (path.is_dir() and version.kind != FOLDER):
        return False
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError):
        return False
    if version.kind == FOLDER:
        path.mkdir(exist_ok=True)
    elif version.kind == LINK:
        path.symlink_to(version.ref)
    elif version.mode is not None and not path.exists():
        # No sync: it replaces nothing, the store keeps it, and there may be many thousands.
        write_atomic(path, version.content(), mode=version.mode, sync=False)
    else:
        if not same(version_at(path), _modeless(version)):
            replace_file(path, version.content(), version.mode)
        if version.mode is not None:
            path.chmod(version.mode)
    return True
