"""Choosing how the model's code is confined, and what it may read."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from chi.plugin.helpers import has_landlock, kernel_package

from ..workspace import Workspace

LANDLOCK, BUBBLEWRAP, NONE = "landlock", "bubblewrap", "unconfined"
_BUNDLE = Path(__file__).resolve().parent.parent
# This puts two folders on the path, only until the guest is imported.
_START = (
    "import sys; p = sys.path; p += sys.argv[1:3]; import guest.zygote as z; del p[-2:]; z.main()"
)
# Python's own extension modules load files from these places.
_SYSTEM = (
    *("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/nix/store"),
    *("/etc/ld.so.cache", "/etc/localtime", "/usr/share/zoneinfo"),
)


def best_level(wanted: str) -> str:
    """Return the best level that works. `wanted` is auto or a level. Trying bubblewrap blocks."""
    if wanted != BUBBLEWRAP and has_landlock():
        return LANDLOCK
    if wanted != LANDLOCK and shutil.which("bwrap"):
        try:
            trial = [*_bubblewrap(_installation()), _python(), "-I", "-S", "-c", ""]
            subprocess.run(trial, capture_output=True, check=True, timeout=30, env={})
        except (OSError, subprocess.SubprocessError):
            return NONE
        return BUBBLEWRAP
    return NONE


def command(level: str, workspace: Workspace) -> list[str]:
    """Return the command that starts the fork server, with only the standard library."""
    python = [_python(), "-I", "-S", "-X", "utf8", "-c", _START, str(_BUNDLE)]
    python.append(str(kernel_package().parent))
    if level != BUBBLEWRAP:
        return python
    readable = [
        *_installation(),
        str(_BUNDLE / "guest"),
        str(kernel_package()),
        str(workspace.packs),
    ]
    return [*_bubblewrap(readable, str(workspace.scratch)), *python]


def environment(workspace: Workspace) -> dict[str, str]:
    """Return the sandbox's environment. It is an allow-list, so that no key can slip through."""
    kept = {name: os.environ[name] for name in ("TZ", "LD_LIBRARY_PATH") if name in os.environ}
    scratch = str(workspace.scratch)
    # Each malloc arena would reserve 64 MiB of the address space that the memory limit counts.
    return {**kept, "HOME": scratch, "TMPDIR": scratch, "MALLOC_ARENA_MAX": "1"}


def grants(workspace: Workspace) -> dict[str, list[str]]:
    return {
        "readable": [*_installation(), str(workspace.packs), "/dev/urandom"],
        "writable": [str(workspace.scratch), os.devnull],
    }


def _python() -> str:
    """Return the base interpreter, since a virtual environment may be inside the user's project."""
    return os.path.realpath(getattr(sys, "_base_executable", None) or sys.executable)


def _installation() -> list[str]:
    own = (os.path.join(sys.base_prefix, sys.platlibdir), sysconfig.get_path("stdlib"), _python())
    paths = dict.fromkeys((*_SYSTEM, *own, *map(os.path.realpath, own)))
    return [path for path in paths if os.path.exists(path)]


def _bubblewrap(readable: list[str], writable: str | None = None) -> list[str]:
    return [
        shutil.which("bwrap") or "bwrap",
        *("--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"),
        *(word for path in readable for word in ("--ro-bind", path, path)),
        *(word for path in (os.devnull, "/dev/urandom") for word in ("--dev-bind", path, path)),
        *(("--bind", writable, writable) if writable else ()),
        *("--remount-ro", "/", "--chdir", "/", "--"),
    ]
