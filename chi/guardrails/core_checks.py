"""The votes that need no rule: chi's own files, a delegate's boundary and the session's modes."""

from __future__ import annotations

from collections.abc import Iterator

from chi.guardrails import matchers
from chi.guardrails.action import Action
from chi.guardrails.places import real
from chi.guardrails.prefixes import prefixes
from chi.guardrails.verdicts import ASK, DENY, Vote

READ_ONLY_RULE = "read-only"

_CHI_PLACES = {
    "chi-config": (ASK, "changes chi's own configuration"),
    "chi-hooks": (ASK, "changes a hook, which runs inside chi"),
    "chi-approvals": (DENY, "approvals are given by the user alone"),
    "chi-bundles": (DENY, "installed bundles are changed with `chi bundle`"),
    "chi-context": (DENY, "attached context is changed with `chi context`"),
}


def _vote(rule: str, verdict: str, reason: str, advice: str = "") -> Vote:
    return Vote(verdict, reason, advice, ("once", "session"), "core", rule)


def protect_chi(action: Action) -> Iterator[Vote]:
    for path in action.written_paths:
        if place := action.places.chi_place(path):
            yield _vote(place, *_CHI_PLACES[place])
    token, real_token = action.places.web_token
    is_spelled = f"{token.parent.name}/{token.name}" in (action.command or "")
    may_name = token.name in (action.command or "")
    named = [*action.paths, *map(real, action.mentioned_paths if may_name else ())]
    if is_spelled or real_token in named:
        yield _vote("chi-web-token", DENY, "the web token can approve calls, so it is the user's")


def keep_child_inside(action: Action) -> Iterator[Vote]:
    if matchers.changes_files_outside_repo(action) or matchers.git_outside_repo(action):
        yield _vote("child-boundary", ASK, "a delegate changes something outside its worktree")


def keep_read_only(action: Action) -> Iterator[Vote]:
    if action.is_reader:
        return
    if action.written_paths and action.command is None:
        advice = "Describe the change instead; the user can allow changes with /read-only off."
        yield _vote(READ_ONLY_RULE, DENY, "this session is read-only", advice)
    else:
        yield _vote(READ_ONLY_RULE, ASK, "this session is read-only, and this may change something")


def ask_by_mode(action: Action, mode: str) -> Iterator[Vote]:
    """A call that names neither a file nor a command may do anything, as a command may."""
    if mode == "auto" or action.is_reader:
        return
    why = f"the approval mode is {mode}"
    if action.written_paths and action.command is None and not action.targets.acts_as:
        if mode == "ask":
            yield Vote(ASK, why, "", ("once", "edits"), "core", "approve-edits")
    else:
        wider = "prefix" if prefixes(action.command or "") else "session"
        yield Vote(ASK, why, "", ("once", wider), "core", "approve-commands")
