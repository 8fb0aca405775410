"""What a program, as opposed to a person, may answer to an approval."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from chi.guardrails.verdicts import ALLOW_ONCE, DENY_OPTION, USER_ONLY_RULES

if TYPE_CHECKING:
    from chi.config.load import Config
    from chi.core.questions import Answer, Question

_AGENT_VARIABLES = (
    "CLAUDECODE",
    "AI_AGENT",
    "CODEX_THREAD_ID",
    "SAMAGOTCHI_PARENT_SESSION",
    "CHI_PARENT_SESSION",
)


def is_agent(environ: Mapping[str, str], stdin_is_tty: bool) -> bool:
    return not stdin_is_tty or any(environ.get(name, "").strip() for name in _AGENT_VARIABLES)


def refusal(question: Question, answer: Answer, config: Config) -> str | None:
    """Return why a program may not give this answer, or None if it may."""
    allows = [label for label in answer.selected if label != DENY_OPTION]
    if question.kind != "approval" or not answer.by_agent or not allows:
        return None
    instead = "deny it, or have the user answer in a terminal (chi --attach ID)"
    rule = question.extra.get("approval", {}).get("rule")
    if rule in USER_ONLY_RULES:
        return f"only the user can allow what the rule {rule} asks about; {instead}"
    if config.text("guardrails.parent_approvals") != "once":
        return (
            f"a program may only deny an approval; {instead}. "
            f'With guardrails.parent_approvals: once in config.yml it may answer "{ALLOW_ONCE}"'
        )
    if allows != [ALLOW_ONCE]:
        return f'a program may answer "{ALLOW_ONCE}", but only the user can allow more than that'
    return None
