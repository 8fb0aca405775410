"""`chi restore`."""

from __future__ import annotations

import os
from datetime import UTC, datetime
from pathlib import Path

import click

from chi.cli.output import say, say_json, warn
from chi.config.load import load_config
from chi.core import stamps
from chi.core.errors import ChiError, UsageError
from chi.core.paths import current_folder
from chi.core.text import one_line, plural
from chi.workspace.checkpoints.calls import OUTSIDE
from chi.workspace.checkpoints.coverage import Limits, work_tree_of
from chi.workspace.checkpoints.kept import Kept, bring_back, kept_versions
from chi.workspace.checkpoints.recording import finish_abandoned, record_outside_changes
from chi.workspace.checkpoints.report import shown_name
from chi.workspace.checkpoints.store import Checkpoints

_NAMED = 3


@click.command("restore", epilog="Example: chi restore .env, and then chi restore .env 1")
@click.argument("path", default=".", type=click.Path(readable=False))
@click.argument("number", required=False, type=int)
@click.option("--to", metavar="PATH", help="Write that version here, and leave the original.")
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "json"]),
    default="text",
    help="How to print.",
)
def command(path: str, number: int | None, to: str | None, output_format: str) -> int:
    """List the kept versions of a file or a folder, or bring back the one with that NUMBER.

    A version is kept whenever a tool, a command, /undo or this command replaces or removes it.
    """
    if to is not None and number is None:
        raise UsageError("--to needs the NUMBER of a version; list them with chi restore PATH")
    cwd = current_folder()
    with Checkpoints(Limits.of(load_config()), warn) as checkpoints:
        finish_abandoned(checkpoints)
        place, versions = _find(checkpoints, cwd, path)
        if number is None:
            _list(cwd, path, place, versions, output_format)
            return 0
        if not 1 <= number <= len(versions):
            raise UsageError(f"no version {number}: {path} has {len(versions)}")
        target = place if to is None else _real(cwd / to)
        files = versions[number - 1].files
        wanted = {target / at.relative_to(place): version for at, version in files.items()}
        restored = bring_back(checkpoints, wanted)
    done = [shown_name(cwd, change.path) for change in restored.done]
    problems = {shown_name(cwd, at): why for at, why in (restored.failed | restored.lost).items()}
    for name, why in problems.items():
        warn(f"chi restore: could not restore {name}: {why}")
    if output_format == "json":
        say_json({"restored": done, "failed": problems})
    elif done or not problems:
        say("\n".join(f"restored {name}" for name in done) or "that version is there already")
    return 1 if problems else 0


def _real(path: Path) -> Path:
    """Resolve a path's folders, but not its last part, so that a symlink itself is restored."""
    if path.name in ("", ".."):
        return Path(os.path.realpath(path))
    return Path(os.path.realpath(path.parent), path.name)


def _find(checkpoints: Checkpoints, cwd: Path, path: str) -> tuple[Path, list[Kept]]:
    named = _real(cwd / path)
    try:
        for tree in {work_tree_of(cwd), work_tree_of(named)}:
            record_outside_changes(checkpoints, tree)
    except (ChiError, OSError) as error:
        warn(f"chi restore: the latest changes may be missing: {error}")
    for place in (named, Path(os.path.realpath(named))):
        if versions := kept_versions(checkpoints, place):
            return place, versions
    raise ChiError(f"no earlier version of {path} is kept")


def _list(cwd: Path, path: str, place: Path, versions: list[Kept], output_format: str) -> None:
    rows = [
        {
            "number": number,
            "replaced_at": datetime.fromtimestamp(call.time, UTC).isoformat(timespec="seconds"),
            "replaced_by": call.tool or None,
            "session_id": call.session or None,
            "bytes": sum(version.size for version in files.values()),
            "files": [shown_name(cwd, at) for at in files],
        }
        for number, (call, files) in enumerate(versions, 1)
    ]
    if output_format == "json":
        say_json(rows)
        return
    for row, (call, files) in zip(rows, versions, strict=True):
        what = plural(sum(version.size for version in files.values()), "byte")
        if place not in files:
            names = [shown_name(cwd, at) for at in list(files)[:_NAMED]]
            more = f" and {len(files) - _NAMED} more" if len(files) > _NAMED else ""
            what = one_line(", ".join(names), 120) + more
        author = "you or another program" if call.tool == OUTSIDE else call.tool
        session = f" in {call.session[:8]}" if call.session else ""
        age = stamps.age(row["replaced_at"])
        say(f"{row['number']:>2}  {age:>4}  {what}, replaced by {author}{session}")
    say(f"chi restore {path} NUMBER brings one back")
