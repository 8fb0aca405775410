"""Tools' caches and environments: found in the sandbox, writable there, and unchanged outside.

Each gets an overlay: commands see the user's files, and what they write goes to a store of the
project's own. Where no overlay can be had, a variable points the tool to that store instead.
"""

from __future__ import annotations

import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from chi.core import paths
from chi.core.files import decode_text, make_dir, write_atomic
from chi.workspace.sandbox import held_folders
from chi.workspace.sandbox.bounds import READ, WRITE, Bounds

# For each cache: the variable that moves it, and its usual place in the home folder.
_CACHES = {
    "XDG_CACHE_HOME": ".cache",
    "UV_CACHE_DIR": ".cache/uv",
    "PIP_CACHE_DIR": ".cache/pip",
    "POETRY_CACHE_DIR": ".cache/pypoetry",
    "PRE_COMMIT_HOME": ".cache/pre-commit",
    "GOCACHE": ".cache/go-build",
    "CCACHE_DIR": ".cache/ccache",
    "YARN_CACHE_FOLDER": ".cache/yarn",
    "npm_config_cache": ".npm",
    "CARGO_HOME": ".cargo",
    "GOMODCACHE": "go/pkg/mod",
    "GRADLE_USER_HOME": ".gradle",
    "UV_PYTHON_INSTALL_DIR": ".local/share/uv/python",
}
_WITHOUT_VARIABLE = (
    *(".m2", ".yarn", ".bun/install", ".rustup", ".virtualenvs", ".local/share/pnpm"),
    *(".local/share/virtualenvs", ".local/share/virtualenv", ".local/share/hatch"),
)
# Parts of ~/.cache that are costly to make again, so they are read there even if it moves.
_READ_WHERE_THEY_ARE = {
    "HF_HOME": "huggingface",
    "PLAYWRIGHT_BROWSERS_PATH": "ms-playwright",
    "POETRY_VIRTUALENVS_PATH": "pypoetry/virtualenvs",
}
_KEPT_SECONDS = 30 * 24 * 3600


class CacheStore:
    """What commands have written to caches in one project. Two overlays can't share a folder, so
    sessions that run at the same time have a store each.
    """

    def __init__(self, folder: Path, descriptor: int) -> None:
        self.folder, self.descriptor = folder, descriptor
        self.moved = Path(os.path.realpath(make_dir(folder / "moved")))
        os.utime(folder)

    @classmethod
    def claim(cls, cwd: Path) -> CacheStore:
        project = paths.tasks_dir(cwd).name
        number = 0
        while True:
            folder = make_dir(_stores() / f"{project}-{number}")
            if (descriptor := held_folders.hold_if_unused(folder)) is not None:
                return cls(folder, descriptor)
            number += 1

    def overlays(self, bounds: Bounds) -> dict[str, tuple[str, str]]:
        """The upper and the work folder for each cache that exists, and is read-only throughout."""
        named = [*map(_place, _CACHES), *(Path.home() / name for name in _WITHOUT_VARIABLE)]
        found = {Path(os.path.realpath(place)) for place in named if place.is_dir()}
        writable = [Path(path) for path, access in bounds.places.items() if access == WRITE]
        overlays = {}
        for folder in sorted(found):
            is_inner = any(parent in found for parent in folder.parents)
            holds_more = any(at.is_relative_to(folder) for at in (*writable, self.moved))
            if bounds.access(folder) == READ and not (is_inner or holds_more):
                own = self.folder / str(folder).strip("/").replace("/", "-")[-200:]
                overlays[str(folder)] = str(make_dir(own / "upper")), str(make_dir(own / "work"))
        return overlays

    def variables(self, bounds: Bounds) -> dict[str, str]:
        """`bounds` has the overlays as writable."""
        variables = {}
        cache = _place("XDG_CACHE_HOME")
        cache_moves = bounds.access(os.path.realpath(cache)) != WRITE
        for name, usual in _CACHES.items():
            place = _place(name)
            if bounds.access(os.path.realpath(place)) != WRITE:
                variables[name] = str(self.moved / usual)
            elif cache_moves and place.is_relative_to(cache):
                variables[name] = str(place)
        for name, folder in _READ_WHERE_THEY_ARE.items():
            if cache_moves and name not in os.environ and (cache / folder).is_dir():
                variables[name] = str(cache / folder)
        if "CARGO_HOME" in variables:
            with suppress(OSError):  # cargo's config may name a mirror.
                link = make_dir(Path(variables["CARGO_HOME"])) / "config.toml"
                link.symlink_to(_place("CARGO_HOME") / "config.toml")
        if "UV_PYTHON_INSTALL_DIR" in variables and _place("UV_PYTHON_INSTALL_DIR").is_dir():
            del variables["UV_PYTHON_INSTALL_DIR"]
        # Or even `npm test` would ask for the registry, to look for a newer npm.
        variables["npm_config_update_notifier"] = "false"
        # No hard link leads from a cache to the project, and uv would warn of that each time.
        return variables | {"UV_LINK_MODE": os.environ.get("UV_LINK_MODE", "copy")}


def npm_settings(bounds: Bounds) -> Mapping[str, str]:
    """~/.npmrc is hidden for its tokens, but npm needs the registries that it names."""
    own = Path.home() / ".npmrc"
    if bounds.access(os.path.realpath(own)) == READ or "NPM_CONFIG_USERCONFIG" in os.environ:
        return {}
    try:
        lines = decode_text(own.read_bytes()).splitlines(keepends=True)
    except OSError:
        return {}
    private = r"(?i)_auth|_password|token|proxy|^\s*(key|[#;])|://[^/\s]*@"
    copy = bounds.temp / "npmrc"
    write_atomic(copy, "".join(line for line in lines if not re.search(private, line)), sync=False)
    return {"NPM_CONFIG_USERCONFIG": str(copy)}


def remove_old_stores() -> None:
    for folder in _stores().glob("*"):
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > _KEPT_SECONDS:
                held_folders.remove_if_unused(folder)


def _stores() -> Path:
    """Not in the cache folder, as an overlay's layers can't lie inside one another."""
    return paths.state_dir() / "sandbox-caches"


def _place(variable: str) -> Path:
    usual = _CACHES[variable]
    if given := os.environ.get(variable):
        return Path(given)
    if usual.startswith(".cache/"):
        return _place("XDG_CACHE_HOME") / usual.removeprefix(".cache/")
    return Path.home() / usual
