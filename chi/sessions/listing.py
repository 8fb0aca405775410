"""A summary of every session, at the cost of one `stat` each once they are cached."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Container
from dataclasses import astuple, dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from chi.core import paths
from chi.core.errors import ChiError, SessionNotFoundError
from chi.core.files import read_json_object, write_json
from chi.core.stamps import epoch
from chi.core.text import one_line, well_formed
from chi.sessions.cache import LISTING, file_versions, with_cache
from chi.sessions.sidecar import Sidecar

if TYPE_CHECKING:
    from chi.sessions.record import Record

# If a fork's parent is deleted, this file in the fork's sidecar names its nearest remaining
# ancestor.
_ANCESTOR_FILE = "ancestor.json"


@dataclass
class Summary:
    """What a session's record says of it. `chi.client.listing` adds what is true right now."""

    id: str
    cwd: str
    project_root: str | None
    parent_id: str | None
    model: str
    status: str
    created_at: str
    updated_at: str
    created: float
    updated: float
    last_prompt: str
    # The first prompt.
    preview: str
    test_run: bool
    scratch: bool
    delegate: bool
    stopped_by: str | None
    title: str

    @property
    def project(self) -> str | None:
        root = self.project_root or paths.project_root(self.cwd)
        return str(root) if root else None


class ScanResult(NamedTuple):
    summaries: list[Summary]
    # One message for each file that can't be read.
    problems: list[str]


def summarize(record: Record) -> Summary:
    from chi.sessions.record import own_words
    from chi.sessions.titles import title_of

    stopped_by = record.ended.stopped_by
    return Summary(
        record.id,
        record.working_directory,
        record.project_root,
        record.parent_id,
        record.model_name,
        "idle" if record.status == "completed" else record.status,
        record.created_at,
        record.updated_at,
        epoch(record.created_at),
        epoch(record.updated_at),
        one_line(own_words((record.last_prompt or "")[:2000]), 100),
        one_line(record.first_preview, 100),
        record.test_run,
        record.scratch,
        record.is_delegate,
        str(stopped_by) if stopped_by else None,
        title_of(record),
    )


def scan() -> ScanResult:
    """Summarise every saved record, the last updated first.

    Journals aren't read: `client.listing` adds running turns.
    """
    versions = file_versions()
    if not versions:
        return ScanResult([], [])
    entries = json.loads(f"[{','.join(with_cache(LISTING, lambda db: _sync(db, versions)))}]")
    summaries = [Summary(*entry) for entry in entries if isinstance(entry, list)]
    summaries.sort(key=lambda one: -one.updated)
    return ScanResult(
        [_with_living_parent(one, versions) for one in summaries],
        sorted(entry for entry in entries if isinstance(entry, str)),
    )


def children_of(session_id: str) -> list[Summary]:
    """Return a session's forks and delegates, oldest first."""
    children = (one for one in scan().summaries if one.parent_id == session_id)
    return sorted(children, key=lambda one: one.created)


def hand_forks_to_parent(session_id: str) -> None:
    """Attach a session's forks to its parent before it is deleted, so they stay in the tree."""
    summaries = scan().summaries
    parent_id = next((one.parent_id for one in summaries if one.id == session_id), None)
    for one in summaries:
        if parent_id and one.parent_id == session_id and not one.delegate:
            # Write a separate file, since a worker may own the fork's record.
            write_json(Sidecar(one.id).path / _ANCESTOR_FILE, {"id": parent_id})


def _with_living_parent(one: Summary, existing: Container[str]) -> Summary:
    if one.parent_id is None or one.parent_id in existing:
        return one
    ancestor = read_json_object(Sidecar(one.id).path / _ANCESTOR_FILE).get("id")
    return replace(one, parent_id=ancestor) if isinstance(ancestor, str) else one


def _sync(database: sqlite3.Connection, versions: dict[str, str]) -> list[str]:
    database.execute("CREATE TABLE IF NOT EXISTS sessions (id TEXT PRIMARY KEY, version, entry)")
    entries, outdated = {}, []
    for session_id, version, entry in database.execute("SELECT * FROM sessions"):
        if versions.get(session_id) == version:
            entries[session_id] = entry
        else:
            outdated.append((session_id,))
    fresh = [(one, versions[one], _entry(one)) for one in versions.keys() - entries.keys()]
    if outdated or fresh:
        database.executemany("DELETE FROM sessions WHERE id = ?", outdated)
        database.executemany("INSERT OR REPLACE INTO sessions VALUES (?, ?, ?)", fresh)
    return [*entries.values(), *(entry for _, _, entry in fresh)]


def _entry(session_id: str) -> str:
    """Return a cache entry as JSON: a summary, an error message, or null if the file is gone."""
    from chi.sessions.store import load_saved

    try:
        return json.dumps(astuple(summarize(load_saved(Sidecar(session_id)))))
    except SessionNotFoundError:
        return "null"
    except ChiError as error:
        return json.dumps(well_formed(str(error)))
