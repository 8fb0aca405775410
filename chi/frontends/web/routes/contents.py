"""Routes that read a session's contents. None of them starts a worker."""

from __future__ import annotations

from urllib.parse import quote

from starlette.responses import Response

from chi.client import changes
from chi.client.view.outputs import full_output
from chi.client.view.stored import read_page
from chi.core.diff_counts import count_lines
from chi.frontends.web.presenter import Presenter
from chi.frontends.web.replies import Json, is_on, number
from chi.frontends.web.routes.table import ApiRequest, route
from chi.frontends.web.stores import citations, images, reading
from chi.sessions import store


@route("GET", "S/items")
def earlier(asked: ApiRequest) -> Json:
    page = read_page(asked.session.id, number(asked.request, "before"))
    presenter = Presenter(asked.hub.options.markdown, reading.folder_of(asked.session))
    return {"items": list(map(presenter.item, page.items)), "before": page.before}


@route("GET", "S/durations")
def durations(asked: ApiRequest) -> Json:
    """Return each turn's duration in milliseconds."""
    rows = reading.timing(asked.session).get("turn_records") or ()
    return {str(row.get("id")): row.get("duration_ms") for row in rows if isinstance(row, dict)}


@route("GET", "S/calls/{item}")
def call(asked: ApiRequest) -> Json:
    found = reading.find_call(asked.session, asked.path["item"])
    return {"text": full_output(found), "diff": found.diff or ""}


@route("GET", "S/changes")
def file_changes(asked: ApiRequest) -> Json:
    turns = changes.turns(asked.session)
    found = changes.changes(asked.session, number(asked.request, "turn") or None)
    for file in found["files"]:
        file["added"], file["removed"] = count_lines(file["diff"])
    return found | {"turns": [one | {"prompt": one["prompt"][:80]} for one in turns[-100:]]}


@route("GET", "S/undo-preview")
def undo_preview(asked: ApiRequest) -> Json:
    """Preview undoing the last turn, or rewinding to before the turn of the item `before`."""
    before = asked.query.get("before")
    turn = reading.turn_number(asked.session, before) if before else None
    return changes.undo_preview(asked.session, turn)


@route("GET", "S/find")
def find(asked: ApiRequest) -> Json:
    found = reading.best_match(asked.session, asked.query.get("q", ""))
    return {"item": found and found.id}


@route("GET", "S/lines")
def lines(asked: ApiRequest) -> Json:
    first, last = number(asked.request, "first", 1), number(asked.request, "last")
    return citations.cited_lines(asked.session, asked.query.get("path", ""), first, last)


@route("GET", "S/export")
def export(asked: ApiRequest) -> Response:
    from chi.services.export.document import exported, file_name

    record, html = store.load(asked.session), asked.query.get("format") == "html"
    text = exported(record, html=html, calls=is_on(asked.request, "calls"))
    name = quote(f"{file_name(record)}.{'html' if html else 'md'}")
    headers = {"content-disposition": f"attachment; filename*=UTF-8''{name}"}
    return Response(text, 200, headers, "text/html" if html else "text/markdown")


@route("GET", "S/images/{name}")
def image(asked: ApiRequest) -> Response:
    name = asked.path["name"]
    return Response(images.content(asked.session, name), media_type=images.media_type(name))
