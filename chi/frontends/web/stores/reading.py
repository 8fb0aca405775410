"""Reads parts of one session from disk."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import Any

from chi.client.view.items import Answer, Call, Command, Item, Notice, Prompt
from chi.client.view.stored import PAGE_MESSAGES, ids_at, page_of
from chi.config.load import load_config
from chi.core.errors import ChiError
from chi.core.files import read_json_object
from chi.core.messages import MODEL, TOOL_RESPONSE
from chi.secrets.masking import mask
from chi.sessions import inbox, returned, store
from chi.sessions.sidecar import Sidecar, names_in
from chi.sessions.skim import skim

Json = dict[str, Any]


class NotThereError(ChiError):
    """The session has no such item, image or source."""


def folder_of(sidecar: Sidecar) -> Path:
    return Path(skim(sidecar).working_directory)


def queued(sidecar: Sidecar) -> list[Json]:
    """Return the messages and commands that wait, with their secrets masked."""
    waiting = list(map(described, inbox.waiting_inputs(sidecar)))
    return mask(waiting, load_config(), folder_of(sidecar)) if waiting else []


def handed_back(sidecar: Sidecar) -> list[Json]:
    """Return the messages of rolled-back turns."""
    return list(map(described, returned.messages(sidecar)))


def described(message: inbox.Input) -> Json:
    """Convert an input to JSON. `typed` is the text to put back in the draft."""
    shown = {"client_id": message.client_id, "prompt": message.prompt, "images": message.images}
    return {"enqueued_id": message.id, **shown, "typed": message.typed or message.prompt}


def outputs(sidecar: Sidecar, since: float) -> list[str]:
    found = []
    for path in (sidecar.output / name for name in names_in(sidecar.output)):
        with suppress(OSError):
            if path.stat().st_mtime > since:
                found.append(path.read_text("utf-8", "replace"))
    return found


def timing(sidecar: Sidecar) -> Json:
    return read_json_object(sidecar.path / "analytics.json")


def find_call(sidecar: Sidecar, item_id: str) -> Call:
    record = skim(sidecar)
    for limit in (PAGE_MESSAGES, len(record.messages)):  # Most are near the end.
        for item in page_of(record, limit=limit).items:
            if item.id == item_id and isinstance(item, Call):
                return item
    raise NotThereError("that call is no longer in the session")


def turn_number(sidecar: Sidecar, item_id: str) -> int:
    """Return the number of an item's turn, as `/rewind` and `/fork` count."""
    messages = store.load(sidecar).messages
    starts = (index for index, message in enumerate(messages) if message.starts_turn)
    for number, index in enumerate(starts, 1):
        if item_id.startswith(f"{ids_at(messages, index + 1).turn}:"):
            return number
    raise NotThereError("that message is no longer in the session")


def best_match(sidecar: Sidecar, search: str) -> Item | None:
    """Return the item of the message that a search's snippet comes from."""
    from chi.sessions.search import hits

    record = store.load(sidecar)
    places = (hit.message for hit in hits(record, search) if hit.message is not None)
    if (index := next(places, None)) is None:
        return None
    # Such a page starts with the step or the prompt that the message belongs to.
    found = page_of(record, index + 1, 1).items
    role = record.messages[index].role
    kinds = {MODEL: (Answer, Call), TOOL_RESPONSE: (Call,)}.get(role, (Prompt, Notice, Command))
    matching = [item for item in found if isinstance(item, kinds)]
    return matching[0 if role == MODEL else -1] if matching else None
