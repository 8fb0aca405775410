"""What a call is about to touch, and a vote on whether it may."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

ASK = "ask"
DENY = "deny"
SCOPES = ("once", "session", "repo", "rule")

ALLOW_ONCE = "Allow once"
DENY_OPTION = "Deny"

# No program may allow these, whatever `guardrails.parent_approvals` says.
USER_ONLY_RULES = frozenset(
    {
        "chi-config",
        "chi-hooks",
        "chi-mcp-change",
        "project-trust",
        "sandbox-escape",
        "sandbox-files",
        "sandbox-host",
        "sandbox-signing",
        "outside-folders",
        "shell-touches-chi",
        "chi-context-cmd",
        "chi-broadcast",
        "chi-bundle-change",
        "chi-config-change",
        "prompt-memory-write",
        "model-overlay-write",
    }
)


class Targets(NamedTuple):
    """What a tool's call will touch. Paths may be relative, or start with `~`."""

    paths: Sequence[str] = ()
    command: str | None = None
    cwd: str | None = None
    # A second name that rules match the call by, such as `mcp_files_read`.
    acts_as: str | None = None
    # The arguments to show and to remember an approval by, if not the call's own.
    args: Mapping[str, Any] | None = None
    label: str | None = None


class Vote(NamedTuple):
    """An objection to a call. A call that nobody objects to runs."""

    # ask or deny
    verdict: str
    reason: str
    # What the model should do instead of a denied call.
    advice: str = ""
    scopes: Sequence[str] = SCOPES
    # `core`, `config`, `bundle NAME` or `hook NAME`
    source: str = "hook"
    rule: str | None = None

    @property
    def voter(self) -> str:
        """Who objected, such as `rule git-push, bundle guardrails`."""
        return f"rule {self.rule}, {self.source}" if self.rule else self.source

    @property
    def user_only(self) -> bool:
        return self.rule in USER_ONLY_RULES


class RuleFile(NamedTuple):
    """A bundle's rules."""

    bundle: str
    path: Path
    # Why the file can't be trusted, if it can't.
    broken: str = ""
    sha256: str = ""
