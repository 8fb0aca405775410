"""Routes for the desktop panel. Each send takes a `line`, and the `text` that it is about."""

from __future__ import annotations

from chi.client.session import SessionClient
from chi.config.load import load_config
from chi.core.text import quoted_above, well_formed
from chi.frontends.web.replies import Json, Refusal
from chi.frontends.web.routes.table import ApiRequest, route
from chi.frontends.web.routes.turns import checked_prompt
from chi.services.desktop import clips
from chi.sessions.inbox import Note


def _composed(asked: ApiRequest) -> str:
    text = quoted_above(asked.fields.get("text", ""), asked.fields.get("line", ""))
    if not text:
        raise Refusal(400, "missing_fields", "there is nothing to send")
    return well_formed(text)


@route("DELETE", "/api/desktop/clips/{name}")
def take_clip(asked: ApiRequest) -> Json:
    if (text := clips.take(asked.path["name"])) is None:
        raise Refusal(404, "not_found", "that text has been taken; use the launcher again")
    return {"text": text}


@route("POST", "S/desktop/message", status=202)
def message(asked: ApiRequest) -> Json:
    """`key` makes a resend safe."""
    session, text = SessionClient(asked.own_session, "desktop"), checked_prompt(_composed(asked))
    return {"enqueued_id": session.send(text, key=asked.fields.get("key", "") or None).input_id}


@route("POST", "S/desktop/note", status=202)
def note(asked: ApiRequest) -> Json:
    return {"live": asked.client.leave_note(Note(_composed(asked), "desktop"))}


@route("POST", "/api/desktop/broadcast")
def broadcast(asked: ApiRequest) -> Json:
    from chi.services.broadcast import sending

    sending.refuse_in_a_session()
    return sending.send(sending.decide(load_config(), _composed(asked)))
