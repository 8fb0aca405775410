"""`chi bundle`."""

from __future__ import annotations

import re
import sys
from pathlib import Path

import click

from chi.bundles import catalog, inspection
from chi.bundles import install as installer
from chi.bundles.sources import BundleSource, fetch, with_members
from chi.bundles.trash import entries as trash_entries
from chi.cli.output import say, say_json, warn
from chi.core import paths
from chi.core.errors import ChiError, UsageError
from chi.core.paths import current_folder
from chi.core.text import plural
from chi.memory.catalog import aligned
from chi.memory.scopes import Scope

_RESTART = "New sessions have the change; for running ones: chi sessions restart ID"
_scope_option = click.option(
    "--scope",
    type=click.Choice(["system", "project"], case_sensitive=False),
    help="Every project, or only this one.",
)


class _ConflictError(ChiError):
    exit_code = 2


@click.group("bundle", epilog="Example: chi bundle install dev")
def command() -> None:
    """Install and manage plugins, hooks, rules and shared memories."""


@command.command(epilog="Example: chi bundle install ./word-count")
@click.argument("src")
@_scope_option
@click.option("--force", is_flag=True, help="Replace memories that exist; they go to the trash.")
@click.option("--link", is_flag=True, help="Run a folder's code in place, as you edit it.")
def install(src: str, scope: str | None, force: bool, link: bool) -> None:
    """Install a bundle.

    SRC is a shipped name, a folder, a .py file, an archive or a git URL.
    """
    if any(package.name == src for package in catalog.packages()) and not catalog.shipped(src):
        catalog.off_marker(src).unlink(missing_ok=True)
        say(f"Turned on {src}.\n{_RESTART}")
        return
    for source in with_members(fetch(src)):
        if link and not (Path(source.origin).is_absolute() and Path(source.origin).is_dir()):
            raise UsageError("--link takes a folder")
        report = installer.install(source, _scope_for(source, scope), force=force, link=link)
        _print_result(f"Installed {source.manifest.name} {source.manifest.version}", report, source)
    say(_RESTART)


@command.command(epilog="Example: chi bundle upgrade ./word-count --dry-run")
@click.argument("src")
@_scope_option
@click.option("--force", is_flag=True, help="Replace edited memories; they go to the trash.")
@click.option("--dry-run", is_flag=True, help="Only say what would happen.")
@click.option("--agent/--no-agent", default=None, help="Have a session merge conflicting edits.")
def upgrade(src: str, scope: str | None, force: bool, dry_run: bool, agent: bool | None) -> None:
    """Install a newer version, keeping your edits. SRC may be an installed bundle's name."""
    named = catalog.record_of(src) if re.fullmatch(r"[\w-]+", src) else None
    origin = named.text("source") if named and "format" in named.data else ""
    first = fetch(origin if origin not in ("", "shipped") else src)
    name = first.manifest.name
    if not first.shipped and catalog.record_of(name) is None:
        raise ChiError(f"{name} is not installed; run chi bundle install {src}")
    conflicts = []
    for source in with_members(first):
        record, where = catalog.record_of(source.manifest.name), _scope_for(source, scope)
        link = record is not None and record.text("link") == source.origin
        report = installer.install(
            source, where, upgrade=True, force=force, link=link, dry_run=dry_run
        )
        verb = "Would upgrade" if dry_run else "Upgraded"
        _print_result(f"{verb} {source.manifest.name} to {source.manifest.version}", report, source)
        left = report.memories_with("Conflict")
        if left and not dry_run and _wants_agent(agent):
            from chi.bundles.merge import merge_in_session

            merged = merge_in_session(source, where, left, say)
            installer.install(source, where, upgrade=True, link=link, merged=merged)
            left = [memory for memory in left if memory not in merged]
        conflicts += left
    if conflicts:
        raise _ConflictError(
            f"both you and the new version changed {', '.join(conflicts)}; your text stays. "
            f"See chi bundle diff {name}, then upgrade with --agent to merge or --force to replace"
        )
    if not dry_run:
        say(_RESTART)


def _wants_agent(agent: bool | None) -> bool:
    if agent is None and sys.stdin.isatty() and sys.stderr.isatty():
        return click.confirm("Merge the conflicts in a session?", err=True)
    return bool(agent)


def _scope_for(source: BundleSource, given: str | None) -> Scope:
    try:
        record = None if given else catalog.record_of(source.manifest.name)
    except ChiError:
        record = None  # The installer will report the damaged record.
    return (
        installer.scope_of(record, current_folder())
        if record
        else _scope(given or source.manifest.scope)
    )


def _scope(name: str) -> Scope:
    return Scope.system() if name == "system" else Scope.project(current_folder())


def _print_result(
    headline: str, report: installer.InstallResult, source: BundleSource | None = None
) -> None:
    say(headline)
    for memory, outcome in report.outcomes.items():
        say(
            f"  {outcome}: {memory}"
            + (" (it exists; --force replaces it)" if outcome == "Skipped" else "")
        )
    if report.trash:
        say(f"  What was removed or replaced is in {paths.abbreviate(report.trash)}")
    if source:
        manifest = source.manifest
        if not source.shipped and catalog.shipped(manifest.name):
            warn(f"Warning: this takes the place of the {manifest.name} that chi ships")
        faults = inspection.code_faults(manifest, lambda name: source.files[name].data)
        for line in (*inspection.unknown_keys(manifest), *inspection.advice(manifest), *faults):
            warn(f"Warning: {line}")


