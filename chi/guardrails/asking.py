"""The question that a guardrail puts to the user, and what the model is told of a refusal."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from chi.core.files import to_json
from chi.core.ids import new_id
from chi.core.paths import abbreviate
from chi.core.questions import Question
from chi.guardrails.action import Action
from chi.guardrails.prefixes import prefixes
from chi.guardrails.verdicts import ALLOW_ONCE, DENY_OPTION, Vote

_ADVICE = "Do not try to get the same effect another way. Go on without it, or tell the user."
TRUST_OPTION = "Trust"
GRANT_OPTIONS = {
    ALLOW_ONCE: "once",
    "Allow for this session": "session",
    "Allow for this project": "repo",
}


def leading(votes: Sequence[Vote]) -> Vote:
    """Return the vote that the question is named for: a user-only one, or else the first."""
    return next((vote for vote in votes if vote.user_only), votes[0])


def choices(action: Action, votes: Sequence[Vote]) -> dict[str, str]:
    """Map each option that allows the call to its scope. Every vote must permit that scope."""
    rule = leading(votes).rule
    starts = visible(" or ".join(f"`{prefix}`" for prefix in prefixes(action.command or "")))
    labels = {
        "once": ALLOW_ONCE,
        "edits": "Allow all edits this session",
        "prefix": f"Allow commands that start with {starts} this session",
        "session": "Allow this call for the session",
        "repo": "Allow this call in this repo",
    } | ({"rule": f"Allow rule {rule} in this repo"} if rule else {})
    shared = [scope for scope in labels if all(scope in vote.scopes for vote in votes)]
    return {labels[scope]: scope for scope in shared or ["once"]}


def approval_question(
    action: Action, votes: Sequence[Vote], preview: str, parent_id: str | None
) -> Question:
    """Build an approval question. A delegate's names its parent, whose user is asked."""
    vote, options = leading(votes), choices(action, votes)
    arguments = action.targets.args or action.arguments
    call = action.command or ", ".join(map(abbreviate, action.paths)) or to_json(arguments)
    place, whys = f"in {abbreviate(action.cwd)}", [f"{one.reason} ({one.voter})" for one in votes]
    lines = [f"{action.name}: {visible(call)}", place, *(f"why: {why}" for why in whys)]
    preview = visible(preview.rstrip("\n").replace("\r\n", "\n"))
    facts = {
        "tool": action.name,
        "label": action.targets.label,
        "command": action.command,
        "paths": list(map(str, action.paths)),
        "args": None if action.command or action.paths else dict(arguments),
        "cwd": str(action.cwd),
        "rule": vote.rule,
        "source": vote.source,
        "reason": vote.reason,
        "scopes": list(options.values()),
        "preview": preview,
        # The question's text in parts, for a front end that lays them out.
        "parts": {"subject": visible(call), "below": " · ".join([place, *whys])},
    }
    text = "\n".join([*lines, "", preview] if preview else lines)
    return _question(f"Allow {action.name}?", text, options, facts, parent_id)


def grant_question(
    rule: str, wanted: str, wish: str, tool: str, call: str, parent_id: str | None
) -> Question:
    """Ask for something that a running call wants. `wish` reads like "pip wants example.com"."""
    facts = {"tool": tool, "args": {"wants": wanted}, "rule": rule, "source": "core"}
    known = {**facts, "reason": visible(wish), "scopes": list(GRANT_OPTIONS.values())}
    known["parts"] = parts = {"above": visible(wish), "subject": visible(f"{tool}: {call}")}
    text = "\n".join(parts.values())
    return _question(f"Allow {wanted}?", text, GRANT_OPTIONS, known, parent_id)


def trust_question(names: Sequence[str], review: str) -> Question:
    """Ask to trust the project's files in `names`. `review` is the text that shows them."""
    facts = {"tool": "trust", "args": {"files": list(names)}, "rule": "project-trust"}
    reason = "this project has settings of its own, which can run commands"
    known = {**facts, "source": "core", "reason": reason, "scopes": ["repo"]}
    known["parts"] = parts = {"above": f"{reason.capitalize()}.", "subject": visible(review)}
    text = "\n\n".join(parts.values())
    return _question(f"Trust {' and '.join(names)}?", text, [TRUST_OPTION], known, None)


def _question(
    header: str,
    text: str,
    options: Iterable[str],
    facts: Mapping[str, object],
    parent_id: str | None,
) -> Question:
    question_id = new_id()
    extra: dict[str, object] = {"approval": {key: value for key, value in facts.items() if value}}
    if parent_id:
        relay = {"parent_id": parent_id, "parent_short": parent_id[:8], "relay_id": question_id}
        extra["relayed_to"] = relay
    return Question(
        text,
        (*options, DENY_OPTION),
        kind="approval",
        header=header,
        allow_freeform=True,
        extra=extra,
        id=question_id,
    )


def visible(text: str) -> str:
    """Escape control characters, because the user must see all of what they allow."""
    return "".join(
        char if char.isprintable() or char in "\n\t" else ascii(char)[1:-1] for char in text
    )


def denial(vote: Vote, how: str = "The user was not asked.") -> str:
    reason = vote.reason.rstrip(".")
    return f"denied by guardrail ({vote.voter}): {reason}. {how} {vote.advice or _ADVICE}"


def declined(vote: Vote, said: str) -> str:
    because = f" They said: {said}\n" if said else " "
    return f"The user declined this call ({vote.voter}).{because}{_ADVICE}"
