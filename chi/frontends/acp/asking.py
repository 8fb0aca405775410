"""Turns a session's question into a request to the editor, and the reply into an answer."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from chi.client.view.items import Call
from chi.core.questions import Answer, Question
from chi.frontends.acp.calls import describe_call, diffs, verbatim
from chi.frontends.jsonrpc import Json

# The scopes of a lasting approval, widest first.
_SCOPES = ("rule", "edits", "prefix", "repo", "session")
# These rules ask about the project or a running call, not about the next call.
_RULES_WITHOUT_A_CALL = ("project-trust", "sandbox-host", "sandbox-signing")


class _Option(NamedTuple):
    id: str
    # The label is empty for the option that dismisses the question.
    label: str
    kind: str


class QuestionRequest(NamedTuple):
    method: str
    params: Json
    # This parses the editor's reply. It returns None if the user is canceling the turn.
    read: Callable[[Json], Answer | None]


def asking(
    question: Question, next_call_id: str, cwd: Path, *, forms: bool
) -> QuestionRequest | None:
    """Build the request, or return None if the answer must be typed as the next prompt.

    `forms` says whether the editor can show forms.
    """
    if question.kind == "approval":
        return _approval(question, next_call_id, cwd)
    if forms:
        return _form(question)
    if not question.options or question.multi_select:
        return None
    options = [_Option(label, label, "allow_once") for label in question.options]
    return _permission(_as_call(question), [*options, _Option("", "", "reject_once")])


def _as_call(question: Question) -> Json:
    """Present a question as a tool call, because ACP only asks permission for tool calls."""
    title = question.header or question.text.partition("\n")[0]
    return {"toolCallId": question.id, "title": title, "content": verbatim(question.text)}


def in_words(question: Question) -> str:
    options = [f"{number}. {label}" for number, label in enumerate(question.options, 1)]
    hint = ["", "Answer with numbers, such as `1,2`."] if options else []
    return "\n".join([question.text, "", *options, *hint]).strip()


def _approval(question: Question, call_id: str, cwd: Path) -> QuestionRequest:
    facts = question.extra.get("approval", {})
    options = _approval_options(question.options, facts.get("scopes", ()))
    if facts.get("rule") in _RULES_WITHOUT_A_CALL:
        return _permission(_as_call(question), options)
    given = {"command": facts.get("command"), "path": next(iter(facts.get("paths", ())), None)}
    arguments = facts.get("args") or {key: value for key, value in given.items() if value}
    # A delegate's call never starts in this session.
    call_id = question.id if "relay" in question.extra else call_id
    call = Call.begun(call_id, 0, facts.get("tool", "call"), arguments, facts.get("label"))
    preview = str(facts.get("preview", ""))
    changes = diffs(call, preview + "\n", cwd)
    text = question.text.removesuffix(preview).strip() if changes else question.text
    shown = describe_call(call, cwd) | {"content": verbatim(text) + changes}
    return _permission(shown, options)


def _approval_options(labels: Sequence[str], scopes: Sequence[str]) -> list[_Option]:
    """Order the options so that the narrowest grant is last and has its kind as its id.

    avante.nvim picks the last option of a kind, and accepts it only if the id equals the kind.
    """
    *allowing, denying = labels
    by_scope = dict(zip(scopes or ["once"], allowing, strict=False))
    once = [_Option("allow_once", by_scope["once"], "allow_once")] if "once" in by_scope else []
    always = [_Option(at, by_scope[at], "allow_always") for at in _SCOPES if at in by_scope]
    if always:
        always[-1] = always[-1]._replace(id="allow_always")
    return [*once, *always, _Option("reject_once", denying, "reject_once")]


def _permission(shown: Json, offered: Sequence[_Option]) -> QuestionRequest:
    labels = {one.id: one.label for one in offered}
    options = [
        {"optionId": id, "name": label or "Dismiss", "kind": kind} for id, label, kind in offered
    ]

    def read(result: Json) -> Answer | None:
        match result:
            case {"outcome": {"outcome": "cancelled"}}:
                return None
            case {"outcome": {"optionId": str(chosen)}} if labels.get(chosen):
                return Answer((labels[chosen],))
        return Answer()

    params = {"toolCall": shown | {"status": "pending"}, "options": options}
    return QuestionRequest("session/request_permission", params, read)


def _form(question: Question) -> QuestionRequest:
    fields: Json = {}
    if question.options:
        one = {"type": "string", "enum": list(question.options)}
        choice = {"type": "array", "items": one} if question.multi_select else one
        fields["choice"] = {"title": question.header or "Choose", **choice}
    if question.allow_freeform or not question.options:
        fields["text"] = {"type": "string", "title": "In your own words"}
    required = list(fields) if len(fields) == 1 else []
    schema = {"type": "object", "properties": fields, "required": required}

    def read(result: Json) -> Answer:
        match result:
            case {"action": "accept", "content": dict(content)}:
                chosen = content.get("choice")
                labels = chosen if isinstance(chosen, list) else [chosen]
                selected = tuple(label for label in question.options if label in labels)
                return Answer(selected, str(content.get("text") or ""))
        return Answer()

    params = {"mode": "form", "message": question.text, "requestedSchema": schema}
    return QuestionRequest("elicitation/create", params, read)
