"""Changes as facts and diffs, for any front end."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from chi.config.load import Config
from chi.config.secrets import MASK, key_values
from chi.core.paths import abbreviate
from chi.workspace.checkpoints.history import REVERTED, Change, History, Version
from chi.workspace.checkpoints.snapshot import Limits
from chi.workspace.checkpoints.store import FILE, LEFT_OUT, LINK
from chi.workspace.diffs import file_diff

# A turn that rewrote a whole tree is listed in full, but not shown in full.
_DIFF_CHARS = 1 << 20


def limits_of(config: Config) -> Limits:
    """A snapshot may fill a third of the store, as a turn has two and pruning needs room."""
    file, store = (config.number(f"checkpoints.max_{what}_mb") for what in ("file", "store"))
    return Limits(file * 1e6, store * 1e6 / 3)


def in_effect(folders: Sequence[Path]) -> list[Path]:
    """Those turns whose files have not been taken back."""
    return [folder for folder in folders if not (folder / REVERTED).exists()]


def shown_name(cwd: Path, path: Path) -> str:
    cwd = cwd.resolve()
    return str(path.relative_to(cwd)) if path.is_relative_to(cwd) else abbreviate(path)


def outermost(changes: Sequence[Change]) -> list[Change]:
    """Without the folders that only came or went with what they hold."""
    parents = {change.path.parent for change in changes}
    return [
        change
        for change in changes
        if not (change.is_folder and change.path in parents and None in change[1:])
    ]


def describe_changes(
    folders: Sequence[Path], cwd: Path, config: Config, *, whole: bool = False
) -> dict[str, Any]:
    """With `whole`, `left_out` also has what no checkpoint covers, changed or not."""
    keys, room, files = list(map(os.fsencode, key_values(config))), _DIFF_CHARS, []
    with History(in_effect(folders), limits_of(config)) as history:
        for change, origin in _with_renames(outermost(history.changes)):
            name = shown_name(cwd, change.path)
            status = "added" if not change.before else "changed" if change.after else "deleted"
            facts = {"path": name, "status": status}
            if origin:
                facts |= {"status": "renamed", "from": shown_name(cwd, origin)}
                diff = f"renamed {facts['from']} to {name}\n"
            else:
                diff = _diff(name, change, keys) if room > 0 else f"{status} {name}\n"
            room -= len(diff)
            files.append(facts | {"diff": diff})
        left_out = (history.never_covered() if whole else {}) | history.left_out
        gaps = {shown_name(cwd, path): why for path, why in sorted(left_out.items())}
        return {"files": files, "left_out": gaps, "pruned": history.pruned}


def _with_renames(changes: Sequence[Change]) -> list[tuple[Change, Path | None]]:
    """A file that went and one that came, with the same content and mode, are one that moved."""
    gone = {old[:3]: path for path, old, new in changes if old and old.kind == FILE and not new}
    origins = {
        path: gone.pop(new[:3]) for path, old, new in changes if new and not old and new[:3] in gone
    }
    moved = set(origins.values())
    return [(change, origins.get(change.path)) for change in changes if change.path not in moved]


def _diff(name: str, change: Change, keys: Sequence[bytes]) -> str:
    def content(version: Version | None) -> bytes | None:
        if version is None or version.kind != FILE:
            return None
        data = version.content()
        for key in keys:  # Before a long line is cut in the middle of one.
            data = data.replace(key, MASK.encode())
        return data

    _, old, new = change
    kinds = {version.kind for version in (old, new) if version}
    if kinds != {FILE}:
        return f"{name}: {_summary(old)} becomes {_summary(new)}\n"
    modes = ""
    if old and new and old.mode is not None and new.mode is not None and old.mode != new.mode:
        modes = f"{name}: mode {old.mode:o} becomes {new.mode:o}\n"
    if old and new and old.ref == new.ref:
        return modes
    return modes + (file_diff(name, content(old), content(new)) or f"{name}: a key changes\n")


def _summary(version: Version | None) -> str:
    if version is None:
        return "nothing"
    if version.kind == LINK:
        return f"a link to {version.ref}"
    if version.kind == LEFT_OUT:
        return "a file that is left out"
    return f"a {version.kind}" + (f" (mode {version.mode:o})" if version.mode is not None else "")
