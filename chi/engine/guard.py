"""Checks each tool call against `guardrails/policy.py`, and asks the user if needed."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from chi.core.errors import StorageError, ToolError
from chi.core.events import Notice
from chi.engine.tool import Tool, ToolResult
from chi.guardrails.verdicts import DENY, RuleFile, Vote

if TYPE_CHECKING:
    from chi.core.messages import ToolCall
    from chi.guardrails.action import Action
    from chi.guardrails.approvals import Approvals
    from chi.guardrails.policy import Policy
    from chi.guardrails.rulebook import RuleBook
    from chi.runtime import Runtime


def approval_mode(runtime: Runtime) -> str:
    return runtime.session.sidecar.approval_mode or runtime.config.text("approve")


class Guard:
    """Checks tool calls. Rules are loaded only at the first call, to keep start-up fast."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._files: list[RuleFile] = []
        self._failures: list[str] = []
        self._reported_problem: str | None = None
        self._book: RuleBook | None = None
        self._policy: tuple[object, Policy] | None = None
        # The id of the last approved call, and the preview that its question showed.
        self._approved: tuple[str, str] | None = None

    def add_rule_file(
        self, bundle: str, path: Path, broken: str | None = None, sha256: str | None = None
    ) -> None:
        self._files.append(RuleFile(bundle, path, broken or "", sha256 or ""))

    def fail_closed(self, reason: str) -> None:
        """Deny every call from now on."""
        self._failures.append(reason)

    @property
    def enabled(self) -> bool:
        from chi.guardrails.rulebook import rules_enabled

        return rules_enabled(self._runtime.config)

    @property
    def rules(self) -> RuleBook:
        basis = self._runtime.config, self._files, self._runtime.models.ref.id
        if self._book is None or not self._book.is_current(*basis):
            from chi.guardrails.rulebook import RuleBook

            self._book = RuleBook(*basis)
        return self._book

    @property
    def problems(self) -> list[str]:
        """The problems that cause every call to be denied. This is normally empty."""
        return self._problems_with(self.rules if self.enabled else None)

    def _problems_with(self, book: RuleBook | None) -> list[str]:
        return [*self._failures, *(book.problems if book else ())]

    @property
    def approvals(self) -> Approvals:
        from chi.guardrails.approvals import Approvals

        return Approvals(self._runtime.session.id, self._runtime.bus.warn)

    async def check(self, tool: Tool, call: ToolCall, votes: Sequence[Vote]) -> ToolResult | None:
        """Return None if the call may run, or else its refusal. `votes` come from hooks."""
        self._approved = None
        try:
            action = self._action(tool, call)
            objections = list(dict.fromkeys(map(_hashable, self._poll(tool, action, votes))))
            refusal = await self._decide(tool, call, action, objections) if objections else None
        except ToolError as error:
            return ToolResult.failure(error)
        except StorageError as error:
            refusal = f"the guardrails could not check this call: {error}"
        return ToolResult.failure(refusal, "blocked") if refusal else None

    async def confirm(self, tool: Tool, call: ToolCall, vote: Vote) -> ToolResult | None:
        """Like `check`, for a further objection to a call that has already passed."""
        try:
            refusal = await self._decide(tool, call, self._action(tool, call), [vote])
        except (ToolError, StorageError) as error:
            return ToolResult.failure(error)
        return ToolResult.failure(refusal, "blocked") if refusal else None

    def allows_unasked(self, tool: Tool, call: ToolCall) -> bool:
        action = self._action(tool, call)
        return not self._poll(tool, action, ())

    def approved_preview(self, call_id: str) -> str | None:
        """Return the preview that the user approved for this call, or None if nobody was asked."""
        return self._approved[1] if self._approved and self._approved[0] == call_id else None

    def closed_within(self, tool: str, folder: str, files: Iterable[str]) -> set[str]:
        """Return those of `files` that a rule hides from a search allowed in `folder`."""
        book = self.rules if self.enabled else None
        return self._current_policy().closed_within(tool, folder, files, book)

    def _action(self, tool: Tool, call: ToolCall) -> Action:
        from chi.guardrails.action import Action

        if isinstance(call.arguments, str):
            raise ToolError("the arguments are not a JSON object")
        arguments, cwd = tool.check(call.arguments), self._runtime.cwd
        targets = tool.targets(arguments, cwd)
        if any("\0" in text for text in (*targets.paths, targets.command or "", targets.cwd or "")):
            raise ToolError("a path or a command can't hold a NUL character")
        places = self._current_policy().places
        return Action(tool.name, arguments, targets, places, tool.reads_only(arguments))

    def _current_policy(self) -> Policy:
        runtime = self._runtime
        moment = runtime.turns.id, runtime.config
        if self._policy is None or self._policy[0] != moment:
            from chi.guardrails.policy import Policy

            sidecar, is_delegate = runtime.session.sidecar, runtime.session.record.is_delegate
            policy = Policy(runtime.config, sidecar, runtime.cwd, is_delegate=is_delegate)
            self._policy = moment, policy
        return self._policy[1]

    def _poll(self, tool: Tool, action: Action, hook_votes: Sequence[Vote]) -> list[Vote]:
        book = self.rules if self.enabled else None
        if problems := self._problems_with(book):
            from chi.guardrails.policy import failing_closed

            self._report(problems[0])
            return [failing_closed(problems[0])]
        return self._current_policy().objections(action, hook_votes, book, harmless=tool.harmless)

    def _report(self, problem: str) -> None:
        if problem != self._reported_problem:
            self._reported_problem = problem
            text = f"every tool call is denied until this is fixed: {problem}"
            self._runtime.bus.log("warn", text)
            self._runtime.bus.emit(Notice(text, "warning", kind="guardrails_broken"))

    async def _decide(
        self, tool: Tool, call: ToolCall, action: Action, votes: list[Vote]
    ) -> str | None:
        """Return why the call may not run, or None if it may."""
        from chi.guardrails import asking, policy

        if denied := next((vote for vote in votes if vote.verdict == DENY), None):
            return asking.denial(denied)
        votes = self.approvals.unanswered(action, votes)
        if not votes:
            return None
        leader, choices = asking.leading(votes), asking.choices(action, votes)
        try:
            preview = await tool.preview(action.arguments, self._runtime.cwd)
        except ToolError:
            if not policy.guards_a_file(votes):
                raise
            preview = ""  # The error is hidden because it may quote the protected file.
        record = self._runtime.session.record
        parent_id = record.parent_id if record.is_delegate else None
        answer = await self._runtime.bus.ask(
            asking.approval_question(action, votes, preview, parent_id)
        )
        if answer is None:
            self._runtime.bus.warn(
                f"denied {action.name}: {leader.reason}, and nobody is here to ask"
            )
            return asking.denial(leader, "It needs approval, and nobody is there to give it.")
        scope = choices.get(answer.selected[0]) if answer.selected else None
        if scope is None:
            return asking.declined(leader, answer.text)
        self._approved = (call.id, preview) if preview else None
        if scope != "once":
            self._remember(action, [leader] if scope == "rule" else votes, scope)
        if answer.text:
            self._runtime.turns.steer(answer.text, "approval")
        return None

    def _remember(self, action: Action, votes: Sequence[Vote], scope: str) -> None:
        try:
            if scope == "edits":
                self._runtime.session.sidecar.set_approval_mode("edits")
                self._runtime.bus.set_status(approve="edits")
            else:
                self.approvals.grant(action, votes, scope)
        except StorageError as error:
            self._runtime.bus.warn(f"allowed once only: {error}")


def _hashable(vote: Vote) -> Vote:
    return vote._replace(scopes=tuple(vote.scopes))
