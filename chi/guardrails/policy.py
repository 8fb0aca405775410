"""Decides which checks and rules apply to a call, given the session's modes and sandbox."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from chi.guardrails import core_checks
from chi.guardrails.action import Action
from chi.guardrails.places import Places
from chi.guardrails.verdicts import DENY, Targets, Vote
from chi.secrets.home import home_version
from chi.workspace.sandbox.choice import is_contained, session_bounds

if TYPE_CHECKING:
    from chi.config.load import Config
    from chi.guardrails.rulebook import RuleBook
    from chi.sessions.sidecar import Sidecar
    from chi.workspace.sandbox.bounds import Bounds

_DEFAULT_RULES = "bundle guardrails"


class Policy:
    """The policy for one turn and config. A `book` of None means that the rules are off."""

    def __init__(self, config: Config, sidecar: Sidecar, cwd: Path, *, is_delegate: bool) -> None:
        self._config, self._sidecar, self._cwd = config, sidecar, cwd
        self._is_delegate = is_delegate
        self.places = Places(cwd, config)
        self._read_bounds: tuple[object, Bounds | None] | None = None

    def objections(
        self, action: Action, hook_votes: Sequence[Vote], book: RuleBook | None, *, harmless: bool
    ) -> list[Vote]:
        sidecar, bounds = self._sidecar, self._bounds_for(action)
        # With the rules off, a hook can only deny. chi's own features still ask.
        votes = [one for one in hook_votes if book or one.verdict == DENY or one.source == "core"]
        votes += core_checks.protect_chi(action)
        votes += self._folder_votes(action)
        votes += _sandbox_votes(action, bounds)
        # A command that the sandbox keeps read-only can't change the project, so it needs no check.
        is_held = False
        if bounds:
            from chi.guardrails.sandbox_checks import is_confined, keep_from_hidden

            if is_confined(action):
                if is_contained(self._config, sidecar, self._cwd):
                    is_held = sidecar.read_only
                else:
                    votes += keep_from_hidden(action, bounds)
        may_change = not (harmless or action.reads_only or is_held)
        if self._is_delegate and not is_held:
            votes += core_checks.keep_child_inside(action)
        if may_change and sidecar.read_only:
            votes += core_checks.keep_read_only(action)
        if book:
            rules = book.in_force
            if is_held and bounds and not bounds.network:
                rules = [rule for rule in rules if rule.vote.source != _DEFAULT_RULES]
            votes += [rule.vote for rule in rules if rule.matches(action)]
        if may_change:
            mode = sidecar.approval_mode or self._config.text("approve")
            votes += core_checks.ask_by_mode(action, mode)
        return votes

    def closed_within(
        self, tool: str, folder: str, files: Iterable[str], book: RuleBook | None
    ) -> set[str]:
        """Return those of `files` that must be hidden from a search allowed in `folder`."""

        def reading(path: str) -> Action:
            return Action(tool, {}, Targets(paths=[path]), self.places, reads_only=True)

        whole, bounds = reading(folder), self._bounds()
        # Checks that object to the folder itself are dropped, since the user has answered them.
        checks = [rule.matches for rule in (book.in_force if book else [])]
        if bounds:
            checks.append(lambda action: bool(_sandbox_votes(action, bounds)))
        if self._sidecar.folders is not None:
            checks.append(lambda action: bool(self._folder_votes(action)))
        checks = [objects for objects in checks if not objects(whole)]
        actions = {file: reading(file) for file in files}
        return {file for file in actions if any(objects(actions[file]) for objects in checks)}

    def _folder_votes(self, action: Action) -> list[Vote]:
        if (folders := self._sidecar.folders) is None:
            return []
        from chi.guardrails.folder_checks import keep_in_folders

        return list(keep_in_folders(action, folders, self._sidecar))

    def _bounds(self) -> Bounds | None:
        return session_bounds(self._config, self._sidecar, self._cwd)

    def _bounds_for(self, action: Action) -> Bounds | None:
        if action.command or action.written_paths:
            return self._bounds()
        if not action.paths:
            return None
        # Cache the bounds: they seldom change in a turn, and cost as much to find as a read does.
        moment = self._sidecar.sandbox_mode, home_version()
        if self._read_bounds is None or self._read_bounds[0] != moment:
            self._read_bounds = moment, self._bounds()
        return self._read_bounds[1]


def failing_closed(problem: str) -> Vote:
    advice = "No tool works until the user fixes this; tell them."
    return Vote(DENY, problem, advice, source="failing closed")


def guards_a_file(votes: Iterable[Vote]) -> bool:
    """Whether the call names a file that only the user can open to the model."""
    return any(vote.rule in ("outside-folders", "sandbox-files") for vote in votes)


def _sandbox_votes(action: Action, bounds: Bounds | None) -> list[Vote]:
    if not bounds:
        return []
    from chi.guardrails.sandbox_checks import keep_in_sandbox

    return list(keep_in_sandbox(action, bounds))
