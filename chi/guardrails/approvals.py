"""Stores the approvals that last longer than one call."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from chi.core.files import decode_text, locked, make_dir, storing, write_json
from chi.core.stamps import now_utc
from chi.guardrails.action import Action
from chi.guardrails.places import approvals_dir, real
from chi.guardrails.prefixes import prefixes, starts_with
from chi.guardrails.verdicts import Vote

Approval = Mapping[str, Any]


class Approvals:
    """approvals.json, which all sessions share. It is read afresh each time that it is needed."""

    def __init__(self, session_id: str, warn: Callable[[str], None]) -> None:
        self._session_id = session_id
        self._warn = warn

    @property
    def _path(self) -> Path:
        return approvals_dir() / "approvals.json"

    def current(self) -> list[Approval]:
        """Return the stored approvals, except those that were given for other sessions."""
        if not self._path.exists():
            return []
        with locked(self._path.parent):
            ours = (None, self._session_id)
            return [entry for entry in self._load() if entry.get("session_id") in ours]

    def unanswered(self, action: Action, votes: Sequence[Vote]) -> list[Vote]:
        """Return the votes that no approval covers. An approval covers only its own rule."""
        stored = self.current()

        def approved(vote: Vote) -> bool:
            if "prefix" in vote.scopes:
                allowed = [str(given["prefix"]) for given in stored if "prefix" in given]
                return starts_with(action.command or "", allowed)
            wanted = [self._entry(action, vote, scope) for scope in vote.scopes if scope != "once"]
            return any(_covers(given, entry, action) for entry in wanted for given in stored)

        return [vote for vote in votes if not approved(vote)]

    def grant(self, action: Action, votes: Sequence[Vote], scope: str) -> None:
        entries = [self._entry(action, vote, scope) for vote in votes]
        if scope == "prefix":
            entries = [entries[0] | {"prefix": start} for start in prefixes(action.command or "")]
        with self._editing() as stored:
            stored += [entry | {"created_at": now_utc()} for entry in entries]

    def grants(self, rule: str, repository: Path) -> list[str]:
        """Return the things, such as hosts, that the user has allowed for any call under a rule."""
        here = (None, str(repository))
        given = (each for each in self.current() if each.get("repo") in here)
        return [
            str(each["grant"]) for each in given if "grant" in each and each.get("rule") == rule
        ]

    def add_grant(self, rule: str, wanted: str, scope: str, repository: Path) -> None:
        entry = {"scope": scope, "rule": rule, "source": "core", "grant": wanted}
        entry |= (
            {"session_id": self._session_id} if scope == "session" else {"repo": str(repository)}
        )
        with self._editing() as stored:
            stored.append(entry | {"created_at": now_utc()})

    def revoke(self, approval: Approval) -> None:
        with self._editing() as stored:
            stored[:] = [other for other in stored if other != approval]

    def _entry(self, action: Action, vote: Vote, scope: str) -> dict[str, Any]:
        entry: dict[str, Any] = {"scope": scope, "rule": vote.rule, "source": vote.source}
        if scope in ("session", "prefix"):
            entry["session_id"] = self._session_id
        else:
            entry["repo"] = str(action.places.repository)
        if scope in ("rule", "prefix"):
            return entry
        return entry | {"tool": action.name, "call": _call_key(action)}

    @contextmanager
    def _editing(self) -> Iterator[list[Approval]]:
        # The second lock is the one that samagotchi takes.
        with locked(make_dir(self._path.parent)), locked(self._path.with_suffix(".lock")):
            stored = self._load()
            yield stored
            write_json(self._path, stored)

    def _load(self) -> list[Approval]:
        with storing(self._path, "read"):
            try:
                stored = json.loads(decode_text(self._path.read_bytes()))
            except FileNotFoundError:
                return []
            except (ValueError, RecursionError):
                stored = None
            if isinstance(stored, list) and all(isinstance(entry, dict) for entry in stored):
                return stored
            aside = f"{self._path}.corrupt-{time.strftime('%Y%m%d%H%M%S')}"
            self._path.rename(aside)
        self._warn(f"the stored approvals could not be read, and were moved to {aside}")
        return []


def _covers(given: Approval, wanted: Approval, action: Action) -> bool:
    known = {**given, "repo": repository_of(given)}
    if given.get("key") == f"{action.name}:{_samagotchi_key(action)}":
        known["call"] = wanted.get("call")
    return wanted.items() <= known.items()


def repository_of(approval: Approval) -> str | None:
    """Return an approval's repository. samagotchi's entries name its git folder instead."""
    if "repo_root" not in approval:
        return approval.get("repo")
    return str(approval.get("repo") or approval["repo_root"]).removesuffix("/.git")


def _samagotchi_key(action: Action) -> str:
    if action.command is not None:
        return _normalised(action.command)
    if action.paths:
        return "\n".join(sorted(map(str, action.paths)))
    arguments = action.targets.args or action.arguments
    return json.dumps(arguments, sort_keys=True, ensure_ascii=False, separators=(",", ":"))


def _call_key(action: Action) -> str:
    """Return a key that is equal for the same call in any worktree of the repository."""

    def portable(path: Path) -> str:
        top = action.places.work_tree
        return str(path.relative_to(top) if path.is_relative_to(top) else path)

    if action.command is not None:
        folder = portable(real(action.cwd))
        return _normalised(action.command) + ("" if folder == "." else f"\n(in {folder})")
    if action.paths:
        return "\n".join(sorted(map(portable, action.paths)))
    return json.dumps(action.targets.args or action.arguments, sort_keys=True, ensure_ascii=False)


def _normalised(command: str) -> str:
    """Collapse runs of blanks. Newlines and quoted blanks are kept, since they have meaning."""
    return re.sub(
        r"""(?s)('[^']*'|"(?:[^"\\]|\\.)*"|\\.|<<.*)|[ \t]+""",
        lambda found: found[1] or " ",
        command.strip(),
    )
