"""`chi update`."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import click

from chi.bundles import catalog
from chi.bundles import install as installer
from chi.bundles.sources import fetch, with_members
from chi.cli.output import say, warn
from chi.client import web_access
from chi.config.load import load_config
from chi.core import paths
from chi.core.errors import ChiError
from chi.core.version import VERSION
from chi.memory.catalog import aligned
from chi.services import upgrading
from chi.services.desktop.installation import Installation
from chi.sessions.sidecar import Sidecar, is_valid_id, names_in


class UpdateRow(NamedTuple):
    component: str
    before: str
    after: str
    status: str


@click.command("update", epilog="Example: chi update --dry-run")
@click.option("--dry-run", is_flag=True, help="Only say what would happen.")
@click.option("--no-chi", "--no-gem", is_flag=True, help="Leave chi itself as it is.")
@click.option("--no-bundles", is_flag=True, help="Leave the bundles as they are.")
@click.option("--no-desktop", is_flag=True, help="Leave the desktop launcher as it is.")
@click.option("--continue-from", "earlier", hidden=True)
def command(
    dry_run: bool, no_chi: bool, no_bundles: bool, no_desktop: bool, earlier: str | None
) -> int:
    """Upgrade chi from where it was installed, then its bundles and its launcher."""
    config, rows = load_config(), []
    if earlier:
        rows.append(UpdateRow("chi", earlier, _version(upgrading.origin()), "upgraded"))
    elif config.flag("update.gem") and not no_chi:
        rows.append(_upgrade_chi(dry_run))
    if config.flag("update.bundles") and not no_bundles:
        rows += _upgrade_bundles(dry_run)
    if config.flag("update.desktop") and not no_desktop:
        rows += _upgrade_desktop(dry_run)
    rows += _outdated_workers(every=bool(earlier))
    rows += _outdated_servers(every=bool(earlier))
    say(aligned([("component", "from", "to", "status"), *rows]))
    return int(any(row.status.startswith("failed") for row in rows))


def _version(source: upgrading.InstallOrigin) -> str:
    return f"{VERSION} {source.commit[:7]}".strip()


def _upgrade_chi(dry_run: bool) -> UpdateRow:
    """Upgrade chi. On success this process is replaced by the new chi, which does the rest."""
    source = upgrading.origin()
    if source.kind == "clone":
        raise ChiError(
            f"chi runs from a clone: pull with `git -C {source} pull`, then run chi update --no-chi"
        )
    say(f"source: {source}")
    now = _version(source)
    try:
        newest = upgrading.newest_commit(source) if source.kind == "git" else ""
        if newest and newest == source.commit:
            return UpdateRow("chi", now, now, "up to date")
        if dry_run:
            return UpdateRow("chi", now, newest[:7] or f"as in the {source.kind}", "would upgrade")
        warn("installing…")
        upgrading.install_again(source)
    except ChiError as error:
        return UpdateRow("chi", now, "-", f"failed: {error}")
    sys.stdout.flush()
    again = [sys.executable, "-P", "-m", "chi", *sys.argv[1:], "--continue-from", now]
    return os.execv(sys.executable, again)


def _upgrade_bundles(dry_run: bool) -> Iterator[UpdateRow]:
    """Upgrade the shipped bundles.

    Others are upgraded from their source by `chi bundle upgrade`.
    """
    done = set()
    for name in names_in(catalog.bundles_dir()):
        try:
            bundle = catalog.installed(name)
            for source in with_members(fetch(name)) if bundle and bundle.kind == "shipped" else ():
                if source.manifest.name not in done:
                    done.add(source.manifest.name)
                    yield _upgrade_bundle(source.manifest.name, profile=name, dry_run=dry_run)
        except ChiError as error:
            yield UpdateRow(f"bundle {name}", "-", "-", f"failed: {error}")


def _upgrade_bundle(name: str, *, profile: str, dry_run: bool) -> UpdateRow:
    record, label = catalog.record_of(name), f"bundle {name}"
    if record and (own := catalog.installed(name)) and own.kind != "shipped":
        return UpdateRow(label, record.version, record.version, "yours, so left alone")
    source, placed = fetch(name), record or catalog.record_of(profile)
    assert placed
    scope = installer.scope_of(placed, Path.cwd())
    result = installer.install(source, scope, upgrade=True, dry_run=dry_run)
    before, after = record.version if record else "-", source.manifest.version
    status = "up to date"
    if before != after or result.memories_with("Installed", "Updated", "Removed"):
        planned, done = ("would upgrade", "upgraded") if record else ("would add", "added")
        status = planned if dry_run else done
    if kept := result.memories_with("Conflict"):
        status += f"; kept your {', '.join(kept)} (chi bundle diff {name})"
    return UpdateRow(label, before, after, status)


def _upgrade_desktop(dry_run: bool) -> Iterator[UpdateRow]:
    try:
        status = (installation := Installation()).state
        if status == "outdated":
            if not dry_run:
                installation.install(login=installation.login)
            status = "would upgrade" if dry_run else "upgraded"
        elif status == "edited":
            status = "edited, so left alone"
    except ChiError as error:
        status = f"failed: {error}"
    if status != "not installed":
        yield UpdateRow("desktop", "-", VERSION, status)


def _outdated_servers(*, every: bool) -> Iterator[UpdateRow]:
    for server in web_access.running_servers():
        if every or server.get("version") != VERSION:
            fix = f"outdated: kill {server['pid']}, and run chi web again"
            yield UpdateRow(f"chi web {server['url']}", server.get("version", "-"), VERSION, fix)


def _outdated_workers(*, every: bool) -> Iterator[UpdateRow]:
    """List the workers that run old code, without stopping any.

    Pass `every` after an upgrade, since the new code may have the same version number.
    """
    for sidecar in map(Sidecar, filter(is_valid_id, names_in(paths.sessions_dir()))):
        if (owner := sidecar.owner()) and (every or owner.chi_version != VERSION):
            fix = f"chi sessions restart {sidecar.short_id}"
            if owner.foreign or owner.kind == "tui":
                fix = f"end {owner}"
            version = owner.chi_version or "samagotchi"
            yield UpdateRow(f"worker {sidecar.short_id}", version, VERSION, f"outdated: {fix}")
