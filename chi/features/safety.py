"""/guardrails, /approve and /read-only."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from chi.config.match import why_small
from chi.core.approval_mode import APPROVAL_MODES, checked_mode, is_looser, next_mode
from chi.core.errors import SessionError, UsageError
from chi.core.paths import abbreviate
from chi.core.text import one_line
from chi.core.threads import in_thread
from chi.engine.agent import Agent
from chi.engine.commands import SENT_BY_AGENT, command
from chi.engine.guard import Guard, approval_mode
from chi.features.delegates.family import delegates_of

if TYPE_CHECKING:
    from chi.guardrails.approvals import Approval
    from chi.runtime import Runtime


class Safety:
    def __init__(self, agent: Agent) -> None:
        self._runtime, self._guard = agent.runtime, agent.guard

    @command("/guardrails [revoke N]", "show rules and stored approvals")
    async def guardrails(self, arguments: str) -> str:
        guard = self._guard
        approvals = guard.approvals.current()
        match arguments.split():
            case []:
                return "\n".join([*_rules(self._runtime, guard), *_approvals(approvals)])
            case ["revoke", number] if number in map(str, range(1, len(approvals) + 1)):
                guard.approvals.revoke(approval := approvals[int(number) - 1])
                return f"revoked: {_approval(approval)}"
            case ["revoke", number]:
                raise UsageError(f"no approval {number}; /guardrails lists them by number")
        raise UsageError("usage: /guardrails [revoke N]")

    @command("/approve [ask|edits|auto|next]", "show or set what needs approval", anytime=True)
    async def approve(self, arguments: str) -> str:
        sidecar, mode = self._runtime.session.sidecar, approval_mode(self._runtime)
        if arguments:
            before, mode = mode, next_mode(mode) if arguments == "next" else checked_mode(arguments)
            if is_looser(mode, before) and SENT_BY_AGENT.get():
                raise SessionError(
                    "a program may only make the approval mode stricter; the user can change it "
                    f"in a terminal (chi --attach {sidecar.short_id})"
                )
            sidecar.set_approval_mode(mode)
            for child in await in_thread(lambda: delegates_of(sidecar.id)):
                child.set_approval_mode(sidecar.approval_mode)
        return f"approve {mode}: chi {APPROVAL_MODES[mode]}"

    @command("/read-only [on|off]", "forbid or allow changes to files")
    async def read_only(self, arguments: str) -> str:
        sidecar = self._runtime.session.sidecar
        if arguments.lower() not in ("", "on", "off"):
            raise UsageError("usage: /read-only [on|off]")
        if arguments:
            for each in (sidecar, *await in_thread(lambda: delegates_of(sidecar.id))):
                each.set_read_only(arguments.lower() == "on")
        if sidecar.read_only:
            return (
                "read-only is on: file tools can't write, and a command is confined or asks first"
            )
        return "read-only is off" + ("" if arguments else "; /read-only on forbids changes")


def _rules(runtime: Runtime, guard: Guard) -> Iterator[str]:
    model, book = runtime.models.ref.id, guard.rules
    small = why_small(model, runtime.config.text("guardrails.small_models"))
    mode = f"mode {runtime.config.text('guardrails.mode')}"
    yield f"guardrails: {mode if guard.enabled else 'rules are off (guardrails.enabled: false)'}"
    yield f"model: {model} — {f'small ({small})' if small else 'not small'}"
    yield from (f"every call is denied: {problem}" for problem in guard.problems)
    yield "rules:" if book.rules else "rules: none"
    width = max((len(rule.vote.rule or "") for rule in book.rules), default=0)
    source = None
    for rule in book.rules:
        vote = rule.vote
        if source != vote.source:
            source = vote.source
            yield f"  {source}"
        note = ""
        if book.disabled(rule):
            note = " [disabled]"
        elif rule not in book.in_force:
            only = f"models: {rule.models}" if rule.models else f"mode {rule.modes[0]}"
            note = f" [off: only for {only}]"
        yield f"    {vote.rule:{width}}  {vote.verdict:4}  {vote.reason}{note}"


def _approvals(approvals: Sequence[Approval]) -> Iterator[str]:
    yield "approvals (/guardrails revoke N removes one):" if approvals else "approvals: none"
    yield from (f"  {number}. {_approval(each)}" for number, each in enumerate(approvals, 1))


def _approval(approval: Approval) -> str:
    from chi.guardrails.approvals import repository_of

    rule = f"rule {approval.get('rule') or approval.get('source')}"
    repository = repository_of(approval)
    where = f"in {abbreviate(str(repository))}" if repository else "for this session"
    call = approval.get("call") or str(approval.get("key") or "").partition(":")[2]
    if "grant" in approval:
        return f"{approval['grant']} {where}"
    if "prefix" in approval:
        return f"commands that start with `{approval['prefix']}` {where}"
    if not call:
        return f"{rule} {where}"
    return f"{approval.get('tool')}: {one_line(str(call), 100)} ({rule}) {where}"
