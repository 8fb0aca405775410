"""Routes for a session's attached context and background tasks."""

from __future__ import annotations

import re

from chi.config.load import load_config
from chi.core.errors import ChiError, ToolError
from chi.features.attached.sources import AttachedSource, SourceScope
from chi.frontends.web.replies import Json, Refusal, refusing
from chi.frontends.web.routes.table import ApiRequest, route
from chi.frontends.web.stores.reading import folder_of
from chi.sessions.skim import skim

_TAIL_LINES = 8
# A source's command is not shown, because it may hold a secret.
_SHOWN = ("name", "scope", "every_seconds", "why", "hint", "summary", "error", "muted")


def _scope(asked: ApiRequest) -> SourceScope:
    return SourceScope(asked.session.id, folder_of(asked.session))


def _named(asked: ApiRequest) -> AttachedSource:
    with refusing(404, "not_found", ChiError):
        return _scope(asked).source(asked.path["name"][:100])


def _row(asked: ApiRequest, source: AttachedSource) -> Json:
    from chi.features.attached.follower import TOLD

    known = _scope(asked).facts(source)
    told = skim(asked.session).kept(TOLD).get(source.name, {}).get("version", 0)
    return {key: known[key] for key in _SHOWN} | {
        "kind": "cmd" if source.cmd else "push",
        "fetched_at": known["checked_at"],
        "has_text": bool(known["lines"]),
        "unread": source.snapshot().version > told,
    }


@route("GET", "S/context")
def sources(asked: ApiRequest) -> Json:
    from chi.bundles.catalog import enabled

    cwd = folder_of(asked.session)
    can_add_url = any(bundle.manifest.providers and bundle.applies_in(cwd) for bundle in enabled())
    rows = [_row(asked, one) for one in _scope(asked).sources().values()]
    return {"sources": rows, "can_add_url": can_add_url}


@route("GET", "S/context/{name}")
def source(asked: ApiRequest) -> Json:
    found = _named(asked)
    return _row(asked, found) | {"text": found.snapshot().text}


@route("POST", "S/context", status=201)
def attach(asked: ApiRequest) -> Json:
    from chi.plugin._attached import add_url

    url, why = asked.fields.text("url").strip(), asked.fields.get("why", "")
    if not re.fullmatch(r"https?://\S{1,2000}", url):
        raise Refusal(422, "not_a_url", "give an address that starts with http:// or https://")
    before = _scope(asked).sources()
    with refusing(422, "no_provider", ChiError):
        name = add_url(_scope(asked), url, None, why, "").name
    if name in before:
        raise Refusal(409, "exists", f"{name} is attached already")
    return {"status": "attached", "name": name}


@route("DELETE", "S/context/{name}")
def detach(asked: ApiRequest) -> Json:
    """Remove a session's source. A project's source is shared, so it is only muted."""
    found = _named(asked)
    is_shared = found.store.scope == "project"
    if not is_shared:
        found.remove()
    _scope(asked).store.set_muted(found.name, is_shared)
    return {"status": "muted" if is_shared else "detached", "name": found.name}


@route("POST", "S/context/{name}/mute")
def mute(asked: ApiRequest) -> Json:
    muted = asked.fields.get("muted", True)
    _scope(asked).store.set_muted(_named(asked).name, muted)
    return {"muted": muted}


@route("GET", "S/tasks")
def tasks(asked: ApiRequest) -> Json:
    """List tasks, running ones first. `ports` are those at which the user can reach them."""
    from chi.secrets.masking import Masker
    from chi.workspace.tasks.store import own_tasks

    if not (own := own_tasks(asked.session)):
        return {"tasks": []}
    mask = Masker(load_config, folder_of(asked.session))
    rows = [
        {
            "id": task.id,
            "command": mask(task.command),
            "status": task.state()["status"],
            "ports": list(task.ports().values()),
            "tail": mask(task.tail(_TAIL_LINES)),
        }
        for task in sorted(own, key=lambda task: (task.running, task.id), reverse=True)
    ]
    return {"tasks": rows}


@route("POST", "S/tasks/{task}/stop")
def stop_task(asked: ApiRequest) -> Json:
    from chi.workspace.tasks.store import TaskStore

    cwd, task_id = folder_of(asked.session), asked.path["task"]
    if not re.fullmatch(r"[\w-]{1,64}", task_id, re.ASCII):
        raise Refusal(400, "invalid_task_id", "a task's id has only letters, digits and dashes")
    try:
        task = TaskStore(cwd).find(task_id)
    except ToolError as error:
        raise Refusal(404, "task_not_found", f"no task {task_id}") from error
    task.stop()
    return {"task_id": task_id, "stop_reason": None} | task.state()
