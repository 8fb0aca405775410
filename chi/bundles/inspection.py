"""What `chi bundle list`, `status` and `diff` show."""

from __future__ import annotations

import ast
import shutil
from collections.abc import Callable, Iterator
from difflib import unified_diff
from pathlib import Path
from typing import NamedTuple

from chi.bundles import catalog
from chi.bundles.catalog import Bundle
from chi.bundles.install import owned, scope_of
from chi.bundles.manifest import KEYS, Manifest, digest_of
from chi.bundles.sources import BASES
from chi.core import paths
from chi.core.errors import ChiError, describe
from chi.core.files import decode_text
from chi.core.text import nearest


class BundleInfo(NamedTuple):
    name: str
    version: str
    # One of: on, on demand, off, other project, broken or profile.
    state: str
    # Where the bundle comes from: shipped, installed, linked or package.
    kind: str
    description: str


def bundle_rows(cwd: Path) -> list[BundleInfo]:
    """Every bundle that is installed, shipped or offered by a package."""
    rows: dict[str, BundleInfo] = {}

    def unreadable(name: str, error: ChiError) -> None:
        rows[name] = BundleInfo(name, "", "broken", "installed", str(error))

    on = catalog.enabled(unreadable)
    for bundle in (*on, *catalog.all_shipped(), *catalog.packages()):
        try:
            state, text = _state(bundle, bundle in on, cwd), bundle.manifest.text("description")
            row = BundleInfo(bundle.name, bundle.manifest.version, state, bundle.kind, text)
            rows.setdefault(bundle.name, row)
        except ChiError as error:
            unreadable(bundle.name, error)
    return sorted(rows.values())


def _state(bundle: Bundle, on: bool, cwd: Path) -> str:
    if members(bundle):
        return "profile"
    if not on:
        return "off"
    if any(problems(bundle)):
        return "broken"
    if not bundle.applies_in(cwd):
        return "other project"
    return "on demand" if bundle.manifest.on_demand else "on"


def members(bundle: Bundle | None) -> list[str]:
    return bundle.manifest.listed("includes") if bundle and bundle.kind == "shipped" else []


def find(name: str, cwd: Path) -> BundleInfo:
    rows = {row.name: row for row in bundle_rows(cwd)}
    if name not in rows:
        guess = nearest(name.lower(), list(rows))
        hint = f"did you mean {guess}?" if guess else "see chi bundle list"
        raise ChiError(f"there is no bundle {name!r}; {hint}")
    return rows[name]


def problems(bundle: Bundle) -> Iterator[str]:
    """Yield each reason why part of the bundle won't load."""
    for name in bundle.edited():
        yield f"{name} changed after it was installed, so it won't load; install the bundle again"
    yield from code_faults(bundle.manifest, lambda name: (bundle.folder / name).read_bytes())
    if problem := bundle.manifest.unmet_requirement():
        yield problem


def code_faults(manifest: Manifest, read: Callable[[str], bytes]) -> Iterator[str]:
    """Yield the faults in a plugin and its hook files that show without running them."""
    for name in filter(None, (manifest.plugin, *manifest.hooks)):
        if name.endswith(".rb"):
            yield f"{name} is Ruby, which chi doesn't run"
            continue
        try:
            ast.parse(decode_text(read(name)), name)
        except (SyntaxError, ValueError, RecursionError, MemoryError, OSError) as error:
            yield f"{name} won't load: {describe(error)}"


def advice(manifest: Manifest) -> Iterator[str]:
    """Yield a warning for each command that the bundle needs and that is not on PATH."""
    for need in manifest.needs:
        if not shutil.which(need["command"]):
            why = f" ({need['why']})" if need.get("why") else ""
            hint = f"; {need['hint']}" if need.get("hint") else ""
            yield f"needs {need['command']}{why}: not found on PATH{hint}"


def unknown_keys(manifest: Manifest) -> Iterator[str]:
    for key in manifest.data.keys() - set(KEYS):
        guess = nearest(key.lower(), list(KEYS))
        yield f"the manifest's key '{key}' means nothing to chi" + (
            f" (did you mean '{guess}'?)" if guess else ""
        )


def status(row: BundleInfo, cwd: Path) -> Iterator[str]:
    yield " ".join(filter(None, (row.name, row.version, f"({row.state}, {row.kind})")))
    if row.description:
        yield f"  {row.description}"
    if row.kind == "package" or (row.state == "broken" and not row.version):
        return
    bundle = catalog.installed(row.name) or catalog.shipped(row.name)
    assert bundle is not None
    manifest, record = bundle.manifest, catalog.record_of(row.name)
    facts = {
        "source": record.text("source") if record and row.kind != "shipped" else "",
        "folder": paths.abbreviate(bundle.folder),
        "project": bundle.project,
        "includes": ", ".join(members(bundle)),
        "plugin": manifest.plugin,
        "hooks": ", ".join(manifest.hooks),
        "rules": ", ".join(path.name for path in bundle.rule_files()),
        "subcommands": ", ".join(manifest.subcommands),
    }
    yield from (f"  {label}: {value}" for label, value in facts.items() if value)
    for name, was in owned(record).items():
        assert record is not None
        digest = digest_of(scope_of(record, cwd).folder / name)
        yield f"  {name}: {'missing' if not digest else 'unchanged' if digest == was else 'edited'}"
    yield from (f"  Warning: {line}" for line in (*problems(bundle), *advice(manifest)))


def diff(name: str, only: str | None, cwd: Path) -> str:
    """Return a diff from the files as they were installed to the files as they are now."""
    record, folder = catalog.record_of(name), catalog.bundles_dir() / name
    files: dict[str, Path] = {}
    if record:
        files = {memory: scope_of(record, cwd).folder / memory for memory in owned(record)}
        files |= {path: folder / path for path in record.table("checksums", "sha256")}
    chosen = [path for path in files if only in (None, path, path.removesuffix(".md"))]
    if only and not chosen:
        raise ChiError(f"{name} has no file {only}; it has {', '.join(files) or 'none of its own'}")
    changes = (
        unified_diff(_lines(folder / BASES / path), _lines(files[path]), f"a/{path}", f"b/{path}")
        for path in chosen
    )
    return "".join(line for change in changes for line in change)


def _lines(path: Path) -> list[str]:
    text = decode_text(path.read_bytes()) if path.is_file() else ""
    return [line + "\n" for line in text.splitlines()]
