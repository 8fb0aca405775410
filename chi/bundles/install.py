"""Installing, upgrading and uninstalling. Nothing that a person wrote is ever deleted."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import Any

from chi.bundles import catalog
from chi.bundles.contents import File, Files
from chi.bundles.manifest import KEYS, Manifest, digest_in, digest_of
from chi.bundles.sources import BASES, BundleSource
from chi.bundles.trash import TrashFolder
from chi.core import paths
from chi.core.errors import ChiError, ConfigError
from chi.core.files import locked, make_dir, storing, sync_dir, write_atomic, write_json
from chi.core.stamps import now
from chi.memory.index import reindex
from chi.memory.scopes import Scope

_FORMAT = 1
_WRITES = ("Installed", "Updated", "Replaced")


@dataclass
class InstallResult:
    # What became of each memory: Installed, Updated, Replaced, Unchanged, Skipped, Kept, Merged,
    # Conflict or Removed.
    outcomes: dict[str, str] = field(default_factory=dict)
    trash: Path | None = None

    def memories_with(self, *outcomes: str) -> list[str]:
        return [name for name, fate in self.outcomes.items() if fate in outcomes]


def scope_of(record: Manifest, cwd: Path) -> Scope:
    """Return the scope that holds an installed bundle's memories."""
    if record.scope == "system":
        return Scope.system()
    key = record.text("project")
    return Scope("project", paths.memories_dir() / "projects" / key) if key else Scope.project(cwd)


def owned(record: Manifest | None) -> dict[str, str]:
    """Return the digest that each of a bundle's memories had when it was installed."""
    memories = record.memories if record else {}
    return {name: digest_in(entry) for name, entry in memories.items() if "/" not in name}


def install(
    source: BundleSource,
    scope: Scope,
    *,
    upgrade: bool = False,
    force: bool = False,
    link: bool = False,
    dry_run: bool = False,
    merged: Collection[str] = (),
) -> InstallResult:
    name = source.manifest.name
    with _changing():
        old = _record(name, tolerate_damage=force)
        if old and scope_of(old, Path.cwd()) != scope:
            raise ChiError(
                f"{name} is installed in another scope ({old.text('project') or old.scope}); "
                f"run chi bundle uninstall {name} first"
            )
        before, report = owned(old), InstallResult()
        for memory in source.memories:
            digests = (
                before.get(memory),
                _current_digest(scope.folder / memory),
                _digest(source, memory),
            )
            report.outcomes[memory] = (
                "Merged" if memory in merged else _outcome_for(*digests, upgrade, force)
            )
        for memory in before.keys() - report.outcomes.keys():
            if current := _current_digest(scope.folder / memory):
                report.outcomes[memory] = "Removed" if current == before[memory] else "Kept"
        if not dry_run:
            _carry_out(source, scope, before, report, link)
    return report


def _outcome_for(base: str | None, current: str, incoming: str, upgrade: bool, force: bool) -> str:
    if not current:
        return "Installed"
    if current == incoming:
        return "Skipped" if base is None else "Unchanged"
    if current == base and (upgrade or force):
        return "Updated"
    if force:
        return "Replaced"
    if base is None or not upgrade:
        return "Skipped"
    return "Kept" if incoming == base else "Conflict"


def _carry_out(
    source: BundleSource, scope: Scope, before: dict[str, str], report: InstallResult, link: bool
) -> None:
    name, trash_folder = source.manifest.name, TrashFolder(source.manifest.name)
    code = {path: file for path, file in source.files.items() if path not in source.memories}
    if link or source.shipped:
        code = {}
    bases = {}
    for memory in source.memories:
        if report.outcomes[memory] not in ("Skipped", "Conflict"):
            bases[memory] = source.files[memory]
        elif memory in before:
            # Keep the old base text, so that the next upgrade finds the same conflict.
            with suppress(OSError):
                bases[memory] = File((catalog.bundles_dir() / name / BASES / memory).read_bytes())
    record = _new_record(source, scope, bases, code)
    if source.shipped:
        record["shipped"] = True
    elif link:
        # Record this so that, if the linked folder goes, its rules and guards fail closed.
        guards = any(path.startswith(("guardrails/", "hooks/")) for path in source.files)
        record |= {"link": source.origin, "guards": guards}
    everything = code | {f"{BASES}/{path}": file for path, file in (code | bases).items()}
    _replace_folder(name, everything, record, trash_folder)
    catalog.off_marker(name).unlink(missing_ok=True)
    for memory in report.memories_with("Replaced", "Removed"):
        trash_folder.take(scope.folder / memory)
    for memory in report.memories_with(*_WRITES):
        write_atomic(scope.folder / memory, source.files[memory].data)
    if report.outcomes:
        entries = source.manifest.memories
        texts = {
            name: entries.get(name, {}).get("description")
            for name in report.memories_with(*_WRITES)
        }
        reindex(scope, {name[:-3]: str(text or "") for name, text in texts.items()})
    report.trash = trash_folder.path if trash_folder.path.exists() else None


