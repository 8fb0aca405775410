"""Recording a turn: opening it, closing it, and settling one left open by a crash."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from chi.core.errors import ChiError
from chi.core.files import to_json, write_atomic
from chi.core.messages import INTERRUPTED_RESULT, MODEL, SYSTEM, TOOL_RESPONSE, USER, Message
from chi.core.stamps import epoch, now, queue_stamp
from chi.core.tool_results import ResultFacts
from chi.sessions.inbox import KEYED
from chi.sessions.journal import RecordChange
from chi.sessions.notes import failure_note, trailing_turn_note, turn_note
from chi.sessions.owned import OwnedSession
from chi.sessions.record import OpenTurn, Record, preview
from chi.sessions.sidecar import Sidecar

# A receipt is a turn's stored outcome, for a client that asks later. The record keeps this many,
# and all those of messages sent with a key.
_RECENT_RECEIPTS = 32
# The `last_turn.outcome` for each status. Any other status is stored as "completed".
_OUTCOMES = {
    "failed": "failed",
    "worker_gone": "failed",
    "canceled": "canceled",
    "not_continued": "not_continued",
}


@dataclass(frozen=True)
class TurnResult:
    # answered, failed, canceled, no_answer, limit, not_continued or worker_gone
    status: str
    text: str = ""
    reason: str = ""
    error_kind: str | None = None
    retryable: bool | None = None
    overflow: bool = False
    cancel_reason: str | None = None
    stopped_by: str | None = None
    limit: int | None = None
    # True if the limit on reply tokens cut the answer short.
    truncated: bool = False
    # True if the answer is JSON that was checked against a schema.
    is_json: bool = False
    usage: Mapping[str, float] | None = None
    # The calls that were refused.
    denied: Sequence[Mapping[str, str]] = ()
    # The ids of background tasks that a cancel leaves running.
    tasks: Sequence[str] = ()
    # True if the worker died, and the next one found the answer in the journal.
    recovered: bool = False
    # The work record, as JSON. None if no worker saw the turn to its end.
    work: Mapping[str, Any] | None = None


def is_system_prompt(message: Message) -> bool:
    return message.role == SYSTEM and message.kind is None and not message.starts_turn


def open_turn(
    session: OwnedSession,
    turn_id: str,
    origin: str,
    prompt: Message | None,
    input_id: str | None,
    schema: Any = None,
) -> None:
    """Start a turn. One synced change adds the prompt and marks its input as taken."""
    record = session.record
    splice = None
    if not (record.messages and is_system_prompt(record.messages[0])):
        splice = 0, 0, [Message(SYSTEM)]
    update: dict[str, Any] = {"status": "running", "pending_question": None}
    if prompt and prompt.role == USER:
        if prompt.kind is None:  # A report that woke the session has a kind, and is no prompt.
            update["last_prompt"] = prompt.content
        only_noted = record.first_preview.startswith("note: ") and not record.last_prompt
        if not record.first_preview or only_noted:
            update["first_preview"] = preview(session.mask(prompt.content))
    turn = {
        "id": turn_id,
        "origin": origin,
        "started_at": now(),
        "start": len(record.messages) + (1 if splice else 0),
        "inputs": [input_id] if input_id else [],
        **_without_none(schema=schema),
    }
    session.change(RecordChange(splice, {}, [prompt] if prompt else [], update, {"turn": turn}))


def merge_input(session: OwnedSession, message: Message, input_id: str) -> None:
    turn = _open(session)
    taken = {**turn, "inputs": [*turn["inputs"], input_id]}
    session.change(RecordChange(append=[message], keep={"turn": taken}))


def running_inputs(record: Record) -> Sequence[str]:
    return record.open_turn["inputs"] if record.open_turn else ()


def finished_steps(record: Record) -> int:
    """Count the tool results that the open turn has added."""
    turn = record.open_turn
    added = record.messages[turn["start"] :] if turn else ()
    return sum(message.role == TOOL_RESPONSE for message in added)


def close_turn(session: OwnedSession, result: TurnResult, *, roll_back: bool) -> dict[str, Any]:
    """Record a turn's end, and return its receipt. The caller saves the session."""
    turn = _open(session)
    failed = _OUTCOMES.get(result.status) == "failed"
    kept_steps = 0 if roll_back else finished_steps(session.record)
    if roll_back:
        session.truncate(turn["start"])
    else:
        _answer_open_calls(session)
    if failed:
        if (stale := trailing_turn_note(session.messages)) is not None:
            session.change(RecordChange(splice=(stale, stale + 1, [])))
        session.append(failure_note(result.reason, kept_steps, returned=roll_back))
    elif result.status == "canceled" and not roll_back:
        note = "the previous turn was canceled; its finished steps stay."
        if result.tasks:
            note += f" Background tasks still running: {', '.join(result.tasks)}."
        session.append(turn_note(note))

    facts = _without_none(
        error_kind=result.error_kind,
        retryable=result.retryable,
        kept_steps=kept_steps if failed and kept_steps else None,
        cancel_reason=result.cancel_reason,
        stopped_by=result.stopped_by,
    )
    ended_at = now()
    last_turn = _without_none(
        outcome=_OUTCOMES.get(result.status, "completed"),
        ended_at=ended_at,
        seconds=round(max(0, epoch(ended_at) - epoch(turn["started_at"])), 1),
        origin=turn["origin"],
        exhausted=result.status == "limit" or None,
        limit=result.limit,
    )
    receipt = facts | _without_none(
        status=result.status,
        kept_steps=kept_steps if result.status == "worker_gone" else None,
        model=session.record.model_name,
        reason=session.mask(result.reason) or None,
        limit=result.limit,
        overflow=result.overflow or None,
        truncated=result.truncated or None,
        is_json=result.is_json or None,
        recovered=result.recovered or None,
        usage=result.usage or None,
        denied=result.denied or None,
        work=session.mask(result.work),
        output=_write_output(session, result.text, turn["inputs"]),
    )
    receipts = _recent_receipts(session) | dict.fromkeys(turn["inputs"], receipt)
    keep: dict[str, Any] = {"turn": None, "last_receipt": receipt, "receipts": receipts or None}
    # Note which turn `!rollback` may erase. A turn without inputs continues the previous one.
    if result.status == "answered":
        keep["unfinished"] = None
    elif turn["inputs"] and not roll_back:
        keep["unfinished"] = turn["id"]
    update = {"status": "idle", "pending_question": None, "last_turn": last_turn | facts}
    session.change(RecordChange(update=update, keep=keep))
    return receipt


