"""Published packages as the projects that chores are done in: downloaded once, then cached."""

import hashlib
import json
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path

from chi.core.errors import ChiError
from chi.core.files import locked

PYTEST = "python -m pytest -q"
TAPE = "node_modules/.bin/tape test/*.js"
_TAPE_RELEASE = "tape@5.9.0"
# What building a release adds to a project, and its repository doesn't hold.
_BUILD_PRODUCTS = ("PKG-INFO", "*.egg-info", ".idea")
_IGNORED = ("__pycache__", ".pytest_cache", "node_modules")


@dataclass(frozen=True)
class Package:
    registry: str  # pypi or npm
    name: str
    version: str
    # Of the archive, so that every run has the same files.
    sha256: str
    # The command that runs its tests.
    tests: str
    # Globs of the files that bugs are planted in, and that a mend may change.
    sources: tuple
    # Each commit's subject and paths, oldest first. The first commit holds all other files.
    history: tuple
    # The folder that an editable install would put on Python's path.
    import_path: str = ""

    def git_script(self):
        """Shell that puts the current folder under git, with the same commits on every run."""
        later = " ".join(f"':!{path}'" for _, paths in self.history for path in paths.split())
        commits = [(f"Import {self.name} {self.version}", f". {later}"), *self.history]
        lines = ["git init -q -b main", f"printf '%s\\n' {' '.join(_IGNORED)} > .git/info/exclude"]
        for day, (subject, paths) in enumerate(commits, 1):
            date = f"2025-03-{day:02}T12:00:00Z"
            lines += [
                f"git add -f -- {paths} ':!node_modules'",
                f"export GIT_AUTHOR_DATE={date} GIT_COMMITTER_DATE={date}",
                f"git commit -q -m {shlex.quote(subject)}",
            ]
        return "\n".join(lines)


class Downloads:
    """Folders here are named by hashes, so that a listing doesn't show the reporting half."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def source(self, package):
        """The folder that holds the package's files."""
        return self._once(package.sha256[:16], lambda scratch: _unpack(package, scratch))

    def node_modules(self, package):
        """What an npm package's tests need, or None for a Python package."""
        if package.registry != "npm":
            return None
        return self._once(_TAPE_RELEASE, _install_tape)

    def _once(self, name, make):
        target = self.folder / name
        with locked(self.folder / "lock"):
            if not target.exists():
                with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
                    make(Path(scratch)).rename(target)
        return target


def _unpack(package, scratch):
    if package.registry == "npm":
        _client("npm", "pack", "--ignore-scripts", f"{package.name}@{package.version}", cwd=scratch)
    else:
        download = (sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary")
        _client(*download, package.name, f"{package.name}=={package.version}", cwd=scratch)
    (archive,) = scratch.iterdir()
    if hashlib.sha256(archive.read_bytes()).hexdigest() != package.sha256:
        raise ChiError(f"the archive pinned as {package.sha256[:16]} came with another checksum")
    with tarfile.open(archive) as opened:
        opened.extractall(scratch / "unpacked", filter="data")
    (root,) = (scratch / "unpacked").iterdir()
    return shutil.copytree(root, scratch / "kept", ignore=shutil.ignore_patterns(*_BUILD_PRODUCTS))


def _install_tape(scratch):
    (scratch / "package.json").write_text(json.dumps({"private": True}))
    _client("npm", "install", "--ignore-scripts", "--no-audit", _TAPE_RELEASE, cwd=scratch)
    return scratch / "node_modules"


def _client(*command, cwd):
    if not shutil.which(command[0]):
        raise ChiError(f"{command[0]} is not installed, and the benchmark downloads with it")
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    if done.returncode:
        # The client's output names the package, which may be of the reporting half.
        log = cwd.parent / "download.log"
        log.write_text(done.stdout + done.stderr)
        raise ChiError(f"a package could not be downloaded; {log} says why")
