"""Keeping git's config and hooks from becoming a way to run code outside the sandbox."""

from __future__ import annotations

import os
import re
import shutil
import stat
import subprocess
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

# What git's everyday commands write. None of these names a program or another config file.
_HARMLESS_KEYS = (
    r"(?i)branch\..+\.(remote|pushremote|merge|rebase|description)|user\.(name|email)"
    r"|remote\..+\.(fetch|tagopt|prune)|submodule\..+\.active|pull\.(rebase|ff)|fetch\.prune"
    r"|push\.(default|autosetupremote)|core\.(sparsecheckout(cone)?|repositoryformatversion)"
    r"|core\.(autocrlf|filemode)|index\.sparse|extensions\.worktreeconfig"
)
# A new remote is harmless, but a changed one would send the user's next push elsewhere.
_ADDRESS_KEYS = r"(?i)(remote|submodule)\..+\.url"


def is_harmless_key(key: str) -> bool:
    return bool(re.fullmatch(_HARMLESS_KEYS, key))


class _File(NamedTuple):
    # For a link, where it leads.
    content: bytes
    mode: int


class GitSnapshot:
    """git's config files and hooks, as they were before a command that is able to write them."""

    def __init__(self, controls: Iterable[Path]) -> None:
        self._before = {control: _files(control) for control in controls}

    def undo_harm(self, keep_in: Path) -> list[Path]:
        """Put back each that has changed, but for harmless settings; and say which.

        What stood in its place moves to `keep_in`, as the user may have written it meanwhile.
        """
        undone = []
        for control, before in self._before.items():
            # A repository that has been removed is for `/undo` to bring back.
            if not (control.parent.is_dir() and _is_direct(control)):
                continue
            now = _files(control)
            if now == before or _gained_only_harmless_settings(control, before, now):
                continue
            if os.path.lexists(control):
                keep_in.mkdir(0o700, parents=True, exist_ok=True)
                shutil.move(control, keep_in / f"{time.time_ns()}-{control.name}")
            for path, file in before.items():
                path.parent.mkdir(parents=True, exist_ok=True)
                if stat.S_ISLNK(file.mode):
                    path.symlink_to(os.fsdecode(file.content))
                else:
                    path.write_bytes(file.content)
                    path.chmod(stat.S_IMODE(file.mode))
            undone.append(control)
        return undone


def _files(control: Path) -> dict[Path, _File]:
    is_folder = control.is_dir() and not control.is_symlink()
    files = {}
    for path in control.rglob("*") if is_folder else [control]:
        with suppress(OSError):
            mode = path.lstat().st_mode
            if stat.S_ISLNK(mode):
                files[path] = _File(os.fsencode(os.readlink(path)), mode)
            elif stat.S_ISREG(mode):
                files[path] = _File(path.read_bytes(), mode)
    return files


def _gained_only_harmless_settings(
    control: Path, before: dict[Path, _File], now: dict[Path, _File]
) -> bool:
    if not (control.name.startswith("config") and control in now) or control.is_symlink():
        return False
    old = _settings(before[control].content) if control in before else set()
    old_keys = {key for key, _ in old}
    new = _settings(now[control].content)
    # With none at all, it is empty or git can't read it.
    return bool(new or not old) and all(
        is_harmless_key(key) or (key not in old_keys and _is_address(key, value))
        for key, value in new - old
    )


def _is_direct(path: Path) -> bool:
    """Through a folder that has become a link, it would be another repository's."""
    return os.path.realpath(path.parent) == str(path.parent)


def remove_planted(absent: Iterable[Path]) -> list[Path]:
    """Take away those that have appeared. What doesn't exist can't be made read-only."""
    planted = [path for path in absent if _is_direct(path) and os.path.lexists(path)]
    for path in planted:
        _remove(path)
    return planted


def _is_address(key: str, value: str) -> bool:
    return bool(re.fullmatch(_ADDRESS_KEYS, key)) and "::" not in value


def _settings(config: bytes) -> set[tuple[str, str]]:
    words = ["git", "config", "--file", "-", "--list", "--null"]
    said = subprocess.run(words, input=config, capture_output=True, cwd="/").stdout
    entries = (entry.partition("\n") for entry in os.fsdecode(said).split("\0") if entry)
    return {(key, value) for key, _, value in entries}


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()
