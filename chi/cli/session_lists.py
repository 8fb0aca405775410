"""`chi sessions list`, `tree` and `search`."""

from __future__ import annotations

import os
import shutil
import sys
from typing import Any

import click

from chi.cli.options import format_option, session_argument
from chi.cli.output import say, say_json, warn
from chi.client import listing
from chi.client.listing import Query, SessionInfo
from chi.core.errors import UsageError
from chi.core.paths import in_test_run
from chi.core.stamps import age
from chi.core.text import one_line, plural

_LIVE_LIMIT = 10
_scope = click.option(
    "--scope", type=click.Choice(("project", "all")), help="This git project's, or all."
)
_limit = click.option("--limit", type=click.IntRange(0), metavar="N", help="At most this many.")


def _project(scope: str | None) -> str | None:
    return None if scope == "all" else listing.current_project()


@click.command("list", epilog="Example: chi sessions list --limit 5")
@_scope
@click.option("--cwd", metavar="PATH", help="Those that work in or under this folder.")
@click.option("--live", is_flag=True, help="Those with a worker.")
@click.option("--archived", is_flag=True, help="Archived ones too.")
@click.option("--sort", type=click.Choice(("updated_at", "created_at")), default="updated_at")
@click.option("--order", type=click.Choice(("desc", "asc")), default="desc")
@_limit
@format_option("text", "json", "tsv")
def list_sessions(
    scope: str | None,
    cwd: str | None,
    live: bool,
    archived: bool,
    sort: str,
    order: str,
    limit: int | None,
    output_format: str,
) -> None:
    """List sessions, newest first."""
    for_picking = live or cwd is not None
    query = Query(
        project=None if cwd else _project(scope),
        cwd=cwd and os.path.realpath(os.path.expanduser(cwd)),
        live=live,
        archived=archived,
        tests=in_test_run() or not (for_picking or output_format != "text"),
        sort=sort,
        descending=order == "desc",
        limit=_LIVE_LIMIT if live and limit is None else limit or None,
    )
    sessions, problems = listing.select(query)
    for problem in problems:
        warn(f"chi sessions: {problem}")
    if output_format == "json":
        from chi.cli import samagotchi_shapes

        say_json(list(map(samagotchi_shapes.session, sessions)))
    elif output_format == "tsv":
        for one in sessions:
            say(f"{one.id}\t{one.desc}")
    else:
        say("\n".join([*(_row(one, for_picking) for one in sessions), _footer(sessions, query)]))


def _row(one: SessionInfo, for_picking: bool) -> str:
    status = "live" if for_picking and one.live and one.status == "idle" else one.status
    context = "" if one.ctx_pct is None else f"ctx {one.ctx_pct}%"
    marks = " [scratch]" if one.scratch else (" [test]" if one.test_run else "")
    marks += " [archived]" if one.archived else ""
    if one.stopped_by:
        marks += (
            " [looped]" if one.stopped_by == "loop-guard" else f" [stopped by {one.stopped_by}]"
        )
    parent = f"  ↳ {one.parent_id[:8]}" if one.parent_id else ""
    name, when = _name_and_time(one)
    lead = f"{name}  {status:8}  {context:8}  {when}  "
    title = f"{one.title} · {one.text}" if one.recap else one.title
    if sys.stdout.isatty():
        room = shutil.get_terminal_size().columns - 1 - len(lead + marks + parent)
        title = one_line(title, max(room, 20))
    return f"{lead}{title}{marks}{parent}"


def _name_and_time(one: SessionInfo) -> tuple[str, str]:
    """Return a session's id and time: shortened on a terminal, and in full for a program."""
    if not sys.stdout.isatty():
        return one.id, one.updated_at
    since = age(one.updated_at)
    return one.short_id, f"{since if since == 'now' else since + ' ago':>7}"


def _footer(sessions: list[SessionInfo], query: Query) -> str:
    if not sessions:
        return "No sessions."
    count = f"{len(sessions)} session(s)"
    if query.project:
        return f"{count} in {os.path.basename(query.project)} (--scope=all: every project)"
    return f"{count} (sort={query.sort} order={'desc' if query.descending else 'asc'})"


@click.command("tree", epilog="Example: chi sessions tree 3f2a")
@session_argument(metavar="[ID]", required=False)
@_scope
@format_option("text", "json")
def tree(session_id: str | None, scope: str | None, output_format: str) -> None:
    """Show forks and delegates: the tree that holds a session, or all of them."""
    rows = listing.trees(session_id, _project(scope))
    if output_format == "text":
        say(listing.draw_tree(rows) or "No sessions.")
        return
    # For each depth, the list that the next session at that depth is added to.
    levels: list[list[dict[str, Any]]] = [[]]
    for depth, one in rows:
        levels[depth + 1 :] = [[]]
        levels[depth].append(one.to_json() | {"children": levels[depth + 1]})
    say_json(levels[0])


@click.command(
    "search",
    epilog='Example: chi sessions search "watering interval"',
    context_settings={"ignore_unknown_options": True},
)
@click.argument("words", metavar="TEXT", nargs=-1, required=True)
@_scope
@_limit
@format_option("text", "json")
def search(
    words: tuple[str, ...], scope: str | None, limit: int | None, output_format: str
) -> None:
    """Find the sessions that hold every word of TEXT, archived ones too."""
    from chi.sessions import search, store

    if not (text := " ".join(words).strip()):
        raise UsageError("there is no text to search for")
    query = Query(
        _project(scope), archived=True, limit=limit or None, ids=search.matching_ids(text)
    )
    sessions, problems = listing.select(query)
    for problem in problems:
        warn(f"chi sessions: {problem}")
    found = [(one, search.hits(store.load(store.resolve(one.id)), text)) for one in sessions]
    if output_format == "json":
        say_json([one.to_json() | {"hits": [hit._asdict() for hit in hits]} for one, hits in found])
        return
    for one, hits in found:
        say("  ".join([*_name_and_time(one), one.title]) + (" [archived]" if one.archived else ""))
        for hit in hits:
            say(f"  {hit.role.removesuffix('_response')}: {hit.snippet}")
    elsewhere = " in this project (--scope=all: every project)" if query.project else ""
    say((plural(len(found), "session") if found else "No sessions") + (elsewhere or "."))
