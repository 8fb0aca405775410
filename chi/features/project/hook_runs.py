"""Running the shell hooks of one event, and reading their answers as Claude Code does."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from chi.config.shell_hooks import ShellHook
from chi.core.events import Notice
from chi.core.files import to_json
from chi.core.preview import capped
from chi.core.text import one_line
from chi.features.project.running import Finished, run_configured
from chi.project.files import file_digest, shell_words
from chi.project.places import project_top
from chi.runtime import Runtime

_VETO_CODE = 2
_TEXT_CHARS = 10_000
# At these events, what a hook prints on success is given to the model.
_TELLING_EVENTS = ("UserPromptSubmit", "SessionStart", "PostToolUse", "PostToolUseFailure")


@dataclass
class HookAnswers:
    vetoes: list[str] = field(default_factory=list)
    # Reasons to ask the user about a call.
    questions: list[str] = field(default_factory=list)
    # Texts to give to the model.
    context: list[str] = field(default_factory=list)
    updated_input: dict[str, Any] | None = None
    # Why the turn must end now, if it must.
    stop_reason: str = ""


async def run_hooks(
    runtime: Runtime, hooks: list[tuple[ShellHook, bool]], fields: Mapping[str, Any]
) -> HookAnswers:
    """Run hooks in order. Each comes with a flag that says whether it is the project's."""
    answers, sidecar = HookAnswers(), runtime.session.sidecar
    for hook, from_project in hooks:
        name = f"the {hook.event} hook `{one_line(hook.command, 80)}`"
        if from_project and (script := _changed_script(runtime, hook.command)):
            problem = f"{name} did not run: {script} has changed since you trusted it"
            runtime.bus.warn(problem)
            answers.questions.append(problem)
            continue
        event = {
            "hook_event_name": hook.event,
            "session_id": sidecar.id,
            "transcript_path": str(sidecar.record_path),
            "cwd": str(runtime.cwd),
            **fields,
        }
        if answers.updated_input:
            event["tool_input"] = answers.updated_input
        done = await run_configured(
            runtime,
            hook.command,
            from_project=from_project,
            seconds=hook.seconds,
            stdin=to_json(event) + "\n",
        )
        _read(runtime, hook.event, name, done, answers)
    return answers


def _changed_script(runtime: Runtime, command: str) -> str | None:
    top, words = project_top(runtime.cwd), " ".join(shell_words(command))
    trusted: Mapping[str, str] = runtime.config.project.get("scripts", {})
    changed = (at for at in trusted if at in words and file_digest(top / at) != trusted[at])
    return next(changed, None)


def _read(runtime: Runtime, event: str, name: str, done: Finished, answers: HookAnswers) -> None:
    def text(value: object) -> str:
        return capped(runtime.session.mask(str(value)), _TEXT_CHARS)

    if done.code == _VETO_CODE:
        answers.vetoes.append(text(done.stderr or done.stdout or f"{name} objected"))
    elif done.code != 0:
        why = one_line(text(done.stderr or f"exit {done.code}"), 300)
        runtime.bus.emit(Notice(f"{name} failed: {why}", "warning"))
        if done.code is None:
            answers.questions.append(f"{name} gave no answer: {why}")
    elif (reply := _json_object(done.stdout)) is None:
        if done.stdout and event in _TELLING_EVENTS:
            answers.context.append(text(done.stdout))
    else:
        specific = reply.get("hookSpecificOutput")
        reply |= specific if isinstance(specific, dict) else {}
        decision = reply.get("permissionDecision") or reply.get("decision")
        reason = reply.get("permissionDecisionReason") or reply.get("reason") or f"{name} objected"
        if decision in ("deny", "block"):
            answers.vetoes.append(text(reason))
        elif decision == "ask":
            answers.questions.append(text(reason))
        if reply.get("additionalContext"):
            answers.context.append(text(reply["additionalContext"]))
        if isinstance(reply.get("updatedInput"), dict):
            answers.updated_input = reply["updatedInput"]
        if reply.get("systemMessage"):
            runtime.bus.emit(Notice(text(reply["systemMessage"]), "warning"))
        if reply.get("continue") is False:
            answers.stop_reason = text(reply.get("stopReason") or f"{name} stopped the turn")


def _json_object(text: str) -> dict[str, Any] | None:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
