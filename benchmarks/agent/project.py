"""A fresh copy of a package, confined, for one chore."""

import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

from benchmarks.agent.confinement import HOME, Confinement

_UNTRACKED = {".git", "__pycache__", ".pytest_cache", "node_modules"}


@contextmanager
def project(package, downloads, home=None):
    """The package's files, not yet under git. Without `home`, the copy has one of its own."""
    with tempfile.TemporaryDirectory(prefix="chi-benchmark-") as name:
        scratch = Path(name)
        place = Confinement(scratch, home or scratch / "home", package.name)
        if package.import_path:
            place.variables["PYTHONPATH"] = f"{HOME}/{package.name}/{package.import_path}"
        if modules := downloads.node_modules(package):
            place.mounts["node_modules"] = modules
        source = downloads.source(package)
        shutil.copytree(source, place.folder, copy_function=shutil.copy, dirs_exist_ok=True)
        yield place


def read_tree(folder):
    """Each file's path and text. Links are not followed: they may lead out of the folder."""
    tree = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name not in _UNTRACKED]
        for file in (Path(parent, name) for name in names):
            is_plain = file.is_file() and not file.is_symlink()
            content = file.read_bytes() if is_plain else b"(not a plain file)"
            tree[str(file.relative_to(folder))] = content.decode(errors="surrogateescape")
    return tree


def write_tree(folder, tree):
    for path, text in tree.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(text.encode(errors="surrogateescape"))


def changed_paths(before, after):
    return sorted(path for path in before | after if before.get(path) != after.get(path))
