"""Messages, commands, answers and images for a session."""

from __future__ import annotations

from contextlib import suppress
from urllib.parse import quote

from chi.client import control
from chi.client.lines import Line, read_line
from chi.client.session import SessionClient
from chi.client.view.stored import last_answer
from chi.client.view.typed import TypedHistory
from chi.config.load import load_config
from chi.core.errors import ChiError, SessionError, UsageError
from chi.core.threads import in_thread
from chi.frontends.web.replies import Json, Refusal, refusing
from chi.frontends.web.routes.table import ApiRequest, route
from chi.frontends.web.stores import images, reading
from chi.sessions import returned
from chi.sessions.images import store_image
from chi.sessions.inbox import Input, checked_text
from chi.sessions.sidecar import Sidecar

_MAX_IMAGE_BYTES = 20 * 2**20
TERMINAL_ONLY = ("/detach", "/exit", "/quit", "/web")
# A client id without one of these prefixes belongs to a program.
_PEOPLE = ("web", "tui", "cli", "desktop")


def checked_prompt(text: str) -> str:
    with refusing(413, "too_large", ChiError):
        return checked_text(text)


def _images(asked: ApiRequest, sidecar: Sidecar) -> list[Json]:
    with refusing(400, "bad_images", UsageError):
        return images.checked_references(sidecar, asked.fields.given.get("images") or [])


async def deliver(asked: ApiRequest, sidecar: Sidecar, prompt: str) -> Json:
    """Send a message that is never read as a command. One with images gets its own turn."""
    fields, feed, attached = asked.fields, asked.hub.feed(sidecar.id), _images(asked, sidecar)
    client_id, key = fields.get("client_id", "")[:100] or None, fields.get("key", "") or None
    sent = Input(prompt, client_id, images=attached, key=key)
    text, session = prompt, SessionClient(sidecar, client_id or "web")
    options: Json = {
        "id": sent.id,
        "key": key,
        "queue": fields.get("queue", False) or bool(attached),
    }
    if client_id and not client_id.startswith(_PEOPLE):
        text = f"[Automatic input from {client_id}, not the user's]\n{prompt}"
        options |= {"origin": "context", "source": client_id}
    await feed.wake()
    feed.announce(sent)
    await in_thread(lambda: session.send(text, attached, **options))
    await _remember(asked, prompt)
    await feed.refresh()
    return {"status": "accepted", "enqueued_id": sent.id, "session_id": sidecar.id}


async def _remember(asked: ApiRequest, text: str) -> None:
    if asked.fields.given.get("history"):
        with suppress(ChiError):  # The message has been sent already.
            await in_thread(lambda: TypedHistory(load_config()).add(text))


@route("POST", "S/turn", status=202)
async def turn(asked: ApiRequest) -> Json:
    return await deliver(asked, asked.own_session, checked_prompt(asked.fields.text("prompt")))


@route("POST", "S/line", status=202)
async def typed_line(asked: ApiRequest) -> Json:
    """Submit a line that a person typed. `key` is its id, which makes a resend safe."""
    session, fields = asked.client, asked.fields
    text, key, queue = fields.text("line"), fields.text("key"), fields.get("queue", False)
    checked_prompt(text)
    if (line := read_line(text)).is_for_front_end:
        result = await in_thread(lambda: _run_for_page(session.sidecar, line))
    else:
        attached, corrects = _images(asked, session.sidecar), fields.get("corrects", "") or None
        await asked.hub.feed(session.sidecar.id).wake()
        sent = await in_thread(
            lambda: session.submit(text, images=attached, queue=queue, id=key, corrects=corrects)
        )
        result = {"enqueued_id": sent.input_id, "warnings": sent.warnings}
    await _remember(asked, text.rstrip())
    await asked.hub.changed(session.sidecar.id)
    return {"status": "accepted", "warnings": [], **result}


def _run_for_page(sidecar: Sidecar, line: Line) -> Json:
    """Run a front-end command. The result may tell the page where to `go` or what to `copy`."""
    match line.name, line.argument:
        case "/new" | "/clear", "":
            return {"go": "/"}
        case "/sessions" | "/resume", words:
            return {"go": f"/sessions?q={quote(words)}"}
        case "/copy", "":
            return {"copy": last_answer(sidecar.id)}
        case "/archive", "":
            control.archive(sidecar)
        case "/restart", "":
            control.restart(sidecar)
        case name, _ if name in TERMINAL_ONLY:
            advice = "Here, just close the tab: the session goes on."
            raise UsageError(f"{line.name} is for the terminal. {advice}")
        case _:
            raise line.misused()
    return {}