@command.command(epilog="Example: chi bundle uninstall check-in")
@click.argument("name")
@_scope_option
@click.option("--force", is_flag=True, help="Also take memories that you have edited.")
def uninstall(name: str, scope: str | None, force: bool) -> None:
    """Turn a bundle off. Its memories go to the trash."""
    row = inspection.find(name, current_folder())
    if row.state == "off":
        raise ChiError(f"{name} is not installed")
    if scope and row.state != "broken":
        record = catalog.record_of(name)
        if (actual := record.scope if record else "system") != scope:
            raise ChiError(f"{name} is installed in the {actual} scope, not in the {scope} scope")
    members = inspection.members(catalog.shipped(name)) if row.state == "profile" else []
    for each in (*members, name):
        _print_result(
            f"Uninstalled {each}", installer.uninstall(each, force=force, remember=each == name)
        )
    say(_RESTART)


@command.command("list", epilog="Example: chi bundle list --format json")
@click.option(
    "--format", "output_format", type=click.Choice(["text", "json"], False), default="text"
)
def list_bundles(output_format: str) -> None:
    """List installed and shipped bundles."""
    rows = inspection.bundle_rows(current_folder())
    if output_format == "json":
        say_json([row._asdict() for row in rows])
    else:
        say(aligned([[row.name, row.version, row.state, row.description] for row in rows]))


@command.command(epilog="Example: chi bundle status guardrails")
@click.argument("name", required=False)
def status(name: str | None) -> None:
    """Show a bundle's parts, your edits and any problem."""
    cwd = current_folder()
    on = [row for row in inspection.bundle_rows(cwd) if row.state not in ("off", "profile")]
    for row in [inspection.find(name, cwd)] if name else on:
        say("\n".join(inspection.status(row, cwd)))


@command.command(epilog="Example: chi bundle diff team-notes style.md")
@click.argument("name")
@click.argument("file", required=False)
def diff(name: str, file: str | None) -> None:
    """Show your edits to a bundle's files."""
    row = inspection.find(name, current_folder())
    say(inspection.diff(row.name, file, current_folder()).rstrip("\n") or "No changes.")


@command.command(epilog="Example: chi bundle build --name team-notes style review")
@click.argument("files", nargs=-1)
@_scope_option
@click.option("--name", default="memories", show_default=True, help="The bundle's name.")
@click.option("--version", default="0.1.0", show_default=True, help="Its version.")
@click.option("--description", default="", help="One line about it.")
@click.option("--out", type=Path, help="A .zip, a .tar.gz or a folder; by default NAME.zip.")
def build(
    files: tuple[str, ...],
    scope: str | None,
    name: str,
    version: str,
    description: str,
    out: Path | None,
) -> None:
    """Pack your memories, or a bundle's folder, to share."""
    from chi.bundles import build as builder

    if len(files) == 1 and Path(files[0], "manifest.yml").is_file():
        source = fetch(str(Path(files[0]).resolve()))
        name, contents = source.manifest.name, source.files
    else:
        about = {"name": name, "version": version, "description": description}
        contents = builder.from_memories(_scope(scope or "system"), files, about)
    out = out or Path(f"{name}.zip")
    builder.write(contents, out)
    say(f"Built {out}: {', '.join(contents)}")


@command.command(epilog="Example: chi bundle new word-count")
@click.argument("name")
def new(name: str) -> None:
    """Write a working plugin with a test into the folder NAME."""
    from chi.bundles import build as builder

    contents = builder.from_template(name)
    if catalog.shipped(name):
        raise UsageError(f"chi ships a bundle named {name}; choose another name")
    builder.write(contents, Path(name))
    say(f"Wrote {name}/: {', '.join(contents)}")
    say(f"Test it: python -m pytest {name}\nUse it:  chi bundle install --link ./{name}")


@command.command(epilog="Example: chi bundle trash --empty --older-than 30")
@click.option("--empty", is_flag=True, help="Delete what is listed, for good.")
@click.option("--dry-run", is_flag=True, help="Only say what --empty would delete.")
@click.option("--older-than", type=click.FloatRange(min=0), metavar="DAYS", help="Spare the rest.")
def trash(empty: bool, dry_run: bool, older_than: float | None) -> None:
    """List or empty the trash of removed memories and bundles."""
    entries = [one for one in trash_entries() if older_than is None or one.days_old > older_than]
    for entry in entries:
        if empty and not dry_run:
            entry.delete()
        verb = "" if not empty else "Would delete " if dry_run else "Deleted "
        age = plural(int(entry.days_old), "day")
        say(f"{verb}{paths.abbreviate(entry.path)} ({age} old): {', '.join(entry.files)}")
    if not entries:
        say("The trash is empty." if older_than is None else "Nothing in the trash is that old.")
