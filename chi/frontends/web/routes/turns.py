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
from chi.sessions.inbox import checked_text
from chi.sessions.sidecar import Sidecar

_MAX_IMAGE_BYTES = 20 * 2**20
TERMINAL_ONLY = ("/detach", "/exit", "/quit", "/web")


def checked_prompt(text: str) -> str:
    with refusing(413, "too_large", ChiError):
        return checked_text(text)


def images_of(asked: ApiRequest, sidecar: Sidecar) -> list[Json]:
    with refusing(400, "bad_images", UsageError):
        return images.checked_references(sidecar, asked.fields.given.get("images") or [])


async def remember(asked: ApiRequest, text: str) -> None:
    """Add what was sent to the history of typed lines, if the request asks for that."""
    if asked.fields.given.get("history"):
        with suppress(ChiError):  # The message has been sent already.
            await in_thread(lambda: TypedHistory(load_config()).add(text))


@route("POST", "S/line", status=202)
async def typed_line(asked: ApiRequest) -> Json:
    """Submit a line that a person typed. `key` is its id, which makes a resend safe."""
    session, fields = asked.client, asked.fields
    text, key, queue = fields.text("line"), fields.text("key"), fields.get("queue", False)
    checked_prompt(text)
    if (line := read_line(text)).is_for_front_end:
        result = await in_thread(lambda: _run_for_page(session.sidecar, line))
    else:
        attached, corrects = images_of(asked, session.sidecar), fields.get("corrects", "") or None
        sent = await asked.with_worker(
            lambda: session.submit(text, images=attached, queue=queue, id=key, corrects=corrects)
        )
        result = {"warnings": sent.warnings}
    await remember(asked, text.rstrip())
    return {"warnings": [], **result}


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


@route("POST", "S/run")
async def run(asked: ApiRequest) -> Json:
    """Run the command of a button. With `wait`, its output is in the reply and in no transcript."""
    session, line = asked.client, asked.fields.text("line")
    act = session.command_output if asked.fields.get("wait", False) else session.start_command
    return {"output": await asked.with_worker(lambda: act(line))}


@route("POST", "S/rewind")
async def rewind(asked: ApiRequest) -> Json:
    """Rewind to before the turn of the item `before`. `what` is both, chat or files."""
    session, fields = asked.client, asked.fields
    number = await in_thread(lambda: reading.turn_number(session.sidecar, fields.text("before")))
    line = f"/rewind {number} {fields.get('what', 'both')}"
    return {"output": await asked.with_worker(lambda: session.command_output(line))}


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
def withdraw(asked: ApiRequest) -> Json:
    if not (withdrawn := asked.client.withdraw(asked.path["input"])):
        raise Refusal(409, "taken", "the session has taken that message up already")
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
