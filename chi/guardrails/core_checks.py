"""Built-in checks of chi's own files, a delegate's boundary and the session's modes."""

from __future__ import annotations

import re
from collections.abc import Iterator

from chi.guardrails import matchers
from chi.guardrails.action import Action
from chi.guardrails.places import real
from chi.guardrails.plain import split_plain
from chi.guardrails.prefixes import prefixes, starts_with
from chi.guardrails.verdicts import ASK, DENY, Vote

READ_ONLY_RULE = "read-only"

_CHI_PLACES = {
    "chi-config": (ASK, "changes chi's own configuration"),
    "chi-hooks": (ASK, "changes a hook, which runs inside chi"),
    "chi-approvals": (DENY, "approvals are given by the user alone"),
    "chi-bundles": (DENY, "installed bundles are changed with `chi bundle`"),
    "chi-context": (DENY, "attached context is changed with `chi context`"),
}


_CHI_TRUST = r"""\bchi["']?\s+["']?trust\b"""
_CHI_MCP_CHANGE = r"""\bchi["']?\s+mcp\s+(add|remove)\b"""


def _vote(rule: str, verdict: str, reason: str, advice: str = "") -> Vote:
    return Vote(verdict, reason, advice, ("once", "session"), "core", rule)


def protect_chi(action: Action) -> Iterator[Vote]:
    for path in action.written_paths:
        if place := action.places.chi_place(path):
            yield _vote(place, *_CHI_PLACES[place])
    line = action.command or ""
    if re.search(_CHI_TRUST, line) and not action.is_reader and _runs_chi(action):
        yield _vote("chi-approvals", DENY, "a project is trusted by the user alone")
    if re.search(_CHI_MCP_CHANGE, line) and not action.is_reader and _runs_chi(action):
        yield _vote("chi-mcp-change", ASK, "changes the MCP servers, which run outside the sandbox")
    token, real_token = action.places.web_token
    is_spelled = f"{token.parent.name}/{token.name}" in (action.command or "")
    may_name = token.name in (action.command or "")
    named = [*action.paths, *map(real, action.mentioned_paths if may_name else ())]
    if is_spelled or real_token in named:
        yield _vote("chi-web-token", DENY, "the web token can approve calls, so it is the user's")


def _runs_chi(action: Action) -> bool:
    """False if the line only mentions chi, as a commit message may."""
    commands = split_plain(action.command or "")
    return not commands or any(each.words[:1] != ["git"] for each in commands)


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
    """Ask as the approval mode requires. A call with no file or command counts as a command."""
    if mode == "auto" or action.is_reader:
        return
    why = f"the approval mode is {mode}"
    if action.written_paths and action.command is None and not action.targets.acts_as:
        if mode == "ask":
            yield Vote(ASK, why, "", ("once", "edits"), "core", "approve-edits")
    elif not _is_approved(action):
        wider = "prefix" if prefixes(action.command or "") else "session"
        yield Vote(ASK, why, "", ("once", wider), "core", "approve-commands")


def _is_approved(action: Action) -> bool:
    listed = action.places.config.text("approved_commands").split("|")
    starts = [" ".join(each.split()) for each in listed if each.strip()]
    return bool(starts and action.command) and starts_with(action.command or "", starts)
