"""Changes as facts and diffs, for any front end."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from chi.core.paths import abbreviate
from chi.secrets.masking import Masker
from chi.secrets.names import kind_of_file
from chi.secrets.values import secrets_in_file
from chi.workspace.checkpoints import git_state
from chi.workspace.checkpoints.history import TurnChanges
from chi.workspace.checkpoints.store import Checkpoints, ContentGoneError
from chi.workspace.checkpoints.versions import FILE, LEFT_OUT, LINK, FileChange, Version, kind_of
from chi.workspace.diffs import file_diff
from chi.workspace.document import Document

# A turn that rewrote a whole tree is listed in full, but not shown in full.
_DIFF_CHARS = 1 << 20
_MAX_COMPARED_BYTES = 10 << 20


def shown_name(cwd: Path, path: Path) -> str:
    """`cwd` is a real path."""
    return str(path.relative_to(cwd)) if path.is_relative_to(cwd) else abbreviate(path)


def outermost(changes: Sequence[FileChange]) -> list[FileChange]:
    """Without git's own files, and without folders that only came or went with what they hold."""
    parents = {change.path.parent for change in changes}
    return [
        change
        for change in changes
        if not change.repository
        and not (change.is_folder and change.path in parents and None in change[1:3])
    ]


def git_lines(checkpoints: Checkpoints, changes: Sequence[FileChange], cwd: Path) -> list[str]:
    """What `changes`, in the order of their paths, do to repositories."""
    lines = []
    for repository, group in groupby(changes, lambda change: change.repository):
        if repository:
            own = list(group)
            name = "git" if cwd.is_relative_to(repository.parent) else shown_name(cwd, repository)
            if own[0].path == repository and None in own[0][1:3]:
                facts = [f"the repository is {'removed' if own[0].before else 'created'}"]
            else:
                facts = git_state.describe(checkpoints, own)
            lines += [f"{name}: {fact}" for fact in facts]
    return lines


def with_renames(changes: Sequence[FileChange]) -> list[tuple[FileChange, Path | None]]:
    """A file that went and one that came, with the same content and mode, are one that moved."""

    def fingerprint(version: Version) -> object:
        return version.identity if version.kind == LEFT_OUT else version[:3]

    gone = {
        fingerprint(old): path
        for path, old, new, _ in changes
        if old and old.kind in (FILE, LEFT_OUT) and not new
    }
    origins = {
        path: gone.pop(fingerprint(new))
        for path, old, new, _ in changes
        if new and not old and fingerprint(new) in gone
    }
    moved = set(origins.values())
    return [(change, origins.get(change.path)) for change in changes if change.path not in moved]


def describe_changes(
    checkpoints: Checkpoints, history: TurnChanges, cwd: Path, mask: Masker
) -> dict[str, Any]:
    """`files`, each with its diff; `git`, as lines; and what is `left_out`, with the reasons."""
    room, files, left_out, changes = _DIFF_CHARS, [], {}, history.changes
    for change, origin in with_renames(outermost(changes)):
        name = shown_name(cwd, change.path)
        status = "added" if not change.before else "changed" if change.after else "deleted"
        facts: dict[str, Any] = {"path": name, "status": status}
        gap = next((one for one in change[1:3] if one and one.kind == LEFT_OUT), None)
        if origin:
            facts |= {"status": "renamed", "from": shown_name(cwd, origin)}
            diff = f"renamed {facts['from']} to {name}\n"
        elif gap:
            left_out[name] = f"{status}; {gap.ref}"
            continue
        else:
            diff = _diff(checkpoints, name, change, mask) if room > 0 else f"{status} {name}\n"
        room -= len(diff)
        if any(net.is_unsure for net in history.by_path[change.path]):
            facts["unsure"] = True
        files.append(facts | {"diff": diff})
    logged = [change for change in changes if not git_state.is_refresh(checkpoints, change)]
    return {"files": files, "git": git_lines(checkpoints, logged, cwd), "left_out": left_out}


def _diff(checkpoints: Checkpoints, name: str, change: FileChange, mask: Masker) -> str:
    _, old, new, _ = change
    is_large = any(version.size > _MAX_COMPARED_BYTES for version in (old, new) if version)
    if is_large or {kind_of(old), kind_of(new)} - {None} != {FILE}:
        return f"{name}: {_summary(old)} becomes {_summary(new)}\n"
    modes = ""
    if old and new and old.mode is not None and new.mode is not None and old.mode != new.mode:
        modes = f"{name}: mode {old.mode:o} becomes {new.mode:o}\n"
    if old and new and old.ref == new.ref:
        return modes
    try:
        before, after = (
            _masked(change.path, checkpoints.content(version), mask) if version else None
            for version in (old, new)
        )
    except ContentGoneError as error:
        return f"{name}: {_summary(old)} becomes {_summary(new)}; {error}\n"
    return modes + (file_diff(name, before, after) or f"{name}: a secret changes\n")


def _masked(path: Path, data: bytes, mask: Masker) -> bytes:
    """Before a long line is cut in the middle of a secret."""
    if not (document := Document.parse(data)):
        return data
    # An earlier version may hold values that are in no file any more.
    if kind := kind_of_file(str(path)):
        mask.known.add(secrets_in_file(str(path), kind, document.text))
    masked = mask(document.text)
    return data if masked == document.text else masked.encode()


def _summary(version: Version | None) -> str:
    if version is None:
        return "nothing"
    if version.kind == LINK:
        return f"a link to {version.ref}"
    if version.kind == FILE:
        return f"a file of {version.size:,} bytes"
    return "a folder" if version.mode is None else f"a folder (mode {version.mode:o})"
