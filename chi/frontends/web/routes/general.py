"""Routes for signing in, and for what belongs to no one session."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from chi.client import web_access
from chi.client.view.completions import Completions
from chi.client.view.state import SessionState
from chi.client.view.typed import TypedHistory
from chi.config.load import load_config
from chi.core import paths
from chi.core.errors import ChiError
from chi.core.version import VERSION
from chi.frontends.web.gate import is_token
from chi.frontends.web.replies import Json, Refusal
from chi.frontends.web.roster import installed_version
from chi.frontends.web.routes.table import ApiRequest, route
from chi.frontends.web.routes.turns import TERMINAL_ONLY
from chi.frontends.web.stores import memories, reading, summaries


@route("POST", "/api/login", limit=4096)
def login(asked: ApiRequest) -> Json:
    code = asked.fields.text("code").strip()
    if not (web_access.redeem(code) or is_token(code)):
        detail = "that link has been used, or the token is wrong; run chi web for a new link"
        raise Refusal(401, "unauthorized", detail)
    return {"token": web_access.token()}


@route("GET", "/api/info")
def info(asked: ApiRequest) -> Json:
    options = asked.hub.options
    return {
        "app": "chi-web",
        "version": VERSION,
        "installed": installed_version(),
        "pid": os.getpid(),
        "cwd": options.cwd,
        "features": ["dir", "key", "search", "socket"],
        "lan": options.lan,
        "home": str(Path.home()),
        "project": str(paths.project_root(options.cwd) or "") or None,
        "view": options.view,
        "default_model": _default_model(),
        "annotate_presets": list(options.annotate_presets),
    }


def _default_model() -> str | None:
    with suppress(ChiError):  # A bad config is reported when a session needs it.
        return load_config().text("default.model") or None
    return None


@route("GET", "/api/models")
async def models(asked: ApiRequest) -> Json:
    from chi.frontends.web.stores.models import choices

    return await choices()


@route("GET", "/api/history")
def history(asked: ApiRequest) -> Json:
    return {"entries": list(TypedHistory(load_config()).newest_first())[:1000][::-1]}


def _folder(asked: ApiRequest) -> Path:
    """Return the folder of the query's `session`, or else its `dir`."""
    if session_id := asked.query.get("session"):
        return reading.folder_of(summaries.existing(session_id))
    return asked.folder(asked.query.get("dir"))


@route("GET", "/api/completions")
def completions(asked: ApiRequest) -> Json:
    state = SessionState()
    state.session_id, state.cwd = asked.query.get("session", ""), _folder(asked)
    if feed := asked.hub.watched(state.session_id):
        state.commands = feed.state.commands
    if not state.commands:
        from chi.worker.built_in_commands import built_in_commands

        state.commands = built_in_commands()
    word, choices = Completions(state).after(asked.query.get("before", ""))
    return {"word": word, "choices": [one for one in choices if one[0] not in TERMINAL_ONLY]}


@route("GET", "/api/memories")
def list_memories(asked: ApiRequest) -> Json:
    session_id = asked.query.get("session")
    found = summaries.summary(summaries.existing(session_id)) if session_id else {}
    return memories.listed(
        _folder(asked), found.get("muted_memory_names", ()), found.get("model_name")
    )


@route("GET", "/api/memories/{scope}/{name:path}")
def read_memory(asked: ApiRequest) -> Json:
    return memories.read(_folder(asked), **asked.path)


@route("PUT", "/api/memories/{scope}/{name:path}")
def save_memory(asked: ApiRequest) -> Json:
    fields, (scope, name) = asked.fields, (asked.path["scope"], asked.path["name"])
    description, version = fields.get("description", ""), fields.get("version", "")
    return memories.save(_folder(asked), scope, name, fields.text("text"), description, version)


@route("DELETE", "/api/memories/{scope}/{name:path}")
def remove_memory(asked: ApiRequest) -> Json:
    return {"status": "deleted", "detail": memories.remove(_folder(asked), **asked.path)}
