"""Reinstalling chi from where it was installed from.

It never uses a package index, where the name `chi` belongs to another project.
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from packaging.requirements import Requirement

from chi.core import paths
from chi.core.errors import ChiError
from chi.core.text import one_line
from chi.workspace.cloning import without_login

_DISTRIBUTION = "chi-host"
_ASK_SECONDS = 20


class InstallOrigin(NamedTuple):
    # One of: clone, git, folder or file.
    kind: str
    url: str
    # For git: the branch or tag that was asked for, and the commit that it led to.
    ref: str = ""
    commit: str = ""
    subdirectory: str = ""

    @property
    def path(self) -> Path:
        return Path(unquote(urlsplit(self.url).path))

    def __str__(self) -> str:
        if self.kind != "git" and self.url.startswith("file:"):
            return paths.abbreviate(self.path)
        return without_login(self.url) + (f"@{self.ref}" if self.ref else "")


def origin() -> InstallOrigin:
    """Return where chi was installed from, as its installer recorded it (PEP 610)."""
    if paths.package_dir() not in paths.bundled("share").parents:
        return InstallOrigin("clone", paths.package_dir().parent.as_uri())
    try:
        record = json.loads(metadata.distribution(_DISTRIBUTION).read_text("direct_url.json") or "")
        url, git, within = record["url"], record.get("vcs_info"), record.get("subdirectory", "")
    except (metadata.PackageNotFoundError, ValueError, LookupError):
        raise ChiError(
            "its installer didn't record where chi came from; install it again from its git URL "
            "or folder"
        ) from None
    if git:
        return InstallOrigin(
            "git", url, git.get("requested_revision", ""), git["commit_id"], within
        )
    return InstallOrigin("folder" if "dir_info" in record else "file", url, subdirectory=within)


def newest_commit(source: InstallOrigin) -> str:
    """Return the commit that the ref now points to. An unlisted ref is a commit id, and stays."""
    ref = source.ref or "HEAD"
    listed = _run(["git", "ls-remote", "--", source.url, ref, f"{ref}^{{}}"], source, _ASK_SECONDS)
    commits = {name: commit for commit, name in map(str.split, listed.splitlines())}
    names = (f"refs/tags/{ref}^{{}}", f"refs/tags/{ref}", f"refs/heads/{ref}", ref)
    return next((commits[name] for name in names if name in commits), source.commit)


def install_again(source: InstallOrigin) -> None:
    """Install chi again from `source`, with the extras that it has now."""
    if source.url.startswith("file:") and not source.path.exists():
        raise ChiError(f"{source} is gone; install chi again from its git URL or folder")
    url = (
        f"git+{source.url}" + (f"@{source.ref}" if source.ref else "")
        if source.commit
        else source.url
    )
    url += f"#subdirectory={source.subdirectory}" if source.subdirectory else ""
    wanted = f"{_DISTRIBUTION}[{','.join(_extras())}] @ {url}".replace("[]", "", 1)
    if find_spec("pip"):
        pip = [sys.executable, "-P", "-m", "pip", "install", "--disable-pip-version-check"]
        _run([*pip, wanted], source)
        # pip would otherwise keep the installed copy when the version is the same.
        if source.kind != "folder":
            _run([*pip, "--force-reinstall", "--no-deps", wanted], source)
    elif uv := shutil.which("uv"):
        again = ("--reinstall-package", _DISTRIBUTION, "--upgrade-package", _DISTRIBUTION)
        _run([uv, "pip", "install", "--python", sys.executable, *again, wanted], source)
    else:
        raise ChiError(f"there is neither pip nor uv to install from {source}; install one")


def _extras() -> list[str]:
    ours = metadata.distribution(_DISTRIBUTION)
    optional = [one for one in map(Requirement, ours.requires or ()) if one.marker]
    needs = {
        extra: [
            one.name for one in optional if one.marker and one.marker.evaluate({"extra": extra})
        ]
        for extra in ours.metadata.get_all("Provides-Extra") or ()
    }
    return [extra for extra, names in needs.items() if all(map(_is_installed, names))]


def _is_installed(name: str) -> bool:
    return any(True for _ in metadata.distributions(name=name))


def _run(command: list[str], source: InstallOrigin, seconds: float | None = None) -> str:
    try:
        done = subprocess.run(
            command,
            cwd="/",
            env=os.environ | {"GIT_TERMINAL_PROMPT": "0"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=seconds,
        )
    except subprocess.TimeoutExpired:
        raise ChiError(f"{source} did not answer in {seconds:g} s") from None
    except OSError as error:
        raise ChiError(f"could not run {command[0]}: {error.strerror}") from error
    if done.returncode:
        said = done.stderr.replace(source.url, without_login(source.url)).strip().splitlines()
        errors = [line for line in said if line.lower().startswith(("error", "fatal"))]
        raise ChiError(f"from {source}: {one_line((errors or said or ['it failed'])[0], 300)}")
    return done.stdout
