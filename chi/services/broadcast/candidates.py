"""The sessions that a broadcast may reach, and what is known of each."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from chi.client.listing import SessionInfo, describe
from chi.config.load import Config
from chi.core import paths
from chi.core.errors import SessionError, StorageError
from chi.core.files import read_json_object
from chi.core.messages import USER
from chi.core.text import one_line
from chi.services.broadcast.tags import tags_in
from chi.sessions import store
from chi.sessions.listing import scan
from chi.sessions.record import own_words
from chi.sessions.sidecar import Sidecar

_PROMPT_CHARS = 300
_SEARCHED_CHARS = 20_000


class CandidateSession(NamedTuple):
    info: SessionInfo
    project: str
    tags: set[str]
    # The description of the session that the triage model reads.
    card: str


def candidates(config: Config) -> Iterator[CandidateSession]:
    """Yield the sessions that have a worker or were recently active, newest first."""
    since = time.time() - 3600 * config.number("broadcast.active_hours")
    for one in scan().summaries:
        sidecar = Sidecar(one.id)
        if one.delegate or one.scratch or sidecar.archived:
            continue
        is_active = one.updated >= since or sidecar.owner()
        if is_active and (not one.test_run or paths.in_test_run()):
            with suppress(SessionError, StorageError):  # The session has just been deleted.
                yield _candidate(describe(one), config.text("broadcast.ticket_pattern"))


def _candidate(info: SessionInfo, ticket_pattern: str) -> CandidateSession:
    sidecar, branch = Sidecar(info.id), paths.git_branch(info.cwd) or ""
    said = [
        one.content for one in store.load(sidecar).messages if one.role == USER and one.starts_turn
    ]
    prompts = [own_words(text[:_SEARCHED_CHARS]) for text in said]
    sources = sidecar.attached_context.glob("*.json")
    hints = [str(read_json_object(file).get("hint", "")) for file in sources]
    tags = tags_in("\n".join((*prompts, *hints)), ticket_pattern, branch=branch)
    project = os.path.basename(info.project or info.cwd)
    shown = [one_line(text, _PROMPT_CHARS) for text in prompts[:1] + prompts[-1:]]
    first, latest = shown or ("", "")
    facts = {
        "Project": project,
        "Folder": paths.abbreviate(info.cwd),
        "Branch": branch,
        "Title": "" if first.startswith(info.title.removesuffix("…")) else info.title,
        "Tags": one_line(", ".join(sorted(tags)), _PROMPT_CHARS),
        "Recap": one_line(info.recap or "", 2 * _PROMPT_CHARS),
        "First request": first,
        "Latest request": latest if latest != first else "",
    }
    return CandidateSession(
        info, project, tags, "\n".join(f"{k}: {v}" for k, v in facts.items() if v)
    )
