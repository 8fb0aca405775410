"""Lists sessions, combining each saved record with the session's live state."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from chi.core import paths
from chi.core.errors import ChiError, SessionNotFoundError
from chi.core.files import read_json_object
from chi.core.text import one_line
from chi.sessions.listing import Summary, scan, summarize
from chi.sessions.sidecar import Sidecar, resolve

if TYPE_CHECKING:
    from chi.sessions.record import Record


_LISTED = (
    *("id", "short_id", "desc", "cwd", "project", "updated_at", "live", "busy", "owner", "recap"),
    *("parent_id", "archived", "scratch", "ctx_pct", "waiting", "waiting_id", "relayed_to"),
    *("stopped_by", "delegate", "title"),
)


@dataclass
class SessionInfo(Summary):
    """A summary with live state added. Its `status` may also be `waiting` or `stopped`."""

    short_id: str
    # The kind of process that has the session open, if any.
    owner: str | None
    # `live` means that a worker has the session open, and `busy` that it is running a turn.
    live: bool
    busy: bool
    archived: bool
    recap: str | None
    ctx_pct: int | None
    # The kind and the id of the open question, and the session that it was passed on to.
    waiting: str | None
    waiting_id: str | None
    relayed_to: dict[str, Any] | None

    @property
    def desc(self) -> str:
        parts = os.path.basename(self.cwd), self.last_prompt or self.preview
        return one_line(" · ".join(filter(None, parts)), 60)

    @property
    def text(self) -> str:
        """The recap's first sentence, or else the last prompt, or else the first prompt."""
        said = recap_line(self.recap) if self.recap else self.last_prompt or self.preview
        return one_line(said, 60)

    def to_json(self) -> dict[str, Any]:
        """Return one entry of `chi sessions list --format json`."""
        return {name: getattr(self, name) for name in _LISTED}


class Query(NamedTuple):
    # List only this project's sessions. None lists those of every project.
    project: str | None = None
    cwd: str | None = None
    live: bool = False
    # Whether to include archived sessions.
    archived: bool = False
    tests: bool = True
    sort: str = "updated_at"
    descending: bool = True
    limit: int | None = None
    ids: Collection[str] | None = None


def current_project() -> str | None:
    with suppress(FileNotFoundError):
        if root := paths.project_root(os.getcwd()):
            return str(root)
    return None


def select(query: Query) -> tuple[list[SessionInfo], list[str]]:
    """Return the matching sessions, and a message for each file that can't be read."""
    summaries, problems = scan()
    by_creation = query.sort == "created_at"
    summaries.sort(
        key=lambda one: (one.created if by_creation else one.updated, one.id),
        reverse=query.descending,
    )
    wanted = (one for one in summaries if _matches(one, query))
    limit = None if query.limit is None else min(query.limit, len(summaries))
    return [describe(one) for one in islice(wanted, limit)], problems


def _matches(one: Summary, query: Query) -> bool:
    if (one.test_run and not query.tests) or (query.ids is not None and one.id not in query.ids):
        return False
    if query.cwd is not None and not Path(one.cwd).is_relative_to(query.cwd):
        return False
    if query.project is not None and one.project != query.project:
        return False
    sidecar = Sidecar(one.id)
    if query.live and not ((owner := sidecar.owner()) and owner.kind == "worker"):
        return False
    return query.archived or not sidecar.archived


def newest() -> Sidecar:
    """Return the project's newest session, or the folder's when outside a repository."""
    project, here = current_project(), os.getcwd()
    for one in scan().summaries:
        is_here = one.project == project if project else one.cwd == here
        if is_here and not (one.delegate or one.scratch or Sidecar(one.id).archived):
            return Sidecar(one.id)
    raise SessionNotFoundError(
        f"no session in {project or here} yet; start one with chi, or chi send --new"
    )


def info(session_id: str) -> SessionInfo | None:
    """Describe one session without scanning the others. None if it is gone or unreadable."""
    from chi.sessions.skim import skim

    with suppress(ChiError):
        return describe(summarize(record := skim(Sidecar(session_id))), record)
    return None


def describe(one: Summary, record: Record | None = None) -> SessionInfo:
    """Add live state to a summary. Pass `record` if it has been read, to save reading it again."""
    sidecar = Sidecar(one.id)
    owner = sidecar.owner()
    if record is None and (owner or sidecar.journal.exists()):
        from chi.sessions.skim import skim

        with suppress(ChiError):
            one = summarize(record := skim(sidecar))
    question = (record.pending_question if owner and record else None) or {}
    status = "waiting" if question else "stopped" if sidecar.stopped else one.status
    live, percent = owner is not None and owner.kind == "worker", context_percent(sidecar)
    recap = read_json_object(sidecar.path / "recap.json").get("text")
    return SessionInfo(
        **vars(replace(one, status=status)),
        short_id=sidecar.short_id,
        owner=owner.kind if owner else None,
        live=live,
        busy=live and one.status == "running",
        archived=sidecar.archived,
        recap=recap if isinstance(recap, str) and recap.strip() else None,
        ctx_pct=None if percent is None else round(percent),
        waiting=(question.get("kind") or "question") if question else None,
        waiting_id=question.get("id"),
        relayed_to=question.get("relayed_to"),
    )


def recap_line(text: str) -> str:
    """Return a recap's first sentence, without the usual opening "The user was"."""
    sentence, stop, _ = one_line(text).partition(". ")
    rest = re.sub(r"^The user (?:was|is|has been) (?=\w+ing\b)", "", sentence)
    return (sentence if rest == sentence else rest[:1].upper() + rest[1:]) + stop.strip()


def context_percent(sidecar: Sidecar) -> float | None:
    from chi.sessions.skim import analytics_totals

    context = analytics_totals(sidecar).get("context") or {}
    with suppress(KeyError, TypeError, ArithmeticError, ValueError):
        percent = 100 * float(context["used_tokens"]) / float(context["window_tokens"])
        return percent if math.isfinite(percent) else None
    return None


def trees(session_id: str | None, project: str | None = None) -> list[tuple[int, SessionInfo]]:
    """Return (depth, session) rows for one session's tree, or for all of a project's trees."""
    from chi.sessions.store import load_saved
    from chi.sessions.tree import Forest

    summaries = scan().summaries
    if session_id:
        sidecar = resolve(session_id)
        if all(one.id != sidecar.id for one in summaries):
            load_saved(sidecar)  # This raises the reason why the scan left it out.
        members = [sidecar.id]
    else:
        members = [one.id for one in summaries if _matches(one, Query(project))]
    forest = Forest(sorted(summaries, key=lambda one: one.created))
    return [(depth, describe(one)) for depth, one in forest.trees(members)]


def draw_tree(rows: list[tuple[int, SessionInfo]], current: str | None = None) -> str:
    lines = []
    for lead, one in with_branches(rows):
        marks = (" [delegate]" if one.delegate else "") + (" [archived]" if one.archived else "")
        here = "  ← this session" if one.id == current else ""
        lines.append(f"{lead}{one.short_id}  {one.status}  {one.title}{marks}{here}")
    return "\n".join(lines)


def with_branches(rows: list[tuple[int, SessionInfo]]) -> Iterator[tuple[str, SessionInfo]]:
    """Replace each row's depth with the lines that lead to it."""
    drawn = []
    continuing: set[int] = set()
    for depth, one in reversed(rows):
        stems = "".join("│  " if level in continuing else "   " for level in range(1, depth))
        drawn.append((stems + ("├─ " if depth in continuing else "└─ ") if depth else "", one))
        continuing = {level for level in continuing if level < depth} | {depth}
    return reversed(drawn)
