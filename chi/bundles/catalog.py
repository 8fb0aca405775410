"""Which bundles there are, and which of them are on. Nothing here runs a bundle's code."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from chi.bundles.manifest import MANIFEST, NAME, Manifest, digest_in, digest_of
from chi.config.load import Config
from chi.core import paths
from chi.core.errors import ChiError, ConfigError
from chi.core.files import read_json_object
from chi.memory.scopes import Scope
from chi.sessions.sidecar import names_in

RECORD = "manifest.json"
ENTRY_POINT_GROUP = "chi.plugins"
DEFAULT_PROFILE = "core"


class Bundle(NamedTuple):
    name: str
    folder: Path
    manifest: Manifest
    # Where the bundle comes from: shipped, installed, linked or package.
    kind: str
    # If the bundle was installed for one project only, that project's key.
    project: str = ""

    @property
    def recorded(self) -> dict[str, str]:
        """The digest that each file had at installation, by path. Memories are not included."""
        if self.kind != "installed":
            return {}
        digests = self.manifest.table("checksums", "sha256")
        # samagotchi records the digests folder by folder.
        for folder in () if "format" in self.manifest.data else ("guardrails", "scripts"):
            files = self.manifest.table(folder, "sha256")
            digests |= {f"{folder}/{Path(name).name}": entry for name, entry in files.items()}
        return {name: digest_in(entry) for name, entry in digests.items()}

    def edited(self) -> list[str]:
        """The files that differ from what was installed."""
        return [name for name, was in self.recorded.items() if digest_of(self.folder / name) != was]

    def obstacle(self) -> str | None:
        """Say why this bundle's code must not run, or return None if it may."""
        if edited := [name for name in self.edited() if not name.startswith("guardrails/")]:
            return (
                f"{edited[0]} fails its checksum: it changed after it was installed. "
                "Edit the bundle's source instead, and install that again"
            )
        return self.manifest.unmet_requirement()

    def rule_files(self) -> list[Path]:
        """List the rule files. A deleted one is still listed, so that its rules fail closed."""
        if self.kind == "package":
            return []
        names = {f"guardrails/{name}" for name in names_in(self.folder / "guardrails")}
        names |= {name for name in self.recorded if os.path.dirname(name) == "guardrails"}
        return [self.folder / name for name in sorted(names) if name.endswith((".yml", ".yaml"))]

    @property
    def has_plugin(self) -> bool:
        return self.kind == "package" or self.manifest.plugin is not None

    def loads_at_start(self, config: Config, switched_on: Collection[str]) -> bool:
        """Whether the bundle's plugin loads when a session starts."""
        if (demand := self.manifest.on_demand) is None or self.name in switched_on:
            return True
        setting = demand.text("setting")
        return bool(setting and config.raw(f"bundles.{self.name}.{setting}"))

    def applies_in(self, cwd: Path) -> bool:
        return not self.project or self.project == Scope.project(cwd).folder.name


def bundles_dir() -> Path:
    return paths.memories_dir() / ".bundles"


def off_marker(name: str) -> Path:
    """The file that marks a shipped bundle, or a package's, as uninstalled by the user."""
    return bundles_dir() / ".off" / name


def turned_off() -> set[str]:
    return {*names_in(bundles_dir() / ".off"), *dropped_from(DEFAULT_PROFILE), *dropped_from("dev")}


def dropped_from(profile: str) -> list[str]:
    """List the members of a profile that were uninstalled under samagotchi.

    samagotchi leaves no marker: the profile's record lists the member, and its folder is gone.
    """
    record = read_json_object(bundles_dir() / profile / RECORD)
    listed = [] if "format" in record else Manifest(record, profile).listed("includes")
    names = (name for name in map(str, listed) if re.fullmatch(NAME, name))
    return [name for name in names if not os.path.exists(bundles_dir() / name / RECORD)]


def shipped(name: str) -> Bundle | None:
    """Find a bundle that ships with chi. Its folder has `_` for `-`, as in loop_guard."""
    if not name.replace("-", "").isalnum() or not name.islower():
        return None
    folder = paths.bundled("plugins") / name.replace("-", "_")
    if not (folder / MANIFEST).is_file():
        return None
    return Bundle(name, folder, Manifest.read(folder), "shipped")


def all_shipped() -> list[Bundle]:
    found = (shipped(name.replace("_", "-")) for name in names_in(paths.bundled("plugins")))
    return [bundle for bundle in found if bundle]


def record_of(name: str) -> Manifest | None:
    """Return the record that the installer wrote for `name`, or None if there is none."""
    path = bundles_dir() / name / RECORD
    if not os.path.exists(path):
        return None
    if not (data := read_json_object(path)):
        raise ConfigError(f"{path} is damaged; install the bundle again with --force")
    return Manifest(data, str(path))


def installed(name: str) -> Bundle | None:
    if (record := record_of(name)) is None:
        return None
    project = record.text("project")
    # chi's shipped bundle replaces samagotchi's of the same name, whose record has no `format`.
    if (record.data.get("shipped") or "format" not in record.data) and (ours := shipped(name)):
        return ours._replace(project=project)
    if link := record.text("link"):
        return Bundle(name, Path(link), Manifest.read(Path(link)), "linked", project)
    return Bundle(name, bundles_dir() / name, record, "installed", project)


def packages() -> Iterator[Bundle]:
    """Yield the bundles that Python packages offer as entry points.

    importlib.metadata is slow to import, so a quick scan first checks that there are any.
    """
    if not any(map(_declares_plugins, filter(None, sys.path))):
        return
    from importlib.metadata import entry_points

    for entry in entry_points(group=ENTRY_POINT_GROUP):
        about = {"name": entry.name, "entry_point": entry.value, "trust_level": "reviewed"}
        if entry.dist is not None:
            about |= {"version": entry.dist.version, "description": f"package {entry.dist.name}"}
        yield Bundle(entry.name, Path(), Manifest(about, f"entry point {entry.name}"), "package")


def _declares_plugins(folder: str) -> bool:
    for name in names_in(Path(folder)):
        if name.endswith((".dist-info", ".egg-info")):
            try:
                with open(f"{folder}/{name}/entry_points.txt", "rb") as file:
                    if ENTRY_POINT_GROUP.encode() in file.read():
                        return True
            except OSError:
                continue
    return False


def enabled(unreadable: Callable[[str, ChiError], None] = lambda *_: None) -> list[Bundle]:
    """List the bundles that are on: installed ones, the default profile's, and packages."""
    found: dict[str, Bundle] = {}
    off = turned_off()

    def add(name: str, find: Callable[[str], Bundle | None]) -> None:
        try:
            if name not in found and (bundle := find(name)):
                found[name] = bundle
        except ChiError as error:
            unreadable(name, error)

    for name in names_in(bundles_dir()):
        add(name, installed)
    if profile := shipped(DEFAULT_PROFILE):
        members = [] if profile.name in off else profile.manifest.listed("includes")
        for name in (*members, *profile.manifest.listed("standby")):
            if name not in off:
                add(name, shipped)
    for package in packages():
        if package.name not in off:
            found.setdefault(package.name, package)
    return [found[name] for name in sorted(found)]