def _recent_receipts(session: OwnedSession) -> dict[str, Any]:
    """Return the receipts to keep, moving older ones to the sidecar so the record stays small."""
    receipts = dict(session.record.receipts)
    if old := [one for one in receipts if not one.startswith(KEYED)][:-_RECENT_RECEIPTS]:
        lines = "".join(to_json({one: receipts.pop(one)}) + "\n" for one in old)
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
        with (
            suppress(OSError),  # Losing these is harmless, as their answers are in the history.
            open(os.open(session.sidecar.old_receipts, flags, 0o600), "wb") as file,
        ):
            file.write(lines.encode())
    return receipts


def old_receipt(sidecar: Sidecar, input_id: str) -> dict[str, Any] | None:
    """Find a receipt that has been moved from the record to the sidecar."""
    with suppress(OSError, ValueError, KeyError), sidecar.old_receipts.open("rb") as lines:
        for line in lines:
            if input_id.encode() in line:
                return dict(json.loads(line)[input_id])
    return None


def record_command(session: OwnedSession, input_id: str, status: str, text: str) -> None:
    """Store the receipt of a command sent with a key. `text` is its output or its error."""
    receipt = {"status": status, "reason": session.mask(text)}
    if status == "command":
        receipt = _without_none(status=status, output=_write_output(session, text, [input_id]))
    with session.saving():
        session.keep("receipts", session.record.receipts | {input_id: receipt})


def result_after_death(record: Record) -> TurnResult:
    """The result of a dead worker's turn, which is answered if the answer reached the disk."""
    turn, gone = record.open_turn, TurnResult("worker_gone", reason="the worker died")
    last = record.messages[-1] if turn and len(record.messages) > turn["start"] else None
    if not (turn and last and last.role == MODEL) or last.tool_calls or "interrupted" in last.extra:
        return gone
    text, schema = last.content.strip(), turn.get("schema")
    if schema is not None:
        from chi.core.json_schema import conforming

        try:
            text = conforming(text, schema)
        except (ValueError, ChiError):
            return gone
    is_cut = bool(last.chi.get("truncated"))
    return TurnResult(
        "answered", text, truncated=is_cut, is_json=schema is not None, recovered=True
    )


def receipt_after_death(record: Record) -> tuple[dict[str, Any], str]:
    """Predict the receipt and answer that the next owner will record for a dead worker's turn."""
    result = result_after_death(record)
    if result.status != "answered":
        return {"status": result.status, "kept_steps": finished_steps(record)}, ""
    facts = _without_none(truncated=result.truncated or None, is_json=result.is_json or None)
    receipt = {"status": result.status, "model": record.model_name, "recovered": True}
    return receipt | facts, result.text


def recover(session: OwnedSession) -> None:
    """Close whatever the last owner left open. Nothing is rolled back, and no call runs again."""
    record = session.record
    if record.open_turn:
        with session.saving():
            close_turn(session, result_after_death(record), roll_back=False)
    elif record.status != "idle" or record.pending_question:
        with session.saving():
            session.update(status="idle", pending_question=None)


def _answer_open_calls(session: OwnedSession) -> None:
    answered = set()
    for message in reversed(session.messages[_open(session)["start"] :]):
        if message.role == MODEL:
            for call in message.tool_calls:
                if call.id not in answered:
                    result = f"[{call.name}]\n{INTERRUPTED_RESULT}"
                    facts = ResultFacts("stopped").to_stored()
                    session.append(Message(TOOL_RESPONSE, result, tool_call_id=call.id, chi=facts))
            return
        answered.add(message.tool_call_id)


def _write_output(session: OwnedSession, text: str, inputs: Sequence[str]) -> str | None:
    if not text:
        return None
    name = f"{queue_stamp()}.txt"
    # The record has the text too, so sync this copy only for a keyed message, whose sender may ask
    # for it again after a power cut.
    keyed = any(one.startswith(KEYED) for one in inputs)
    write_atomic(session.sidecar.output / name, session.mask(text), sync=keyed)
    return name


def _open(session: OwnedSession) -> OpenTurn:
    assert session.record.open_turn
    return session.record.open_turn


def _without_none(**values: Any) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}
