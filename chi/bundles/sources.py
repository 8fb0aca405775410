"""Fetching the bundle that `SRC` names in `chi bundle install SRC`."""

from __future__ import annotations

import asyncio
import os
import re
import tempfile
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from chi.bundles import catalog
from chi.bundles.contents import File, Files, read_archive, read_folder
from chi.bundles.manifest import HOOK_EVENTS, MANIFEST, Manifest, name_for
from chi.core.errors import ChiError, UsageError
from chi.core.files import decode_text, read_text, to_json
from chi.core.text import nearest
from chi.memory.scopes import checked_new_name
from chi.workspace.cloning import git_clone, without_login

BASES = "bases"
_GIT_URL = r"(https?|ssh|git|file)://.+|[\w.-]+@[\w.-]+:.+"
_NOT_MEMORIES = ("index.md", "readme.md", "changelog.md", "license.md", "contributing.md")


class BundleSource(NamedTuple):
    # Where the bundle came from, without any password, so that it is safe to store and show.
    origin: str
    manifest: Manifest
    files: Files
    shipped: bool = False

    @property
    def memories(self) -> list[str]:
        """The memories that the manifest lists, or else the Markdown files in the top folder."""
        if "files" in self.manifest.data:
            return list(self.manifest.memories)
        markdown = (name for name in self.files if name.endswith(".md") and "/" not in name)
        return sorted(name for name in markdown if name.lower() not in _NOT_MEMORIES)


def fetch(given: str) -> BundleSource:
    """Fetch a bundle. A shipped name wins over a folder of that name; `./NAME` means the folder."""
    path = Path(given).expanduser()
    if bundle := catalog.shipped(given):
        files = read_folder(bundle.folder)
        return _checked(BundleSource("shipped", bundle.manifest, files, shipped=True))
    if re.fullmatch(_GIT_URL, given) or (given.endswith(".git") and (path / "HEAD").is_file()):
        origin = without_login(given) if given.startswith("http") else given
        files = _clone(given, origin)
    elif given and os.path.isdir(path):
        origin, files = str(path.resolve()), read_folder(path)
    elif os.path.isfile(path) and path.name == MANIFEST:
        return fetch(str(path.resolve().parent))
    elif os.path.isfile(path):
        origin = str(path.resolve())
        files = _lone_plugin(path) if path.suffix == ".py" else read_archive(path)
    else:
        names = [bundle.name for bundle in catalog.all_shipped()]
        guess = nearest(given.lower(), names)
        hint = f"did you mean {guess}?" if guess else f"chi ships {', '.join(names)}"
        raise ChiError(f"{given!r} is no shipped bundle, folder, archive or git URL; {hint}")
    manifest = Manifest.parse(decode_text(files[MANIFEST].data), f"{origin}/{MANIFEST}")
    return _checked(BundleSource(origin, manifest, files))


def with_members(source: BundleSource) -> list[BundleSource]:
    """Return a bundle and, if it is a profile, the members that the user hasn't uninstalled."""
    names = source.manifest.listed("includes") if source.shipped else []
    off = catalog.turned_off()
    return [source, *(fetch(name) for name in names if name not in off)]


def _lone_plugin(path: Path) -> Files:
    manifest = to_json({"name": name_for(path), "version": "0", "plugin": {"file": "plugin.py"}})
    return {MANIFEST: File(manifest.encode()), "plugin.py": File(read_text(path).encode())}


def _clone(url: str, shown: str) -> Files:
    """Clone a repository and read its files. `URL#REF` names a branch or a tag."""
    address, _, ref = url.partition("#")
    with tempfile.TemporaryDirectory(prefix="chi-bundle-") as folder:
        asyncio.run(git_clone(address, Path(folder), ref))
        if not Path(folder, MANIFEST).is_file():
            raise ChiError(f"{shown} can't be a bundle: it has no {MANIFEST} at its top")
        return read_folder(Path(folder))


def _checked(source: BundleSource) -> BundleSource:
    manifest, files = source.manifest, source.files
    manifest.check()
    if problem := manifest.unmet_requirement():
        raise ChiError(f"{manifest.name} can't be installed: {problem}")
    modules = (entry["run"].partition(":")[0] for entry in manifest.subcommands.values())
    named = [*source.memories, *manifest.hooks, *manifest.checksums, manifest.plugin]
    for name in (*filter(None, named), *(name.replace(".", "/") + ".py" for name in modules)):
        if name not in files:
            raise manifest.fault(f"it names {name}, which is not in the bundle")
    for name, digest in manifest.checksums.items():
        if (actual := sha256(files[name].data).hexdigest()) != digest:
            raise manifest.fault(f"{name} fails its checksum: it is sha256:{actual}")
    for name, options in manifest.hooks.items():
        if str(options.get("event")) not in HOOK_EVENTS:
            raise manifest.fault(f"{name} needs an `event` out of {', '.join(HOOK_EVENTS)}")
    for name in source.memories:
        try:
            usable = checked_new_name(name) + ".md" == name != "index.md"
        except UsageError as error:
            raise manifest.fault(str(error)) from error
        if not usable:
            raise manifest.fault(f"`files` lists memories, NAME.md at the top; {name} is not one")
    if taken := {name.partition("/")[0].lower() for name in files} & {BASES, catalog.RECORD}:
        raise manifest.fault(f"chi keeps its own {taken.pop()} in a bundle's folder; rename yours")
    return source
