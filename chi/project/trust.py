"""Records which versions of a project's files the user has trusted.

The store is beside the approvals, which no tool may write and no confined command can see.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from chi.core import paths
from chi.core.files import locked, make_dir, read_json_object, write_json
from chi.guardrails.places import approvals_dir

# Several versions stay trusted, so that switching between branches doesn't ask again.
_KEPT_DIGESTS = 40


def _store() -> Path:
    return approvals_dir() / "trusted.json"


def _key(cwd: Path) -> str:
    """Return a key that is the same for all worktrees of a repository."""
    return str(paths.project_root(cwd) or os.path.realpath(cwd))


def trusted_digests(cwd: Path) -> list[str]:
    digests = read_json_object(_store()).get(_key(cwd))
    return digests if isinstance(digests, list) else []


def grant(cwd: Path, digests: Iterable[str]) -> None:
    with locked(make_dir(approvals_dir())):
        newest_first = dict.fromkeys([*digests, *map(str, trusted_digests(cwd))])
        _save(cwd, list(newest_first)[:_KEPT_DIGESTS])


def revoke(cwd: Path) -> None:
    with locked(make_dir(approvals_dir())):
        _save(cwd, [])


def _save(cwd: Path, digests: list[str]) -> None:
    projects = read_json_object(_store()) | {_key(cwd): digests}
    write_json(_store(), {key: value for key, value in projects.items() if value})
