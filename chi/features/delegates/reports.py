"""What a delegate tells its parent, and the files in `children/` that carry it there."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from chi.core.errors import ChiError
from chi.core.files import read_json_object, to_json, write_json
from chi.core.messages import MODEL, TOOL_RESPONSE, Message
from chi.core.questions import Question
from chi.core.stamps import now, queue_stamp
from chi.core.text import one_line, plural
from chi.core.tool_results import split_result
from chi.features.project.parallel import worktree_of
from chi.sessions import outcomes, store
from chi.sessions.record import Receipt, Record
from chi.sessions.sidecar import Sidecar, names_in
from chi.sessions.turns import receipt_after_death
from chi.workspace.changes import last_turn_key, last_turn_start

# The kinds of question that the parent's model answers. All others go to the parent's user.
PARENTS_QUESTIONS = ("question", "continue")
_STEPS_CHARS = 6000
_LISTED_STEPS = 40
_GO_ON = "To go on from there, call delegate with this session; don't redo its steps."


class Report(NamedTuple):
    child_id: str
    # Identifies the event that is reported, so that it is read once whoever posts it.
    key: str
    status: str
    body: str

    def text(self, room: int) -> str:
        text = f"session: {self.child_id}\nstatus: {self.status}\n---\n{self.body}"
        if len(text) <= room:
            return text
        rest = f"\n[cut: {len(text)} chars in all; the rest is in {Sidecar(self.child_id).output}]"
        return text[: max(room - len(rest), 100)] + rest


def latest_report(sidecar: Sidecar, record: Record, *, alive: bool) -> Report | None:
    """Report a delegate's question for its parent, or else how its last turn ended."""
    if alive and record.pending_question:
        question = Question.from_json(record.pending_question)
        if question.kind in PARENTS_QUESTIONS:
            return Report(sidecar.id, question.id, "question", _asking(sidecar, record, question))
    if record.open_turn:
        if alive:
            return None
        receipt: Receipt = receipt_after_death(record)[0]
    elif not record.has_had_turn:
        return None
    else:
        receipt = record.last_receipt or {"status": "answered"}
    answers = (each.content.strip() for each in reversed(record.messages) if each.role == MODEL)
    outcome = outcomes.of_receipt(sidecar, receipt, next(answers, ""))
    status = "stopped" if sidecar.stopped and outcome["status"] == "canceled" else outcome["status"]
    # A dead worker's turn gets its end time only when the next worker starts.
    died = status == "worker_gone" or receipt.get("recovered")
    when = last_turn_key(record.messages) if died else record.ended.ended_at
    key = f"{sidecar.id} {when}"
    if status == "answered":
        lines = [outcome["text"]]
    else:
        steps = _kept_steps(record.messages)
        lines = [outcome["detail"], *steps, _GO_ON] if steps else [outcome["detail"]]
    return Report(sidecar.id, key, status, "\n".join([*_merge_advice(record), *lines]))


def _merge_advice(record: Record) -> list[str]:
    """Say how to merge a child's work, if it has a worktree of its own."""
    worktree = worktree_of(Path(record.working_directory))
    with suppress(ChiError):  # The worktree is gone if it held no changes.
        if worktree and worktree.name == record.id[:8] and (advice := worktree.merge_advice()):
            return [f"[{advice}]"]
    return []


def _asking(sidecar: Sidecar, record: Record, question: Question) -> str:
    options = [f"  {number}. {label}" for number, label in enumerate(question.options, 1)]
    steps = _kept_steps(record.messages) if question.kind == "continue" else []
    command = outcomes.of_question(sidecar.id, question)["answer_with"]
    how = f"Answer by calling delegate with this session and an option as the task (or: {command})"
    return "\n".join([question.text, *options, *steps, how])


def _kept_steps(messages: Sequence[Message]) -> list[str]:
    """List the last turn's calls with their results, each cut to its share of the room."""
    turn = messages[last_turn_start(messages) or 0 :]
    calls = {call.id: call for message in turn for call in message.tool_calls}
    results = [each for each in turn if each.role == TOOL_RESPONSE and each.tool_call_id in calls]
    if not results:
        return []
    skipped = max(len(results) - _LISTED_STEPS, 0)
    share = _STEPS_CHARS // (len(results) - skipped)
    lines = ["Steps kept" + (f" (after {plural(skipped, 'earlier one')}):" if skipped else ":")]
    for number, result in enumerate(results[skipped:], skipped + 1):
        call = calls[result.tool_call_id or ""]
        arguments = one_line(to_json(call.arguments), min(share // 2, 200))
        output = one_line(split_result(result.content)[1], share - len(arguments))
        lines.append(f"{number}. {call.name} {arguments} -> {output}")
    return lines


def post_report(parent: Sidecar, report: Report) -> None:
    why = {"question": "question", "worker_gone": "crash", "error": "crash"}
    facts = report._asdict() | {"why": why.get(report.status, "turn_end"), "at": now()}
    write_json(parent.children / f"{queue_stamp()}-{report.child_id[:8]}.json", facts)


def posted_reports(parent: Sidecar) -> Iterator[tuple[Path, Report]]:
    """Yield the posted reports, oldest first."""
    for name in names_in(parent.children):
        facts = read_json_object(parent.children / name)
        values = [facts.get(field) for field in Report._fields]
        if all(isinstance(value, str) for value in values):
            yield parent.children / name, Report._make(values)
        elif report := _report_from_disk(str(facts.get("child_id", ""))):
            yield parent.children / name, report


def _report_from_disk(child_id: str) -> Report | None:
    """Build a report from the child's record, since samagotchi's report files only name it."""
    try:
        child = Sidecar(child_id)
        return latest_report(child, store.load(child), alive=child.owner() is not None)
    except ChiError:
        return None
