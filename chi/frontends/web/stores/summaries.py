"""A summary of each session, kept current at the cost of two `stat`s each."""

from __future__ import annotations

import os
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from chi.client.listing import describe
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

# The API copies these fields unchanged from a `SessionInfo` and from the record.
_FROM_INFO = (
    *("id", "short_id", "created_at", "updated_at", "recap", "test_run", "archived", "parent_id"),
    *("ctx_pct", "owner", "title", "delegate", "scratch"),
)
_FROM_RECORD = (
    *("mode", "model_name", "working_directory", "last_turn"),
    *("used_memory_names", "preloaded_memory_names", "muted_memory_names"),
)


def existing(session_id: str) -> Sidecar:
    """Find a session by its full id, or raise."""
    if not (is_valid_id(session_id) and os.path.exists(Sidecar(session_id).record_path)):
        raise SessionNotFoundError(f"no session {session_id[:140]}; it may have been deleted")
    return Sidecar(session_id)


def summary(sidecar: Sidecar, record: Record | None = None) -> Json:
    """Return a session's summary in the API's format."""
    record = record or skim(sidecar)
    stored = summarize(record)
    one = describe(stored, record)
    owner = sidecar.owner() if one.owner else None
    is_up = bool(one.live and owner and not owner.foreign)
    # The API has no status `waiting`, and nothing runs without an owner.
    status = stored.status if one.waiting else one.status
    return {
        **{name: getattr(one, name) for name in _FROM_INFO},
        **{name: getattr(record, name) for name in _FROM_RECORD},
        "status": "idle" if status == "running" and not owner else status,
        "project_root": one.project,
        "last_prompt": one_line((record.last_prompt or "")[:2000], 500),
        "first_preview": one.preview,
        "tokens": analytics_totals(sidecar).get("tokens"),
        "bridge_up": is_up,
        "worker_version": owner and owner.chi_version,
        "worker_features": ["restart"] if is_up else [],
        "pending_question": record.pending_question if owner else None,
        "pending_card": None,
    }


def details(sidecar: Sidecar) -> Json:
    """Return the summary, plus the settings that the session runs with."""
    from chi.workspace.sandbox.wording import facts
    from chi.workspace.sandbox.wording import summary as in_words

    record, totals = skim(sidecar), analytics_totals(sidecar)
    found = summary(sidecar, record) | {"read_only": sidecar.read_only, "llm_context": None}
    found |= {key: totals.get(key) for key in ("served_model", "context", "memory_index")}
    found["duration_ms"] = totals.get("session_duration_ms")
    with suppress(ChiError):  # A bad config is reported when a turn needs it.
        from chi.window.settings import resolve

        config = load_config()
        found["approve"] = sidecar.approval_mode or config.text("approve")
        sandbox = facts(config, sidecar, Path(record.working_directory))
        found["sandbox"] = {"level": sandbox["level"], "text": in_words(sandbox)}
        ref = resolve_stored(config, *record.stored_model)
        found["llm_context"] = resolve(record.llm_context, ref, config, lambda _: None)._asdict()
    return found


def stamp(session_id: str) -> tuple[int, ...]:
    """Return a value that changes whenever the session's stored files do."""
    folder = os.path.join(paths.sessions_dir(), session_id)
    return tuple(map(_changed_at, (f"{folder}.json", folder, f"{folder}/journal.jsonl")))


def _changed_at(path: str) -> int:
    try:
        stat = os.stat(path)
    except OSError:
        return 0
    return stat.st_ctime_ns + stat.st_size


class Summaries:
    """A thread-safe cache of summaries, without scratch sessions and unreadable files."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[object, Json | None]] = {}
        self._problems: dict[str, str] = {}
        self._lock = threading.Lock()

    def current(self) -> dict[str, Json]:
        """Return the summaries by id. An unchanged summary is the same object as last time."""
        with self._lock:
            folder, known = str(paths.sessions_dir()), {}
            for session_id, version in file_versions().items():
                before, found = self._known.get(session_id, (None, None))
                now = version, _changed_at(f"{folder}/{session_id}")
                # An owned session needs more checks: a worker's death changes no file, and its
                # journal grows in place.
                is_owned = found and found["owner"]
                life = (stamp(session_id), Sidecar(session_id).owner()) if is_owned else None
                if before != (now, life):
                    fresh = self._listed(session_id)
                    found = found if fresh == found else fresh
                known[session_id] = (now, life), found
            self._known = dict(known)
            return {session_id: found for session_id, (_, found) in known.items() if found}

    def problems(self) -> list[str]:
        """Return a line for each file that `current` could not read."""
        with self._lock:
            return sorted(why for id, why in self._problems.items() if id in self._known)

    def _listed(self, session_id: str) -> Json | None:
        self._problems.pop(session_id, None)
        try:
            found = summary(Sidecar(session_id))
        except ChiError as error:
            self._problems[session_id] = str(error)
            return None
        return None if found["scratch"] else found


def sweep() -> None:
    """Prune, if the user has set limits and a sweep is due."""
    from chi.sessions.retention import sweep_if_due

    with suppress(ChiError):
        if paths.sessions_dir().is_dir():
            sweep_if_due(load_config())


def snippets(session_id: str, text: str) -> list[Json]:
    """Return the best snippet of the session that matches a search."""
    from chi.sessions.search import hits

    with suppress(ChiError):
        return [hit._asdict() for hit in hits(skim(Sidecar(session_id)), text, most=1)]
    return []
