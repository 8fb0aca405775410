"""A turn's outcome: what a waiting client is told, and what `--format json` prints."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from chi.core.files import storing
from chi.core.text import plural
from chi.sessions.sidecar import Sidecar

if TYPE_CHECKING:
    from chi.core.questions import Question

_FACTS = ("error_kind", "retryable", "kept_steps", "cancel_reason", "stopped_by")
_ADDED_FACTS = ("overflow", "truncated", "model", "usage")
_SUMMED = (
    *("prompt_tokens", "completion_tokens", "cached_tokens"),
    *("cache_write_tokens", "reasoning_tokens", "cost"),
)
_APPROVAL_KEYS = (
    *("tool", "label", "command", "paths", "args"),
    *("cwd", "rule", "source", "reason", "scopes"),
)


def plain(session_id: str | None, status: str, detail: str) -> dict[str, Any]:
    return {"status": status, "session_id": session_id, "detail": detail}


def stopped(session_id: str) -> dict[str, Any]:
    return plain(session_id, "stopped", "the session was stopped (chi sessions stop)")


def worker_failed(session_id: str, why: str) -> dict[str, Any]:
    detail = f"the worker failed: {why}; the next message starts a new one"
    return plain(session_id, "error", detail)


def of_receipt(
    sidecar: Sidecar, receipt: Mapping[str, Any], text: str | None = None
) -> dict[str, Any]:
    """Build a finished turn's outcome. Without `text`, the answer is read from `output/`."""
    outcome: dict[str, Any] = {"status": receipt["status"], "session_id": sidecar.id}
    if receipt["status"] not in ("answered", "command"):
        outcome["detail"] = _detail(sidecar.id, receipt)
    elif text is not None or "output" not in receipt:
        outcome["text"] = text or ""
    else:
        path = sidecar.output / str(receipt["output"]).rpartition("/")[2]
        with storing(path, "read"):
            outcome["text"] = path.read_bytes().decode(errors="replace")
    if receipt.get("is_json"):
        with suppress(ValueError):  # Masking a secret may have broken the JSON.
            outcome["data"] = json.loads(outcome["text"])
    outcome |= {key: receipt[key] for key in (*_FACTS, *_ADDED_FACTS) if key in receipt}
    if "usage" in receipt:
        outcome["denied"] = receipt.get("denied", [])
    if "work" in receipt:
        outcome |= _of_work(receipt["work"])
    return outcome


def _of_work(stored: Mapping[str, Any]) -> dict[str, Any]:
    from chi.core.work import Work  # `chi send` loads this module, and seldom needs this.

    work = Work.from_json(stored)
    facts = {"changed": list(work.changed), "check": work.check, "work": work.line() or None}
    return {key: value for key, value in facts.items() if value is not None}


def add_usage(total: dict[str, float], reported: Mapping[str, Any]) -> None:
    """Count one more model call in an outcome's `usage`."""
    total["requests"] = total.get("requests", 0) + 1
    total.update({key: total.get(key, 0) + reported[key] for key in _SUMMED if key in reported})


def unsaved(outcome: dict[str, Any]) -> dict[str, Any]:
    """Remove the advice to open the session from an outcome, for a session that is not kept."""
    advice = f"; chi --attach {outcome['session_id']} shows it"
    return outcome | {key: outcome[key].removesuffix(advice) for key in outcome.keys() & {"detail"}}


def _detail(session_id: str, receipt: Mapping[str, Any]) -> str:
    steps = plural(receipt.get("kept_steps", 0), "tool step")
    why = str(receipt.get("reason", "no reason was recorded")).rstrip(".")
    match receipt["status"]:
        case "error":
            return why
        case "worker_gone":
            kept = f" after {steps}" if receipt.get("kept_steps") else ""
            queued = "a new one has taken what was queued, so don't send that again"
            next_step = queued if receipt.get("goes_on") else "send again to go on"
            return f"the worker is gone; it died{kept}, its work so far stays: {next_step}"
        case "failed" if receipt.get("kept_steps"):
            what = f"the turn failed after {steps}: {why}; its work so far stays"
        case "failed":
            what = f"the turn failed: {why}"
        case "canceled":
            what = "the turn was canceled"
        case "limit":
            what = f"the turn ran out of iterations ({plural(receipt['limit'], 'step')})"
        case "not_continued":
            what = "the turn was not continued (Stop); its work so far stays"
        case _:
            what = "the turn ended with no visible answer"
            what += f": {why}" if "reason" in receipt else ""
    return f"{what}; chi --attach {session_id} shows it"


def of_question(session_id: str, question: Question) -> dict[str, Any]:
    shown: dict[str, Any] = {"id": question.id, "kind": question.kind}
    if question.header:
        shown["header"] = question.header
    shown |= {
        "text": question.text,
        "options": list(question.options),
        "multi_select": question.multi_select,
        "allow_freeform": question.allow_freeform,
    }
    if "limit" in question.extra:
        shown["limit"] = question.extra["limit"]
    if approval := question.extra.get("approval"):
        shown["approval"] = {key: approval[key] for key in _APPROVAL_KEYS if key in approval}
    return {
        "status": "question",
        "session_id": session_id,
        "question": shown,
        "answer_with": question.answer_command(session_id),
    }
