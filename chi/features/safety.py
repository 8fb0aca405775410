"""/guardrails, /read-only and /children."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from chi.config.match import why_small
from chi.core.errors import ChiError, UsageError
from chi.core.paths import abbreviate
from chi.core.text import one_line, plural
from chi.engine.guard import Guard
from chi.engine.tool import in_thread
from chi.sessions import store
from chi.sessions.sidecar import Sidecar

if TYPE_CHECKING:
    from chi.engine.agent import Host
    from chi.guardrails.approvals import Approval


async def guardrails(host: Host, arguments: str) -> str:
    guard = host.part(Guard)
    approvals = guard.approvals.current()
    match arguments.split():
        case []:
            return "\n".join([*_rules(host, guard), *_approvals(approvals)])
        case ["revoke", number] if number in map(str, range(1, len(approvals) + 1)):
            guard.approvals.revoke(approval := approvals[int(number) - 1])
            return f"revoked: {_approval(approval)}"
        case ["revoke", number]:
            raise UsageError(f"no approval {number}; /guardrails lists them by number")
    raise UsageError("usage: /guardrails [revoke N]")


def _rules(host: Host, guard: Guard) -> Iterator[str]:
    model, book = host.model_ref.id, guard.rules
    small = why_small(model, host.config.text("guardrails.small_models"))
    mode = f"mode {host.config.text('guardrails.mode')}"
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
    rule = f"rule {approval.get('rule') or approval.get('source')}"
    where = f"in {abbreviate(str(approval['repo']))}" if "repo" in approval else "for this session"
    if "call" not in approval:
        return f"{rule} {where}"
    return f"{approval.get('tool')}: {one_line(str(approval['call']), 100)} ({rule}) {where}"


async def read_only(host: Host, arguments: str) -> str:
    sidecar = host.session.sidecar
    if arguments.lower() not in ("", "on", "off"):
        raise UsageError("usage: /read-only [on|off]")
    if arguments:
        for each in (sidecar, *await _delegates(host)):
            each.set_read_only(arguments.lower() == "on")
    if sidecar.read_only:
        return "read-only is on: file tools can't write, and a command that may write asks first"
    return "read-only is off" + ("" if arguments else "; /read-only on forbids changes")


async def children(host: Host, arguments: str) -> str:
    if arguments:
        raise UsageError("usage: /children")
    delegates = await _delegates(host)
    if not delegates:
        return "no delegates"
    rows = await in_thread(lambda: [_row(child) for child in delegates])
    hint = "chi --attach ID opens one, chi sessions stop ID stops it"
    return "\n".join([*rows, f"{plural(len(rows), 'delegate')}; {hint}"])


async def _delegates(host: Host) -> list[Sidecar]:
    """Oldest first."""
    from chi.sessions.listing import scan

    summaries = sorted((await in_thread(scan)).summaries, key=lambda summary: summary.created)
    return [Sidecar(s.id) for s in summaries if s.delegate and s.parent_id == host.session.id]


def _row(child: Sidecar) -> str:
    from chi.features.delegates.reports import latest_report

    try:
        record = store.load(child)
    except ChiError as error:
        return f"{child.short_id}  {error}"
    alive = child.owner() is not None
    report = latest_report(child, record, alive=alive)
    status = "waiting" if alive and record.pending_question else report and report.status
    task = one_line(record.first_preview, 60)
    return f"{child.short_id}  {status or 'running':11}  {record.model_name}  {task}"
