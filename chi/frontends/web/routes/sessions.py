"""Listing, searching, making and ending sessions."""

from __future__ import annotations

from starlette.responses import Response

from chi.client import control, listing
from chi.client.creation import SessionOptions, create_session, fork_session
from chi.client.session import SessionClient
from chi.core.errors import ConfigError, ModelError, SessionBusyError, UsageError
from chi.core.stamps import epoch
from chi.core.threads import in_thread
from chi.frontends.web.replies import Json, Refusal, is_on, number, refusing, reply
from chi.frontends.web.routes.table import ApiRequest, route
from chi.frontends.web.stores import reading, summaries
from chi.sessions.search import matching_ids

_MAX_LISTED, _MAX_SNIPPETS = 1000, 20


def in_project(one: Json, project: str | None) -> bool:
    return project in (None, one["project_root"] or one["working_directory"])


@route("GET", "/api/sessions")
async def list_sessions(asked: ApiRequest) -> Response:
    """List sessions. samagotchi lacks `q`, `archived=0`, `cached` and `sort=attention`."""
    query, request, project = asked.query, asked.request, asked.project
    sort, text = query.get("sort") or "updated_at", query.get("q", "").strip()
    if sort not in ("updated_at", "created_at", "attention"):
        raise UsageError("sort is updated_at, created_at or attention")
    await in_thread(summaries.sweep)
    known = await asked.hub.roster.sessions(recent_will_do=is_on(request, "cached"))
    found = [one for one in known.values() if in_project(one, project)]
    if query.get("archived") == "0":
        found = [one for one in found if not one["archived"]]
    if text:
        said = await in_thread(lambda: matching_ids(text))
        found = [one for one in found if one["id"] in said or _is_named(one, text.casefold())]
    key = "created_at" if sort == "created_at" else "updated_at"
    found.sort(key=lambda one: (epoch(one[key]), one["id"]), reverse=query.get("order") != "asc")
    if sort == "attention":
        found.sort(key=lambda one: not one["pending_question"])
    if not ("limit" in query or "offset" in query):
        return reply(list(map(asked.hub.with_card, found)))
    limit = min(number(request, "limit", _MAX_LISTED), _MAX_LISTED)
    page = list(map(asked.hub.with_card, found[number(request, "offset") :][:limit]))
    if text:
        page[:_MAX_SNIPPETS] = await in_thread(
            lambda: [
                one | {"hits": summaries.snippets(one["id"], text)} for one in page[:_MAX_SNIPPETS]
            ]
        )
    return reply(page, headers={"x-total-count": str(len(found))})


@route("GET", "/api/unreadable")
def unreadable(asked: ApiRequest) -> Json:
    """Return a line for each session that the list leaves out because it can't be read."""
    return {"problems": asked.hub.roster.summaries.problems()}


def _is_named(one: Json, text: str) -> bool:
    """Whether the text matches the session's id, title or state."""
    keys = {"live": "owner", "waiting": "pending_question", "archived": "archived"}
    states = [one["status"], *(state for state, key in keys.items() if one[key])]
    return one["id"].startswith(text) or text in one["title"].casefold() or text in states


@route("POST", "/api/new-session", status=201)
def create(asked: ApiRequest) -> Json:
    """Make a session in `dir` with `model`, and start its worker."""
    fields, warnings = asked.fields, list[str]()
    options = SessionOptions(asked.folder(fields.get("dir", "")), fields.get("model", "") or None)
    with refusing(400, "invalid_model", ConfigError, ModelError, UsageError):
        sidecar = create_session(options, warnings.append)
    SessionClient(sidecar).start()
    return {"id": sidecar.id, "warnings": warnings}


@route("POST", "S/fork", status=201)
def fork(asked: ApiRequest) -> Json:
    """Fork the whole session, or the turns before that of the item `before`."""
    before = asked.fields.get("before", "")
    turn = reading.turn_number(asked.session, before) - 1 if before else None
    return summaries.summary(fork_session(asked.session, turn=turn))


@route("GET", "S/tree")
def tree(asked: ApiRequest) -> Json:
    rows = listing.trees(asked.session.id)
    return {"rows": [vars(one) | {"depth": depth} for depth, one in rows]}


@route("POST", "S/rename")
def rename(asked: ApiRequest) -> Json:
    return {"title": control.rename(asked.own_session, asked.fields.text("title"))}


@route("POST", "S/stop")
def stop(asked: ApiRequest) -> Json:
    control.stop(asked.own_session)
    return {"status": "stopped", "session_id": asked.session.id}


@route("POST", "S/restart")
def restart(asked: ApiRequest) -> Json:
    if (before := asked.own_session.owner()) is None:
        raise Refusal(409, "not_running", "the session has no worker; any message starts one")
    try:
        control.restart(asked.session)
    except SessionBusyError as error:
        reason = str(error.__cause__ or error)
        raise Refusal(409, "held", str(error), reason=reason) from error
    after = asked.session.owner()
    versions = {"from_version": before.chi_version, "version": after and after.chi_version}
    return {"status": "restarted", "session_id": asked.session.id, **versions}


@route("POST", "S/archive")
def archive(asked: ApiRequest) -> Json:
    if summaries.summary(asked.session)["scratch"]:
        raise Refusal(409, "scratch", "a scratch session can't be archived")
    return control.archive(asked.own_session)._asdict()


@route("POST", "S/unarchive")
def unarchive(asked: ApiRequest) -> Json:
    return {"unarchived": control.unarchive(asked.session)}


@route("DELETE", "S")
def delete(asked: ApiRequest) -> Json:
    stopped = control.delete(asked.own_session, force=True)
    return {"status": "deleted", "session_id": asked.session.id, "stopped": stopped}