def _new_record(source: BundleSource, scope: Scope, bases: Files, code: Files) -> dict[str, Any]:
    stated = {key: value for key, value in source.manifest.data.items() if key in KEYS}
    try:
        # YAML has values, such as dates, that JSON lacks.
        stated = json.loads(json.dumps(stated, default=str))
    except (TypeError, ValueError, RecursionError) as error:
        raise source.manifest.fault(f"it can't be stored as JSON: {error}") from error
    return {
        "format": _FORMAT,
        **stated,
        "scope": scope.name,
        **({"project": scope.folder.name} if scope.name == "project" else {}),
        "source": source.origin,
        "installed_at": now(),
        "files": {name: {"checksum": _checksum(file)} for name, file in bases.items()},
        "checksums": {name: _checksum(file) for name, file in code.items()},
    }


def _replace_folder(
    name: str, files: Files, record: dict[str, Any], trash_folder: TrashFolder
) -> None:
    folder, staged = catalog.bundles_dir() / name, catalog.bundles_dir() / ".staged"
    shutil.rmtree(staged, ignore_errors=True)
    try:
        for path, file in files.items():
            runs = file.executable or path.startswith("scripts/")
            write_atomic(staged / path, file.data, mode=0o700 if runs else 0o600)
        write_json(staged / catalog.RECORD, record)
        with _trashing_folder(name, trash_folder), storing(folder):
            staged.rename(folder)
            sync_dir(folder.parent)
    finally:
        shutil.rmtree(staged, ignore_errors=True)


@contextmanager
def _trashing_folder(name: str, trash_folder: TrashFolder) -> Iterator[None]:
    """Move the bundle's folder to the trash, and keep it there only if someone has edited it."""
    folder = catalog.bundles_dir() / name
    if not folder.exists():
        yield
        return
    pristine = _is_pristine(name)
    for member in catalog.dropped_from(name):
        write_atomic(catalog.off_marker(member), b"")
    moved = trash_folder.take(folder)
    yield
    if pristine:
        shutil.rmtree(moved, ignore_errors=True)
        with suppress(OSError):
            trash_folder.path.rmdir()


def _is_pristine(name: str) -> bool:
    folder, record = catalog.bundles_dir() / name, _record(name, tolerate_damage=True)
    if record is None or "format" not in record.data:
        return False
    bundle = catalog.Bundle(name, folder, record, "installed")
    present = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    added = {str(path) for path in present if not {BASES, "__pycache__"} & set(path.parts)}
    return not bundle.edited() and added <= {catalog.RECORD, *bundle.recorded}


def uninstall(name: str, *, force: bool = False, remember: bool = True) -> InstallResult:
    """Uninstall a bundle. With `remember`, no profile will turn it on again."""
    with _changing():
        record, report, trash_folder = (
            _record(name, tolerate_damage=True),
            InstallResult(),
            TrashFolder(name),
        )
        scope = scope_of(record, Path.cwd()) if record else Scope.system()
        digests = {memory: _current_digest(scope.folder / memory) for memory in owned(record)}
        present = [memory for memory, digest in digests.items() if digest]
        edited = [memory for memory in present if digests[memory] != owned(record)[memory]]
        if edited and not force:
            raise ChiError(
                f"you have edited {', '.join(edited)}; see chi bundle diff {name}. "
                "With --force, the edited files go to the trash too"
            )
        with _trashing_folder(name, trash_folder):
            for memory in present:
                trash_folder.take(scope.folder / memory)
                report.outcomes[memory] = "Removed"
        if present:
            reindex(scope)
        is_package = any(package.name == name for package in catalog.packages())
        # If the bundle only replaced a shipped one of the same name, that one comes back.
        stood_in = record is not None and "format" in record.data and not record.data.get("shipped")
        if remember and not stood_in and (is_package or catalog.shipped(name)):
            write_atomic(catalog.off_marker(name), b"")
        report.trash = trash_folder.path if trash_folder.path.exists() else None
    return report


@contextmanager
def _changing() -> Iterator[None]:
    with locked(make_dir(catalog.bundles_dir())):
        yield


def _record(name: str, *, tolerate_damage: bool) -> Manifest | None:
    try:
        return catalog.record_of(name)
    except ConfigError:
        if tolerate_damage:
            return None
        raise


def _current_digest(path: Path) -> str:
    """Return a file's digest. A file that can't be read counts as edited, not as missing."""
    return digest_of(path) or ("unreadable" if os.path.lexists(path) else "")


def _digest(source: BundleSource, name: str) -> str:
    return sha256(source.files[name].data).hexdigest()


def _checksum(file: File) -> str:
    return "sha256:" + sha256(file.data).hexdigest()
