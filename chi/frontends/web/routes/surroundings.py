"""A session's attached context and background tasks."""

from __future__ import annotations

import re
from pathlib import Path

from chi.client.browsing import reading
from chi.core.errors import ChiError
from chi.frontends.web.replies import Json, Refusal, refusing
from chi.frontends.web.routes.table import Asked, route


def _place(asked: Asked) -> tuple[str, Path]:
    return asked.session.id, reading.folder_of(asked.session)


@route("GET", "S/context")
def sources(asked: Asked) -> Json:
    backing, (session_id, cwd) = asked.hub.options.backing, _place(asked)
    return {"sources": backing.sources(session_id, cwd), "can_add_url": backing.can_add_url(cwd)}


@route("GET", "S/context/{name}")
def source(asked: Asked) -> Json:
    backing, place, name = asked.hub.options.backing, _place(asked), asked.path["name"]
    text = backing.source_text(*place, name)
    return next(one for one in backing.sources(*place) if one["name"] == name) | {"text": text}


@route("POST", "S/context", status=201)
def attach(asked: Asked) -> Json:
    backing, place = asked.hub.options.backing, _place(asked)
    url, why = asked.fields.text("url").strip(), asked.fields.get("why", "")
    if not re.fullmatch(r"https?://\S{1,2000}", url):
        raise Refusal(422, "not_a_url", "give an address that starts with http:// or https://")
    before = [one["name"] for one in backing.sources(*place)]
    with refusing(422, "no_provider", ChiError):
        name = backing.add_url(*place, url, why)
    if name in before:
        raise Refusal(409, "exists", f"{name} is attached already")
    return {"status": "attached", "name": name}


@route("DELETE", "S/context/{name}")
def detach(asked: Asked) -> Json:
    name = asked.path["name"]
    return {"status": asked.hub.options.backing.detach(*_place(asked), name), "name": name}


@route("POST", "S/context/{name}/mute")
def mute(asked: Asked) -> Json:
    muted = asked.fields.get("muted", True)
    asked.hub.options.backing.set_muted(*_place(asked), asked.path["name"], muted)
    return {"muted": muted}


@route("POST", "S/tasks/{task}/stop")
def stop_task(asked: Asked) -> Json:
    cwd, task_id = reading.folder_of(asked.session), asked.path["task"]
    if not re.fullmatch(r"[\w-]{1,64}", task_id, re.ASCII):
        raise Refusal(400, "invalid_task_id", "a task's id has only letters, digits and dashes")
    with refusing(404, "task_not_found", reading.NotThereError):
        return asked.hub.options.backing.stop_task(cwd, task_id)
