"""Which files a folder contributes, and fetching a repository."""

from __future__ import annotations

import asyncio
import os
import signal
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from chi.plugin import ChiError
from chi.plugin.helpers import one_line

_CLONE_SECONDS = 120
_NOT_SOURCE = {
    "__pycache__",
    "bower_components",
    "build",
    "coverage",
    "dist",
    "node_modules",
    "site-packages",
    "target",
    "vendor",
}


def list_files(root: str) -> Iterator[str]:
    """Paths below `root`: what git tracks or would add, else what a walk finds."""
    listed = _git_files(root)
    if not listed:
        yield from _walk(root)
    for name in listed:
        path = f"{root}/{name}"
        # git gives a submodule or a nested repository as one name.
        if os.path.isdir(path) and not os.path.islink(path):
            yield from (f"{name.rstrip('/')}/{inner}" for inner in list_files(path))
        else:
            yield name


def _git_files(root: str) -> list[str]:
    """Empty outside git, and for a folder that git ignores but the user asked for."""
    if not any(os.path.exists(folder / ".git") for folder in (Path(root), *Path(root).parents)):
        return []
    # A repository's own config could name a program for fsmonitor to run.
    command = ["git", "-c", "core.fsmonitor=false", "ls-files", "-zco", "--exclude-standard"]
    try:
        done = subprocess.run(
            command, cwd=root, stdin=subprocess.DEVNULL, capture_output=True, timeout=60
        )
    except FileNotFoundError:
        return []
    except subprocess.TimeoutExpired as error:
        raise ChiError(f"git took too long to list {root}; name a smaller folder") from error
    # Walking instead would bring in the files that the repository ignores.
    if done.returncode and b"not a git repository" not in done.stderr:
        raise ChiError(f"git could not list {root}: {one_line(os.fsdecode(done.stderr), 300)}")
    return sorted(set(os.fsdecode(done.stdout).split("\0")) - {"", "./"})


def _walk(root: str, prefix: str = "") -> Iterator[str]:
    try:
        with os.scandir(root) as found:
            is_folder = {entry.name: entry.is_dir(follow_symlinks=False) for entry in found}
    except OSError:
        if not prefix:
            raise
        # Listed as a file, it is reported as skipped.
        yield prefix.rstrip("/")
        return
    if prefix and "pyvenv.cfg" in is_folder:
        return
    for name in sorted(is_folder):
        if not is_folder[name]:
            yield prefix + name
        elif name == ".github" or not (name.startswith(".") or name in _NOT_SOURCE):
            yield from _walk(f"{root}/{name}", f"{prefix}{name}/")


def is_url(source: str) -> bool:
    return source.startswith("git@") or "://" in source


async def clone(url: str, folder: Path) -> None:
    if not url.startswith(("https://", "git@")):
        raise ChiError("a URL must name a git repository and start with https:// or git@")
    quiet = {"GIT_TERMINAL_PROMPT": "0", "GIT_ASKPASS": "true", "SSH_ASKPASS_REQUIRE": "never"}
    try:
        # In a session of its own, git and ssh have no terminal to ask on.
        git = await asyncio.create_subprocess_exec(
            *("git", "clone", "--quiet", "--depth=1", "--", url, str(folder)),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            env={**os.environ, **quiet, "GCM_INTERACTIVE": "never"},
            start_new_session=True,
        )
    except FileNotFoundError as error:
        raise ChiError("reading a repository by URL needs git; install it") from error
    try:
        _, complaint = await asyncio.wait_for(git.communicate(), _CLONE_SECONDS)
    except TimeoutError as error:
        raise ChiError(f"cloning took over {_CLONE_SECONDS} s; clone it yourself") from error
    finally:
        if git.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(git.pid, signal.SIGKILL)
            await git.communicate()
    if git.returncode:
        reason = one_line(os.fsdecode(complaint).replace(url, shown(url)), 300)
        raise ChiError(f"could not clone {shown(url)}: {reason}")


def shown(source: str) -> str:
    """A source without the user name and password that a URL may hold."""
    scheme, marker, rest = source.partition("://")
    host, slash, path = rest.partition("/")
    return scheme + marker + host.rpartition("@")[2] + slash + path
