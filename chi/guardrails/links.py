"""Checks a project's symlinks, whose targets the project's author chose."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from chi.core import paths


def private_link(
    path: str | Path, cwd: str | Path, folders: Sequence[str] | None = None
) -> str | None:
    """Return why chi must not load this project file unasked, or None if it may.

    It must not if a link leads to a secret file, or to where `read` would ask or be denied.
    `folders` are those that the session is confined to, if any.
    """
    top = paths.work_tree(cwd) or Path(cwd)
    named = Path(os.path.abspath(Path(cwd, path)))
    if not named.is_relative_to(top):
        return None
    target = Path(os.path.realpath(named))
    if target == Path(os.path.realpath(top), named.relative_to(top)):
        return None
    if is_private(target, Path(cwd), folders):
        return f"it is a link to {paths.abbreviate(target)}, which is private"
    return None


def is_private(target: Path, cwd: Path, folders: Sequence[str] | None = None) -> bool:
    """Whether the real path `target` is a secret file, or where `read` would ask or be denied."""
    from chi.config.load import load_config
    from chi.guardrails.action import Action
    from chi.guardrails.places import Places
    from chi.guardrails.rulebook import RuleBook, rules_enabled
    from chi.guardrails.verdicts import Targets
    from chi.secrets.names import is_secret_file
    from chi.sessions.sidecar import Sidecar
    from chi.workspace.sandbox.bounds import HIDE
    from chi.workspace.sandbox.session_bounds import bounds_of

    if is_secret_file(target) or target.is_relative_to("/proc"):
        return True
    if folders is not None and not any(map(target.is_relative_to, folders)):
        return True
    config = load_config()
    if bounds_of(config, Sidecar("none"), cwd).access(target) == HIDE:
        return True
    reading = Action("read", {}, Targets(paths=[str(target)]), Places(cwd, config), reads_only=True)
    rules = RuleBook(config, (), "").in_force if rules_enabled(config) else []
    return any(rule.matches(reading) for rule in rules)
