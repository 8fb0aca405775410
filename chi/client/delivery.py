"""Handing a session a message, a command or an answer."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from chi.client.connection import Connection, Json, WorkerGoneError, connect
from chi.client.results import Sent
from chi.core.errors import ChiError, SessionError, SessionNotFoundError, UsageError
from chi.sessions import outcomes
from chi.sessions.address import ANY_TURN
from chi.sessions.inbox import MAX_MESSAGE_BYTES, Input, check_size, put_input
from chi.sessions.sidecar import Sidecar


def deliver(sidecar: Sidecar, message: Input) -> Sent:
    """Wake the worker and queue the message, which is never read as a command."""
    with connect(sidecar) as connection:
        put_input(sidecar, message)
        return wake(connection, Sent(sidecar.id, message.id))


def wake(connection: Connection, sent: Sent) -> Sent:
    """Have the worker look at its inbox, for a sender that won't wait."""
    if not sent._is_command:
        try:
            connection.request("wake")
        except WorkerGoneError:
            _replace_worker(connection.sidecar)
    sent._warnings += filter(None, map(warning_in, connection.received()))
    return sent


def _replace_worker(sidecar: Sidecar) -> None:
    """The message is on disk. If no worker starts now, the next one finds it."""
    try:
        if not sidecar.stopped:
            connect(sidecar).close()
    except SessionNotFoundError:  # It was deleted, and the message with it.
        raise
    except ChiError:
        pass


def warning_in(frame: Json) -> str | None:
    if frame["type"] != "notice" or frame["level"] == "info":
        return None
    return f"{frame['source']}: {frame['text']}" if frame["source"] else str(frame["text"])


def checked_text(text: str) -> str:
    check_size(text, MAX_MESSAGE_BYTES, "message")
    if not (text := text.strip()):
        raise UsageError("the message is empty")
    return text


def send(
    connection: Connection,
    text: str,
    *,
    images: Sequence[str | os.PathLike[str]] = (),
    **options: Any,
) -> Sent:
    """Run `text` if it is a session command, else queue it. `options` are `Input`'s."""
    queue, key = options.get("queue"), options.get("key")
    ran = None if images else run_command(connection, text, queue=queue, key=key)
    if ran:
        return ran
    text = checked_text(expanded(connection, text))
    return enqueue(connection.sidecar, text, [Path(one) for one in images], **options)


def expanded(connection: Connection, text: str) -> str:
    """The message that `text` stands for if it names a template; else `text`."""
    if not text.startswith("/"):
        return text
    try:
        message: str | None = connection.request("expand", None, line=text)["text"]
    except UsageError as error:
        if "knows no" not in str(error):  # A worker that was started by release 0.1 says that.
            raise
        message = None
    return text if message is None else message


def enqueue(sidecar: Sidecar, text: str, images: Sequence[Path], **options: Any) -> Sent:
    message = Input(text, images=_store_images(sidecar, images) if images else (), **options)
    put_input(sidecar, message)
    return Sent(sidecar.id, message.id)


def run_command(
    connection: Connection, line: str, deadline: float | None = None, **fields: Any
) -> Sent | None:
    """None if the worker knows no such command. With `queue` it waits for a running turn."""
    if not line.startswith(("/", "!")):
        return None
    sent = Sent(connection.sidecar.id)
    sent._is_command = True
    try:
        reply = connection.request("command", deadline, line=line, **fields)
    except TimeoutError:
        sent._outcome = outcomes.plain(sent.session_id, "running", "the command is still running")
    except WorkerGoneError as error:
        advice = "the command may still take effect, so look before you repeat it"
        sent._outcome = outcomes.plain(sent.session_id, "worker_gone", f"{error}; {advice}")
    except ChiError as error:
        sent._outcome = outcomes.plain(sent.session_id, "error", str(error))
    else:
        if not reply["known"]:
            return None
        if reply["follows"] is None:
            sent._outcome = {
                "status": "command",
                "session_id": sent.session_id,
                "text": reply["text"],
            }
        elif reply["follows"] != ANY_TURN:
            sent.input_id = reply["follows"]
        sent._since = reply["since"]
    return sent


def check_images(images: Sequence[Path]) -> None:
    from chi.sessions.images import MAX_PER_MESSAGE, check_image

    if len(images) > MAX_PER_MESSAGE:
        raise UsageError(f"a message takes at most {MAX_PER_MESSAGE} images, not {len(images)}")
    for image in images:
        check_image(image)


def check_vision(sidecar: Sidecar) -> None:
    """Refuse a session whose model is known not to take images."""
    from chi.config.hosts import resolve_stored
    from chi.config.load import load_config
    from chi.models.faults import no_vision
    from chi.models.setup.probe import probe
    from chi.sessions.store import load

    config, record = load_config(), load(sidecar)
    ref = resolve_stored(config, *record.stored_model)
    if probe(config, ref).info.vision is False:
        raise SessionError(str(no_vision(ref)))


def _store_images(sidecar: Sidecar, images: Sequence[Path]) -> list[Json]:
    from chi.config.load import load_config
    from chi.sessions.images import store_image

    check_images(images)
    check_vision(sidecar)
    return [store_image(sidecar.path, image, load_config()).to_json() for image in images]


def answer(
    connection: Connection, question_id: str, options: Sequence[str], text: str, *, by_agent: bool
) -> bool:
    """False if that question is not the one waiting."""
    fields = {"question": question_id, "selected": list(options), "text": text}
    return bool(connection.request("answer", None, by_agent=by_agent, **fields)["answered"])
