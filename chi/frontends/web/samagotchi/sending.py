"""The routes that make a session, and send it messages and commands, in samagotchi's shapes."""

from __future__ import annotations

from chi.client import control
from chi.client.session import SessionClient
from chi.core.threads import in_thread
from chi.frontends.web.replies import Json
from chi.frontends.web.routes import sessions
from chi.frontends.web.routes.table import ApiRequest, route
from chi.frontends.web.routes.turns import checked_prompt, images_of, remember
from chi.frontends.web.samagotchi.events import ScriptEvents
from chi.frontends.web.stores import summaries
from chi.sessions.inbox import Input
from chi.sessions.sidecar import Sidecar

# A client id without one of these prefixes belongs to a program.
_PEOPLE = ("web", "tui", "cli", "desktop")


@route("POST", "/api/sessions", status=201)
async def create(asked: ApiRequest) -> Json:
    fields = asked.fields
    prompt = "" if fields.get("idle", False) else checked_prompt(fields.text("prompt"))
    made = await in_thread(lambda: sessions.create(asked))
    sidecar = Sidecar(made["id"])
    if preview := fields.get("preview", "").strip():
        await in_thread(lambda: control.rename(sidecar, preview[:120]))
    if prompt:
        await _send(asked, sidecar, prompt)
    # Workers listen on a Unix socket, so there is no port.
    return summaries.summary(sidecar) | made | {"bridge_port": None}


@route("POST", "S/turn", status=202)
async def turn(asked: ApiRequest) -> Json:
    return await _send(asked, asked.own_session, checked_prompt(asked.fields.text("prompt")))


async def _send(asked: ApiRequest, sidecar: Sidecar, prompt: str) -> Json:
    """Send a message that is never read as a command. One with images gets its own turn."""
    fields, images = asked.fields, images_of(asked, sidecar)
    client_id, key = fields.get("client_id", "")[:100] or None, fields.get("key", "") or None
    sent, text = Input(prompt, client_id, images=images, key=key), prompt
    session = SessionClient(sidecar, client_id or "web")
    options: Json = {"id": sent.id, "key": key, "queue": fields.get("queue", False) or bool(images)}
    if client_id and not client_id.startswith(_PEOPLE):
        text = f"[Automatic input from {client_id}, not the user's]\n{prompt}"
        options |= {"origin": "context", "source": client_id}
    about = {"enqueued_id": sent.id, "prompt": prompt, "images": images}
    await _announce(asked, sidecar, sent, "turn_enqueued", about)
    await in_thread(lambda: session.send(text, images, **options))
    await remember(asked, prompt)
    return {"status": "accepted", "enqueued_id": sent.id, "session_id": sidecar.id}


@route("POST", "S/command", status=202)
async def command(asked: ApiRequest) -> Json:
    session, fields = asked.client, asked.fields
    line, queue = fields.text("line").strip(), fields.get("queue", False)
    sent = Input(line, fields.get("client_id", "") or None)
    about = {"command_id": sent.id, "line": line}
    await _announce(asked, session.sidecar, sent, "command_queued", about)
    await in_thread(lambda: session.start_command(line, id=sent.id, queue=queue))
    await remember(asked, line)
    return {"status": "accepted", "command_id": sent.id, "session_id": session.sidecar.id}


async def _announce(asked: ApiRequest, to: Sidecar, sent: Input, kind: str, about: Json) -> None:
    """Tell scripts of an input before it is sent, so that this comes before its other events."""
    await (feed := asked.hub.feed(to.id)).wake()
    script = ScriptEvents.of(feed)
    script.senders[sent.id] = sent.client_id
    script.emit(kind, {**about, "client_id": sent.client_id})
