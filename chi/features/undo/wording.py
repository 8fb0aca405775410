"""How /undo and its kin say what became of files."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from chi.core.text import printable
from chi.workspace.checkpoints.report import git_lines, outermost, shown_name
from chi.workspace.checkpoints.reverting import Reverted
from chi.workspace.checkpoints.store import Checkpoints
from chi.workspace.checkpoints.versions import LEFT_OUT, kind_of

_LISTED = 20


def first_few(items: Sequence[str]) -> list[str]:
    more = len(items) - _LISTED
    return [*items[:_LISTED], f"and {more} more"] if more > 0 else list(items)


def names(cwd: Path, paths: Iterable[Path]) -> str:
    return ", ".join(first_few([shown_name(cwd, path) for path in paths]))


def with_reasons(cwd: Path, reasons: Mapping[Path, str]) -> str:
    listed = [f"{shown_name(cwd, path)} ({why})" for path, why in sorted(reasons.items())]
    return ", ".join(first_few(listed))


def file_lines(checkpoints: Checkpoints, cwd: Path, reverted: Reverted, *, back: bool) -> list[str]:
    lines = []
    for change in outermost(reverted.changes):
        name = shown_name(cwd, change.path) + ("/" if change.is_folder else "")
        if kind_of(change.after) == LEFT_OUT:
            lines.append(f"moved {name} back")
        elif change.after:
            lines.append(f"{'restored' if back else 'wrote'} {name}")
        elif kind_of(change.before) != LEFT_OUT:
            lines.append(f"removed {name}")
    lines = first_few(lines) + first_few(git_lines(checkpoints, reverted.changes, cwd))
    gone = {path: why for path, why in reverted.lost.items() if not os.path.lexists(path)}
    changed = {path: why for path, why in reverted.lost.items() if path not in gone}
    for heading, reasons in (
        ("could not change", reverted.failed),
        ("lost, with no copy to restore", gone),
        ("changed, and its earlier content is lost", changed),
        ("left as it is", reverted.conflicts),
        ("not taken back", reverted.left),
    ):
        if reasons:
            lines.append(f"{heading}: {with_reasons(cwd, reasons)}")
    if reverted.unsure:
        lines.append(f"left, as someone else may have changed it: {names(cwd, reverted.unsure)}")
    return lines


def indented(lines: Iterable[str]) -> list[str]:
    return [f"  {printable(line)}" for line in lines]
