"""Keeping git's config and hooks from becoming a way to run code outside the sandbox."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from chi.workspace.git_output import git_output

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


class OpenedConfigs:
    """Config files that one git command may write. Make it before that command starts."""

    def __init__(self, files: Iterable[Path]) -> None:
        self._before = {file: (_content(file), _settings(file)) for file in files}

    def undo_harm(self) -> list[str]:
        """Put back each file that has gained anything else; the keys that it had gained."""
        undone = []
        for file, (content, settings) in self._before.items():
            if _content(file) == content and not file.is_symlink():
                continue
            old_keys = {key for key, _ in settings}
            harmful = [
                key
                for key, value in _settings(file) - settings
                if not is_harmless_key(key)
                and not (key not in old_keys and _is_address(key, value))
            ]
            if harmful or file.is_symlink():
                _remove(file)
                if content is not None:
                    file.write_bytes(content)
                undone += harmful or [file.name]
        return undone


def remove_planted(absent: Iterable[Path]) -> list[Path]:
    """Take away those that have appeared. What doesn't exist can't be made read-only."""
    # Through a folder that has become a link, they would be another repository's.
    direct = (path for path in absent if os.path.realpath(path.parent) == str(path.parent))
    planted = list(filter(os.path.lexists, direct))
    for path in planted:
        _remove(path)
    return planted


def _is_address(key: str, value: str) -> bool:
    return bool(re.fullmatch(_ADDRESS_KEYS, key)) and "::" not in value


def _settings(file: Path) -> set[tuple[str, str]]:
    if not file.is_file():
        return set()
    entries = git_output(Path("/"), "config", "--file", str(file), "--list", "--null").split("\0")
    return {(key, value) for key, _, value in (at.partition("\n") for at in entries if at)}


def _content(file: Path) -> bytes | None:
    return file.read_bytes() if file.is_file() else None


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()
