"""Making bundles: from memories, from a folder, or from the template."""

from __future__ import annotations

import io
import re
import tarfile
import zipfile
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from string import Template
from typing import Any

import yaml

from chi.bundles.contents import File, Files, read_folder
from chi.bundles.manifest import MANIFEST, NAME, Manifest
from chi.core import paths
from chi.core.errors import ChiError, UsageError
from chi.core.files import storing, write_atomic
from chi.memory.index import Index
from chi.memory.scopes import Scope


def from_memories(scope: Scope, wanted: Sequence[str], about: dict[str, Any]) -> Files:
    """Pack the memories named in `wanted`, or all of the user's own, each with its overlays."""
    index = Index.current(scope)
    memories = index.contents.memories
    own = [
        name
        for name, memory in memories.items()
        if not (memory.shipped or memory.skill or name in index.owners)
    ]
    names = [Path(name).name.removesuffix(".md") for name in wanted] or own
    if not names:
        raise ChiError(f"you have no memories of your own in the {scope.name} scope; try --scope")
    files: Files = {}
    listed: dict[str, dict[str, str]] = {}
    for name in names:
        if name in index.owners:
            raise ChiError(f"the memory {name} belongs to the bundle {index.owners[name].name}")
        if name not in own:
            raise ChiError(f"you have no memory {name} in the {scope.name} scope")
        for memory in (memories[name], *index.contents.overlays.get(name, {}).values()):
            with storing(memory.path, "read"):
                data = memory.path.read_bytes()
            files[f"{memory.name}.md"] = File(data)
            listed[f"{memory.name}.md"] = {"sha256": sha256(data).hexdigest()}
        if (entry := index.file.get(name)) and entry.description:
            listed[f"{name}.md"]["description"] = entry.description
    manifest = {**about, "scope": scope.name, "files": listed}
    Manifest(manifest, "chi bundle build").check()
    text = yaml.safe_dump(manifest, sort_keys=False, allow_unicode=True)
    return {MANIFEST: File(text.encode()), **files}


def write(files: Files, out: Path) -> None:
    """Write a zip or a tar file if `out` is named like one, or else a folder."""
    packed = io.BytesIO()
    if out.suffix.lower() == ".zip":
        with zipfile.ZipFile(packed, "w") as archive:
            for name, file in files.items():
                entry = zipfile.ZipInfo(name)
                entry.external_attr = _mode(file) << 16
                archive.writestr(entry, file.data, zipfile.ZIP_DEFLATED)
    elif out.name.lower().endswith((".tar", ".tar.gz", ".tgz")):
        with tarfile.open(fileobj=packed, mode="w" if out.suffix == ".tar" else "w:gz") as tar:
            for name, file in files.items():
                member = tarfile.TarInfo(name)
                member.size, member.mode = len(file.data), _mode(file)
                tar.addfile(member, io.BytesIO(file.data))
    else:
        if out.exists() and not (out.is_dir() and not any(out.iterdir())):
            raise ChiError(f"{out} exists already; choose another name, or remove it")
        with storing(out, "create"):
            out.mkdir(parents=True, exist_ok=True)
        for name, file in files.items():
            write_atomic(out / name, file.data, mode=_mode(file))
        return
    write_atomic(out, packed.getvalue(), mode=0o644)


def _mode(file: File) -> int:
    return 0o755 if file.executable else 0o644


def from_template(name: str) -> Files:
    if not re.fullmatch(NAME, name) or not name[0].isalpha() or len(name) > 40:
        raise UsageError(
            f"a name starts with a-z and has up to 40 of a-z, 0-9, - and _; not {name!r}"
        )
    values = {"name": name, "identifier": name.replace("-", "_")}
    template = read_folder(paths.bundled("share") / "bundle-template")
    return {
        path.removesuffix(".in"): File(Template(file.data.decode()).substitute(values).encode())
        for path, file in template.items()
    }
