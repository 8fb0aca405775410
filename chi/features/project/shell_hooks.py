"""Shell hooks: when in a turn each event fires, and what the hooks' answers do."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from chi.core.errors import ChiError
from chi.core.events import Event, Notice, QuestionAsked
from chi.core.messages import ToolCall
from chi.engine.agent import Agent
from chi.engine.hooks import (
    AskAgain,
    BeforeResult,
    BeforeToolCall,
    BeforeTurn,
    ReviewReply,
    Verdict,
    WorkerLeaving,
    on,
)
from chi.guardrails.verdicts import ASK, DENY, Vote
from chi.sessions.notes import turn_note

if TYPE_CHECKING:
    from chi.features.project.hook_runs import HookAnswers

# A Stop hook that is never satisfied must not use up the turn's steps.
_MAX_STOP_VETOES = 8


class ShellHooks:
    """Runs shell hooks. A session with none loads nothing beyond this module."""

    def __init__(self, agent: Agent) -> None:
        self._runtime, self._tools = agent.runtime, agent.tools
        # The `source` to pass to SessionStart, or "" once that event has run.
        self._start = "resume" if agent.runtime.session.record.has_had_turn else "startup"
        self._stop_vetoes = 0
        # What PreToolUse hooks said for the model, by call id.
        self._context: dict[str, list[str]] = {}
        agent.runtime.bus.subscribe(self._hear)

    @property
    def _any(self) -> bool:
        config = self._runtime.config
        return bool(config.raw("hooks") or config.project.get("hooks"))

    async def _run(self, event: str, *names: str, **fields: Any) -> HookAnswers:
        """Run an event's hooks whose matcher fits one of `names`, or all if none is given."""
        from chi.config.shell_hooks import shell_hooks
        from chi.features.project.hook_runs import run_hooks

        runtime, config = self._runtime, self._runtime.config
        hooks = [
            (hook, from_project)
            for from_project, section in ((False, config.data), (True, config.project))
            for hook in shell_hooks(section.get("hooks"))[0]
            if hook.event == event and (not names or hook.matches(*names))
        ]
        answers = await run_hooks(runtime, hooks, fields)
        if answers.stop_reason and runtime.turns.id:
            runtime.bus.emit(Notice(answers.stop_reason, "warning"))
            runtime.turns.cancel("hook", f"{event} hook")
        return answers

    async def _run_for_call(self, event: str, call: ToolCall, **fields: Any) -> HookAnswers:
        from chi.features.project.claude_calls import tool_input, tool_name

        name, given = tool_name(call), tool_input(call, self._runtime.cwd)
        fields |= {"tool_name": name, "tool_input": given, "tool_use_id": call.id}
        return await self._run(event, name, call.name, **fields)

    @on(BeforeTurn, priority=-500)
    async def before_turn(self, point: BeforeTurn) -> None:
        self._stop_vetoes, self._context = 0, {}
        if not self._any:
            return
        context = []
        if source := self._start:
            self._start = ""
            context += (await self._run("SessionStart", source, source=source)).context
        if point.prompt and point.origin == "client":
            answers = await self._run("UserPromptSubmit", prompt=point.prompt)
            if answers.vetoes:
                raise ChiError(f"a hook refused the message: {' '.join(answers.vetoes)}")
            context += answers.context
        if context:
            self._runtime.session.append(turn_note("\n".join(["a hook says:", *context])))

    # This runs after the plugins, so that it judges the call that will really run.
    @on(BeforeToolCall, priority=500)
    async def before_call(self, point: BeforeToolCall) -> None:
        if not self._any:
            return
        from chi.features.project.claude_calls import updated_arguments

        call = self._tools.resolve(point.call)[1]
        answers = await self._run_for_call("PreToolUse", call)
        point.votes += [Vote(DENY, reason) for reason in answers.vetoes]
        point.votes += [Vote(ASK, reason, scopes=("once",)) for reason in answers.questions]
        self._context[call.id] = answers.context
        if answers.updated_input:
            point.call = replace(call, arguments=updated_arguments(call, answers.updated_input))

    @on(BeforeResult)
    async def after_call(self, point: BeforeResult) -> None:
        if not self._any:
            return
        from chi.features.project.claude_calls import tool_response

        result = replace(point.result, text=self._runtime.session.mask(point.result.text))
        fields: dict[str, Any] = {"tool_response": tool_response(result)}
        if result.status == "ok":
            answers = await self._run_for_call("PostToolUse", point.call, **fields)
        else:
            fields["error"] = result.text
            answers = await self._run_for_call("PostToolUseFailure", point.call, **fields)
        said = [*self._context.pop(point.call.id, ()), *answers.vetoes, *answers.context]
        point.notes += [f"[A hook says]\n{text}" for text in said]

    @on(ReviewReply, priority=250)  # This runs once the check has passed.
    async def before_answer(self, point: ReviewReply) -> Verdict | None:
        if not self._any:
            return None
        answers = await self._run(
            "SubagentStop" if self._runtime.session.record.is_delegate else "Stop",
            stop_hook_active=self._stop_vetoes > 0,
            last_assistant_message=self._runtime.session.mask(point.text),
        )
        if not answers.vetoes:
            return None
        self._stop_vetoes += 1
        why = "\n".join(answers.vetoes)
        if self._stop_vetoes > _MAX_STOP_VETOES:
            raise ChiError(f"a Stop hook refused {self._stop_vetoes} answers in a row: {why}")
        self._runtime.bus.emit(Notice(f"↻ a Stop hook sent the model back to work: {why}"))
        return AskAgain.saying(f"a hook says that you are not done: {why}")

    @on(WorkerLeaving, priority=0)  # This runs first, while the sandbox is still there.
    async def leaving(self, point: WorkerLeaving) -> None:
        if self._any and not self._start:
            await self._run("SessionEnd", reason=point.reason)

    def _hear(self, event: Event) -> None:
        if isinstance(event, QuestionAsked) and self._any:
            self._runtime.jobs.background(self._notify(event))

    async def _notify(self, event: QuestionAsked) -> None:
        is_approval = event.question.get("kind") == "approval"
        kind = "permission_prompt" if is_approval else "elicitation_dialog"
        message = self._runtime.session.mask(event.question.get("header") or "chi has a question")
        await self._run("Notification", kind, notification_type=kind, message=message)
