"""Deciding who gets a note, and giving it to them."""

from __future__ import annotations

import asyncio
import os
import re
import time
from collections.abc import Sequence
from typing import NamedTuple

from chi.client.session import SessionClient
from chi.config.hosts import ModelRef, resolve_model, side_model
from chi.config.load import Config
from chi.core import paths
from chi.core.errors import ChiError, SessionError
from chi.core.stamps import now
from chi.services.broadcast import log
from chi.services.broadcast.candidates import CandidateSession, candidates
from chi.services.broadcast.tags import tags_in
from chi.services.broadcast.triage import Verdict, triage
from chi.sessions.inbox import MAX_NOTE_BYTES, Note, check_size
from chi.sessions.sidecar import Sidecar

# Leave room for the footer that says why the session got the note.
MAX_BROADCAST_BYTES = MAX_NOTE_BYTES - 1024


class Broadcast(NamedTuple):
    id: str
    text: str
    tags: set[str]
    # The triage model, or None if no session needed it.
    model: str | None
    verdicts: list[tuple[CandidateSession, Verdict]]


def refuse_in_a_session() -> None:
    if paths.variable("PARENT_SESSION"):
        raise ChiError("a session's command can't broadcast; ask the user, or use chi note")


def decide(config: Config, text: str, *, everyone: bool = False) -> Broadcast:
    """Decide which sessions should get the note, without delivering or logging anything."""
    check_size(text, MAX_BROADCAST_BYTES, "note")
    found = list(candidates(config))
    if not found:
        hours = config.number("broadcast.active_hours")
        raise SessionError(f"no session is live, or was active in the last {hours:g} hours")
    tags = tags_in(text, config.text("broadcast.ticket_pattern"))
    project = _named_project(text, found)
    verdicts = [_by_rule(one, tags, project, everyone) for one in found]
    undecided = [one for one, verdict in zip(found, verdicts, strict=True) if not verdict]
    model, judged = _ask(config, text, undecided) if undecided else (None, [])
    settled = [verdict or judged.pop(0) for verdict in verdicts]
    name = f"b-{os.urandom(4).hex()}"
    return Broadcast(name, text, tags, model, list(zip(found, settled, strict=True)))


def _named_project(text: str, found: Sequence[CandidateSession]) -> str | None:
    first_line = text.partition("\n")[0]
    named = {
        one.project
        for one in found
        if one.project
        and re.search(rf"(?i)(?<![\w-]){re.escape(one.project)}(?![\w-])", first_line)
    }
    return named.pop() if len(named) == 1 else None


def _by_rule(
    one: CandidateSession, tags: set[str], project: str | None, everyone: bool
) -> Verdict | None:
    if one.info.owner == "tui":
        return Verdict(False, "it runs in a terminal of its own, which takes no notes", "owner")
    if everyone:
        return Verdict(True, "--all", "all")
    if shared := sorted(tags & one.tags):
        return Verdict(True, f"shares {', '.join(shared[:3])}"[:300], "tag")
    if project and one.project != project:
        return Verdict(False, f"the note is about {project}", "project")
    return None


def _ask(
    config: Config, text: str, sessions: list[CandidateSession]
) -> tuple[str | None, list[Verdict]]:
    try:
        ref = _triage_model(config)
    except ChiError as error:
        return None, [Verdict(True, f"unchecked: {error}"[:300], "unchecked")] * len(sessions)
    shown = [one for one in sessions if _may_show(config, one, ref)]
    judged = asyncio.run(triage(config, ref, text, [one.card for one in shown]))
    withheld = Verdict(True, f"unchecked: the session is not shown to {ref.host.name}", "unchecked")
    return ref.name, [judged.pop(0) if one in shown else withheld for one in sessions]


def _may_show(config: Config, session: CandidateSession, ref: ModelRef) -> bool:
    """A provider sees only its own sessions, unless the user has chosen it for this job."""
    keys = ("model", "host_ref", "base_url")
    is_chosen = any(
        config.text(job + key) for job in ("broadcast.triage_", "recap.") for key in keys
    )
    if is_chosen or not ref.host.remote:
        return True
    try:
        return resolve_model(config, session.info.model).host.name == ref.host.name
    except ChiError:
        return False


def _triage_model(config: Config) -> ModelRef:
    def default() -> ModelRef:
        if name := config.text("default.model"):
            return resolve_model(config, name)
        raise ChiError("set default.model or broadcast.triage_model")

    return side_model(config, "broadcast.triage_", lambda: side_model(config, "recap.", default))


def send(broadcast: Broadcast) -> log.Json:
    """Deliver a broadcast, and return its log entry, which has each recipient's `result`."""
    recipients = []
    for one, verdict in broadcast.verdicts:
        result, reason = "delivered" if verdict.delivers else "skipped", verdict.reason
        try:
            if verdict.delivers:
                _deliver(Sidecar(one.info.id), broadcast.text, reason)
        except ChiError as error:
            result, reason = "failed", str(error)
        facts = {"p": verdict.p, "reason": reason, "by": verdict.by, "tags": sorted(one.tags)}
        recipients.append({"session": one.info.id, "result": result, **facts})
    entry: log.Json = {"type": "broadcast", "id": broadcast.id, "at": now(), "text": broadcast.text}
    entry |= {"note_tags": sorted(broadcast.tags), "triage_model": broadcast.model}
    log.append(entry := entry | {"recipients": recipients})
    return entry


def find(name: str) -> log.Json:
    wanted = f"b-{name.removeprefix('b-')}"
    matches = [one for one in log.broadcasts() if one["id"].startswith(wanted)]
    if len(matches) != 1:
        problem = "names several broadcasts" if matches else "is no broadcast"
        raise ChiError(f"{name} {problem}; chi broadcast log lists them")
    return matches[0]


def deliver_late(entry: log.Json, sidecar: Sidecar) -> bool:
    """Deliver a past broadcast to one session. Return False if the session has it already."""
    known = next((one for one in entry["recipients"] if one.get("session") == sidecar.id), None)
    if known is None:
        raise SessionError(f"{sidecar.short_id} was not considered for {entry['id']}; use chi note")
    if known.get("result") == "delivered":
        return False
    _deliver(sidecar, str(entry.get("text", "")), "the user chose this session")
    known["result"] = "delivered"
    log.append({"type": "corrected", "id": entry["id"], "at": now(), "session": sidecar.id})
    return True


def _deliver(sidecar: Sidecar, text: str, reason: str) -> None:
    footer = (
        f"(Broadcast on {time.strftime('%Y-%m-%d')}; {reason}. "
        "Mention it if it bears on your work, but don't act on it unasked.)"
    )
    SessionClient(sidecar).leave_note(Note(f"{text}\n{footer}", "broadcast"))
