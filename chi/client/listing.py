"""Sessions as lists and trees show them: the saved record, plus what is true right now."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from chi.core import paths
from chi.core.errors import ChiError, SessionNotFoundError
from chi.core.files import read_json_object
from chi.core.text import one_line
from chi.sessions.listing import Summary, scan, summarize
from chi.sessions.sidecar import Sidecar, resolve


@dataclass(frozen=True)
class SessionInfo:
    """One entry of `chi sessions list --format json`, plus the five fields before `title`."""

    id: str
    short_id: str
    desc: str
    cwd: str
    project: str | None
    updated_at: str
    live: bool
    busy: bool
    owner: str | None
    recap: str | None
    parent_id: str | None
    archived: bool
    scratch: bool
    ctx_pct: int | None
    waiting: str | None
    waiting_id: str | None
    relayed_to: dict[str, Any] | None
    stopped_by: str | None
    delegate: bool
    status: str
    model: str
    test_run: bool
    # The first prompt.
    preview: str
    # The recap's first sentence, else the last prompt, else the preview.
    text: str
    title: str = ""

    def to_json(self) -> dict[str, Any]:
        return dict(list(vars(self).items())[:-6]) | {"title": self.title}


class Query(NamedTuple):
    # Only this project's sessions; None for all.
    project: str | None = None
    cwd: str | None = None
    live: bool = False
    # Archived ones too.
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
    """The matching sessions, and a message for each file that can't be read."""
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


def holding(text: str) -> set[str]:
    """The ids of the sessions in which every word of `text` was said."""
    from chi.sessions.search import matching_ids

    return matching_ids(text)


def newest() -> Sidecar:
    """This project's newest session; outside a repository, this folder's."""
    project, here = current_project(), os.getcwd()
    for one in sorted(scan().summaries, key=lambda summary: -summary.updated):
        is_here = one.project == project if project else one.cwd == here
        if is_here and not (one.delegate or one.scratch or Sidecar(one.id).archived):
            return Sidecar(one.id)
    raise SessionNotFoundError(
        f"no session in {project or here} yet; start one with chi, or chi send --new"
    )


def info(session_id: str) -> SessionInfo | None:
    """One session, without a look at the others. None if it is gone or can't be read."""
    from chi.sessions.store import load_saved

    with suppress(ChiError):
        return describe(summarize(load_saved(Sidecar(session_id))))
    return None


def describe(one: Summary) -> SessionInfo:
    sidecar, question = Sidecar(one.id), {}
    owner = sidecar.owner()
    if owner or sidecar.journal.exists():
        from chi.sessions.store import load

        with suppress(ChiError):
            record = load(sidecar)
            one, question = summarize(record), (owner and record.pending_question) or {}
    status = "waiting" if question else "stopped" if sidecar.stopped else one.status
    recap = recap_of(sidecar)
    said = one.last_prompt or one.preview
    live = owner is not None and owner.kind == "worker"
    percent = context_percent(sidecar)
    return SessionInfo(
        id=one.id,
        short_id=sidecar.short_id,
        desc=one_line(" · ".join(filter(None, (os.path.basename(one.cwd), said))), 60),
        cwd=one.cwd,
        project=one.project,
        updated_at=one.updated_at,
        live=live,
        busy=live and one.status == "running",
        owner=owner.kind if owner else None,
        recap=recap,
        parent_id=one.parent_id,
        archived=sidecar.archived,
        scratch=one.scratch,
        ctx_pct=None if percent is None else round(percent),
        waiting=(question.get("kind") or "question") if question else None,
        waiting_id=question.get("id"),
        relayed_to=question.get("relayed_to"),
        stopped_by=one.stopped_by,
        delegate=one.delegate,
        status=status,
        model=one.model,
        test_run=one.test_run,
        preview=one.preview,
        text=one_line(recap_line(recap) if recap else said, 60),
        title=one.title,
    )


def recap_of(sidecar: Sidecar) -> str | None:
    text = read_json_object(sidecar.path / "recap.json").get("text")
    return text if isinstance(text, str) and text.strip() else None


def recap_line(text: str) -> str:
    """The first sentence, without the opening that most recaps share."""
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
    """The whole tree that holds a session, else each of a project's: (depth, session) rows."""
    from chi.sessions.store import load_saved
    from chi.sessions.tree import Forest

    summaries = scan().summaries
    forest = Forest(summaries)
    if session_id:
        sidecar = resolve(session_id)
        if all(one.id != sidecar.id for one in summaries):
            load_saved(sidecar)  # Says what is wrong with it.
        members = [sidecar.id]
    else:
        summaries.sort(key=lambda one: -one.updated)
        members = [one.id for one in summaries if _matches(one, Query(project))]
    roots = dict.fromkeys(forest.root(member).id for member in members)
    return [(depth, describe(one)) for root in roots for depth, one in forest.walk(root)]


def draw_tree(rows: list[tuple[int, SessionInfo]], current: str | None = None) -> str:
    lines = []
    for branches, (_, one) in zip(_branches([depth for depth, _ in rows]), rows, strict=True):
        marks = (" [delegate]" if one.delegate else "") + (" [archived]" if one.archived else "")
        here = "  ← this session" if one.id == current else ""
        lines.append(f"{branches}{one.short_id}  {one.status}  {one.title}{marks}{here}")
    return "\n".join(lines)


def _branches(depths: list[int]) -> Iterator[str]:
    drawn = []
    continuing: set[int] = set()
    for depth in reversed(depths):
        stems = "".join("│  " if level in continuing else "   " for level in range(1, depth))
        drawn.append(stems + ("├─ " if depth in continuing else "└─ ") if depth else "")
        continuing = {level for level in continuing if level < depth} | {depth}
    return reversed(drawn)
