"""Messages, commands, answers and images for a session."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from chi.client import control, delivery
from chi.client.browsing import acting, reading
from chi.client.view.typed import TypedHistory
from chi.config.load import load_config
from chi.core.errors import ChiError, SessionError, UsageError
from chi.core.ids import new_id
from chi.core.threads import in_thread
from chi.frontends.web.replies import Json, Refusal, refusing
from chi.frontends.web.routes.table import Asked, route

if TYPE_CHECKING:
    from chi.client.browsing.summaries import Sidecar

_MAX_IMAGE_BYTES = 20 * 2**20


def checked_prompt(asked: Asked) -> str:
    prompt = asked.fields.text("prompt")
    with refusing(413, "too_large", ChiError):
        return delivery.checked_text(prompt)


async def deliver(asked: Asked, sidecar: Sidecar, prompt: str) -> Json:
    """`key`, `queue` and `typed` are chi's additions."""
    fields, feed = asked.fields, asked.hub.feed(sidecar.id)
    with refusing(400, "bad_images", UsageError):
        images = acting.checked_images(sidecar, fields.given.get("images") or [])
    client_id, key = fields.get("client_id", "")[:100] or None, fields.get("key", "") or new_id()
    queue, typed = fields.get("queue", False), fields.get("typed", False)
    script = await feed.wake()
    about = {"enqueued_id": acting.keyed_id(key), "client_id": client_id}
    script.enqueued({**about, "prompt": prompt, "images": images})
    input_id, warnings = await in_thread(
        lambda: acting.send(
            sidecar, prompt, client_id=client_id, images=images, key=key, queue=queue, typed=typed
        )
    )
    await _remember(asked, prompt)
    await feed.refresh()
    accepted = {"status": "accepted", "enqueued_id": input_id, "session_id": sidecar.id}
    return {**accepted, "warnings": warnings}


async def _remember(asked: Asked, text: str) -> None:
    if asked.fields.given.get("history"):
        with suppress(ChiError):  # It has been accepted by now.
            await in_thread(lambda: TypedHistory(load_config()).add(text))


@route("POST", "S/turn", status=202)
async def turn(asked: Asked) -> Json:
    return await deliver(asked, asked.own_session, checked_prompt(asked))


@route("POST", "S/command", status=202)
async def command(asked: Asked) -> Json:
    """With `wait`, the output is in the reply, and in no transcript."""
    sidecar, fields = asked.own_session, asked.fields
    line, feed = fields.text("line").strip(), asked.hub.feed(sidecar.id)
    script, queue = await feed.wake(), fields.get("queue", False)
    if fields.get("wait", False):
        text = await in_thread(lambda: acting.run_command(sidecar, line))
        await feed.refresh()
        return {"status": "ran", "output": text}
    about = {"command_id": new_id(), "client_id": fields.get("client_id", "") or None, "line": line}
    script.command_queued(about)
    try:
        await in_thread(lambda: acting.start_command(sidecar, line, queue=queue))
    except ChiError:
        script.command_refused(about)
        raise
    await _remember(asked, line)
    return {"status": "accepted", "command_id": about["command_id"], "session_id": sidecar.id}


@route("POST", "S/rewind")
async def rewind(asked: Asked) -> Json:
    """To `before` an item's turn; `what` is both, chat or files."""
    sidecar, fields = asked.own_session, asked.fields
    number = await in_thread(lambda: reading.turn_number(sidecar, fields.text("before")))
    line, feed = f"/rewind {number} {fields.get('what', 'both')}", asked.hub.feed(sidecar.id)
    await feed.wake()
    return {"output": await in_thread(lambda: acting.run_command(sidecar, line, quiet=False))}


@route("POST", "S/wake")
async def wake(asked: Asked) -> Json:
    await asked.hub.feed(asked.own_session.id).wake()
    return {"status": "awake"}


def _answer(asked: Asked, selected: list[str], text: str) -> None:
    sidecar, question_id = asked.own_session, asked.fields.text("id")
    try:
        answered = acting.answer(sidecar, question_id, selected, text)
    except (UsageError, SessionError) as error:
        if type(error) in (UsageError, SessionError):
            raise Refusal(400, "invalid_answer", str(error)) from error
        raise
    if not answered:
        raise Refusal(409, "question_not_pending", "that question has been answered already")


@route("POST", "S/answer")
def answer(asked: Asked) -> Json:
    given, text = asked.fields.given.get("selected") or [], asked.fields.get("freeform", "")
    selected = list(map(str, given if isinstance(given, list) else [given]))
    if not (selected or text.strip()):
        raise Refusal(400, "invalid_answer", "give selected or freeform, or dismiss the question")
    _answer(asked, selected, text.strip())
    return {"status": "answered"}


@route("POST", "S/question/dismiss")
def dismiss(asked: Asked) -> Json:
    _answer(asked, [], "")
    return {"status": "dismissed"}


@route("POST", "S/cancel", status=202)
def cancel(asked: Asked) -> Json:
    if not control.cancel(asked.own_session, asked.fields.get("reason", "user")[:100]):
        raise Refusal(409, "not_running", "no turn is running")
    return {"status": "cancel_requested"}


@route("DELETE", "S/queued/{input}")
def withdraw(asked: Asked) -> Json:
    if not acting.withdraw(asked.own_session, asked.path["input"]):
        raise Refusal(409, "taken", "the session has taken that message up already")
    return {"status": "withdrawn"}


@route("POST", "S/images", status=201, limit=_MAX_IMAGE_BYTES)
def upload(asked: Asked) -> Json:
    return acting.keep_image(asked.session, asked.body, asked.query.get("name", "")[:200])
