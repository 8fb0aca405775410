"""A summary of each session, kept current at the cost of two `stat`s each."""

from __future__ import annotations

import os
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from chi.client.listing import context_percent, recap_of
from chi.config.hosts import resolve_stored
from chi.config.load import load_config
from chi.core import paths
from chi.core.errors import ChiError, SessionNotFoundError
from chi.core.text import one_line
from chi.sessions.cache import file_versions
from chi.sessions.listing import summarize
from chi.sessions.record import Record
from chi.sessions.sidecar import Sidecar, is_valid_id
from chi.sessions.skim import analytics_totals, skim

Json = dict[str, Any]


def existing(session_id: str) -> Sidecar:
    """By its full id."""
    if not (is_valid_id(session_id) and os.path.exists(Sidecar(session_id).record_path)):
        raise SessionNotFoundError(f"no session {session_id[:140]}; it may have been deleted")
    return Sidecar(session_id)


def summary(sidecar: Sidecar, record: Record | None = None) -> Json:
    """With samagotchi's keys, then chi's."""
    record, owner = record or skim(sidecar), sidecar.owner()
    one, totals = summarize(record), analytics_totals(sidecar)
    status = "idle" if one.status == "running" and not owner else one.status
    percent = context_percent(sidecar) if totals else None
    is_up = bool(owner and owner.kind == "worker" and not owner.foreign)
    return {
        "id": one.id,
        "short_id": sidecar.short_id,
        "status": "stopped" if sidecar.stopped else status,
        "mode": record.mode,
        "model_name": one.model,
        "working_directory": one.cwd,
        "project_root": one.project,
        "created_at": one.created_at,
        "updated_at": one.updated_at,
        "last_prompt": one_line((record.last_prompt or "")[:2000], 500),
        "first_preview": one.preview,
        "recap": recap_of(sidecar),
        "test_run": one.test_run,
        "archived": sidecar.archived,
        "parent_id": one.parent_id,
        "used_memory_names": record.used_memory_names,
        "preloaded_memory_names": record.preloaded_memory_names,
        "muted_memory_names": record.muted_memory_names,
        "ctx_pct": percent and round(percent),
        "tokens": totals.get("tokens"),
        "owner": owner and owner.kind,
        "bridge_up": is_up,
        "worker_version": owner and owner.chi_version,
        "worker_features": ["restart"] if is_up else [],
        "pending_question": record.pending_question if owner else None,
        "pending_card": None,
        "last_turn": record.last_turn,
        "title": one.title,
        "delegate": one.delegate,
        "scratch": one.scratch,
    }


def details(sidecar: Sidecar) -> Json:
    """The summary, and what the session runs with."""
    from chi.workspace.sandbox.wording import facts
    from chi.workspace.sandbox.wording import summary as in_words

    record, totals = skim(sidecar), analytics_totals(sidecar)
    found = summary(sidecar, record) | {"read_only": sidecar.read_only, "llm_context": None}
    found |= {key: totals.get(key) for key in ("served_model", "context", "memory_index")}
    found["duration_ms"] = totals.get("session_duration_ms")
    with suppress(ChiError):  # A config that doesn't load is reported when a turn needs it.
        from chi.window.settings import resolve

        config = load_config()
        found["approve"] = sidecar.approval_mode or config.text("approve")
        sandbox = facts(config, sidecar, Path(record.working_directory))
        found["sandbox"] = {"level": sandbox["level"], "text": in_words(sandbox)}
        ref = resolve_stored(config, *record.stored_model)
        found["llm_context"] = resolve(record.llm_context, ref, config, lambda _: None)._asdict()
    return found


def stamp(session_id: str) -> tuple[int, ...]:
    """Changes when anything that is stored of the session does."""
    folder = os.path.join(paths.sessions_dir(), session_id)
    return tuple(map(_changed_at, (f"{folder}.json", folder, f"{folder}/journal.jsonl")))


def _changed_at(path: str) -> int:
    try:
        stat = os.stat(path)
    except OSError:
        return 0
    return stat.st_ctime_ns + stat.st_size


class Summaries:
    """Scratch sessions and files that can't be read are left out. Safe from any thread."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[object, Json | None]] = {}
        self._lock = threading.Lock()

    def current(self) -> dict[str, Json]:
        """By id. A summary is the same object for as long as it holds."""
        with self._lock:
            folder, known = str(paths.sessions_dir()), {}
            for session_id, version in file_versions().items():
                before, found = self._known.get(session_id, (None, None))
                now = version, _changed_at(f"{folder}/{session_id}")
                # A worker's death changes no file, and its journal grows in place.
                is_owned = found and found["owner"]
                life = (stamp(session_id), Sidecar(session_id).owner()) if is_owned else None
                if before != (now, life):
                    fresh = _listed(session_id)
                    found = found if fresh == found else fresh
                known[session_id] = (now, life), found
            self._known = dict(known)
            return {session_id: found for session_id, (_, found) in known.items() if found}


def _listed(session_id: str) -> Json | None:
    with suppress(ChiError):
        found = summary(Sidecar(session_id))
        return None if found["scratch"] else found
    return None


def sweep() -> None:
    """Prune, if the user has set limits and a sweep is due."""
    from chi.sessions.retention import sweep_if_due

    with suppress(ChiError):
        if paths.sessions_dir().is_dir():
            sweep_if_due(load_config())


def snippets(session_id: str, text: str) -> list[Json]:
    """Where a search's words were said."""
    from chi.sessions.search import hits

    with suppress(ChiError):
        return [hit._asdict() for hit in hits(skim(Sidecar(session_id)), text, most=1)]
    return []
