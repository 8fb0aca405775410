"""What a person does to a session from a front end that holds no attachment to it."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from chi.client import delivery
from chi.client.browsing.reading import folder_of
from chi.client.connection import connect, find_worker
from chi.client.mentions import attach_files
from chi.client.results import Sent
from chi.config.load import load_config
from chi.core.errors import SessionError, UsageError
from chi.core.messages import ImageRef
from chi.guardrails.agents import is_agent
from chi.sessions import images as stored_images
from chi.sessions import inbox
from chi.sessions.sidecar import Sidecar

Json = dict[str, Any]
ImageError, keyed_id = stored_images.ImageError, inbox.keyed_id

_PEOPLE = ("web", "tui", "cli", "desktop")


class UnknownCommandError(UsageError):
    """The line is neither a session command nor a template."""


class NotLiveError(SessionError):
    """The session has no worker."""


def person_is_here() -> bool:
    """Not if this process was started from a known agent's shell."""
    return not is_agent(os.environ, True)


def wake(sidecar: Sidecar) -> None:
    connect(sidecar).close()


def send(
    sidecar: Sidecar,
    text: str,
    *,
    client_id: str | None = None,
    images: Sequence[Json] = (),
    key: str | None = None,
    queue: bool = False,
    typed: bool = False,
) -> tuple[str, list[str]]:
    """The input's id, and warnings. In `typed` text, templates and `@paths` count."""
    text, warnings = delivery.checked_text(text), list[str]()
    options: Json = {"client_id": client_id or "web", "key": key, "queue": queue}
    if client_id and not client_id.startswith(_PEOPLE):
        text = f"[Automatic input from {client_id}, not the user's]\n{text}"
        options |= {"origin": "context", "source": client_id}
    with connect(sidecar) as connection:
        if typed:
            # A template's arguments may mention files. Its own text attaches nothing.
            attached, files = attach_files(text, folder_of(sidecar), warnings.append)
            text = delivery.expanded(connection, text) + attached.removeprefix(text)
            images = [*images, *(keep_image(sidecar, file) for file in files)]
        if images:
            delivery.check_vision(sidecar)
        message = inbox.Input(text, images=images, **options)
        inbox.put_input(sidecar, message)
        delivery.wake(connection, Sent(sidecar.id, message.id))
    return message.id, warnings


def start_command(sidecar: Sidecar, line: str, *, queue: bool = False) -> None:
    """Its result comes as a `CommandFinished`."""
    _command(sidecar, line, detach=True, queue=queue)


def run_command(sidecar: Sidecar, line: str, *, quiet: bool = True) -> str:
    """Its output, which no front end hears of if `quiet`. Its failure is raised."""
    return str(_command(sidecar, line, quiet=quiet)["text"])


def _command(sidecar: Sidecar, line: str, **fields: Any) -> Json:
    line = delivery.checked_text(line)
    with connect(sidecar) as connection:
        reply = connection.request("command", line=line, by_agent=not person_is_here(), **fields)
    if not reply["known"]:
        raise UnknownCommandError(f"unknown command {line.split()[0][:60]}; /help lists them")
    return reply


def answer(sidecar: Sidecar, question_id: str, selected: Sequence[str], text: str) -> bool:
    """False if that question doesn't wait, as when another client was first."""
    if (connection := find_worker(sidecar)) is None:
        raise NotLiveError(f"session {sidecar.short_id} has no worker, so no question waits")
    with connection:
        by_agent = not person_is_here()
        return delivery.answer(connection, question_id, selected, text, by_agent=by_agent)


def withdraw(sidecar: Sidecar, input_id: str) -> bool:
    with connect(sidecar) as connection:
        return bool(connection.request("withdraw", input=input_id)["withdrawn"])


def keep_image(sidecar: Sidecar, image: Any, name: str = "") -> Json:
    """`image` is its bytes or its path."""
    return stored_images.store_image(sidecar.path, image, load_config(), name).to_json()


def checked_images(sidecar: Sidecar, given: object) -> list[Json]:
    """References to images that the session has."""
    most = stored_images.MAX_PER_MESSAGE
    if not isinstance(given, list) or len(given) > most:
        raise UsageError(f"images is a list of at most {most} uploaded images")
    found = []
    for one in given:
        file = str(one.get("file")) if isinstance(one, Mapping) else ""
        if stored_images.load_image(sidecar.path, ImageRef(file)) is None:
            raise UsageError(f"the session has no image {file[:60]!r}; upload it first")
        sizes = {key: one[key] for key in ("width", "height", "bytes") if type(one.get(key)) is int}
        name = str(one.get("name") or "")[:200]
        found.append(ImageRef(file, name, image_type(file), sizes).to_json())
    return found


def image_type(file: str) -> str:
    return "image/" + re.sub(r".*\.", "", file).replace("jpg", "jpeg")