@route("POST", "S/command", status=202)
async def command(asked: ApiRequest) -> Json:
    """With `wait`, the output is in the reply, and in no transcript."""
    session, fields = asked.client, asked.fields
    line, feed = fields.text("line").strip(), asked.hub.feed(session.sidecar.id)
    await feed.wake()
    if fields.get("wait", False):
        text = await in_thread(lambda: session.command_output(line))
        await feed.refresh()
        return {"status": "ran", "output": text}
    sent = Input(line, fields.get("client_id", "") or None, queue=fields.get("queue", False))
    feed.announce(sent, is_command=True)
    await in_thread(lambda: session.start_command(line, id=sent.id, queue=sent.queue))
    await _remember(asked, line)
    return {"status": "accepted", "command_id": sent.id, "session_id": session.sidecar.id}


@route("POST", "S/rewind")
async def rewind(asked: ApiRequest) -> Json:
    """Rewind to before the turn of the item `before`. `what` is both, chat or files."""
    sidecar, fields = asked.own_session, asked.fields
    number = await in_thread(lambda: reading.turn_number(sidecar, fields.text("before")))
    line, feed = f"/rewind {number} {fields.get('what', 'both')}", asked.hub.feed(sidecar.id)
    await feed.wake()
    return {"output": await in_thread(lambda: asked.client.command_output(line))}


@route("POST", "S/wake")
async def wake(asked: ApiRequest) -> Json:
    await asked.hub.feed(asked.own_session.id).wake()
    return {"status": "awake"}


def _answer(asked: ApiRequest, selected: list[str], text: str) -> None:
    session, question_id = asked.client, asked.fields.text("id")
    try:
        answered = session.answer(question_id, selected, text)
    except (UsageError, SessionError) as error:
        if type(error) in (UsageError, SessionError):
            raise Refusal(400, "invalid_answer", str(error)) from error
        raise
    if not answered:
        raise Refusal(409, "question_not_pending", "that question has been answered already")


@route("POST", "S/answer")
def answer(asked: ApiRequest) -> Json:
    given, text = asked.fields.given.get("selected") or [], asked.fields.get("freeform", "")
    selected = list(map(str, given if isinstance(given, list) else [given]))
    if not (selected or text.strip()):
        raise Refusal(400, "invalid_answer", "give selected or freeform, or dismiss the question")
    _answer(asked, selected, text.strip())
    return {"status": "answered"}


@route("POST", "S/question/dismiss")
def dismiss(asked: ApiRequest) -> Json:
    _answer(asked, [], "")
    return {"status": "dismissed"}


@route("POST", "S/cancel", status=202)
def cancel(asked: ApiRequest) -> Json:
    """Cancel the turn. With `take_back`, the page's waiting messages are `withdrawn` too."""
    takes_back = asked.fields.get("take_back", False)
    session = asked.client if takes_back else SessionClient(asked.own_session)
    was_running, withdrawn = session.cancel(asked.fields.get("reason", "user")[:100])
    if not (was_running or withdrawn):
        raise Refusal(409, "not_running", "no turn is running")
    return {"status": "cancel_requested", "withdrawn": list(map(reading.described, withdrawn))}


@route("DELETE", "S/queued/{input}")
async def withdraw(asked: ApiRequest) -> Json:
    session = asked.client
    if not (withdrawn := await in_thread(lambda: session.withdraw(asked.path["input"]))):
        raise Refusal(409, "taken", "the session has taken that message up already")
    await asked.hub.changed(session.sidecar.id)
    return {"status": "withdrawn", **reading.described(withdrawn)}


@route("DELETE", "S/returned/{input}")
def dismiss_handed_back(asked: ApiRequest) -> Json:
    sidecar = asked.own_session
    for message in returned.messages(sidecar):
        if message.id == asked.path["input"]:
            returned.forget(sidecar, message)
    return {"status": "dismissed"}


@route("POST", "S/images", status=201, limit=_MAX_IMAGE_BYTES)
def upload(asked: ApiRequest) -> Json:
    name = asked.query.get("name", "")[:200]
    return store_image(asked.session.path, asked.body, load_config(), name).to_json()
