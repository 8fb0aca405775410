"""Parts of one session."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from chi.client.history import read_page
from chi.client.mentions import excerpt
from chi.client.view.items import Answer, Call, Item
from chi.client.view.stored import ids_at
from chi.config.load import load_config
from chi.core import paths
from chi.core.errors import ChiError, UsageError
from chi.core.files import read_json_object
from chi.core.messages import MODEL, TOOL_RESPONSE
from chi.guardrails.places import inside, real
from chi.secrets.masking import Masker
from chi.sessions import inbox, returned, store
from chi.sessions.sidecar import Sidecar, names_in
from chi.sessions.skim import skim

Json = dict[str, Any]

_AROUND_LINES, _MOST_LINES = 20, 400


class NotThereError(ChiError):
    """The session has no such thing."""


def folder_of(sidecar: Sidecar) -> Path:
    return Path(skim(sidecar).working_directory)


def queued(sidecar: Sidecar) -> list[Json]:
    """The messages that no turn has taken yet."""
    found = []
    for path in inbox.input_files(sidecar):
        with suppress(OSError, ValueError):
            found.append(described(inbox.read_input(path)))
    return found


def handed_back(sidecar: Sidecar) -> list[Json]:
    """The messages of rolled-back turns."""
    return list(map(described, returned.messages(sidecar)))


def described(message: inbox.Input) -> Json:
    """`typed` is what belongs in a draft."""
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


def saved_recap(sidecar: Sidecar) -> Json | None:
    return read_json_object(sidecar.path / "recap.json") or None


def all_items(sidecar: Sidecar) -> list[Item]:
    return read_page(sidecar.id, limit=10**9).items


def last_answer(sidecar: Sidecar) -> str:
    answers = [item.text for item in read_page(sidecar.id).items if isinstance(item, Answer)]
    return answers[-1] if answers else ""


def find_call(sidecar: Sidecar, item_id: str) -> Call:
    page = read_page(sidecar.id)
    while True:
        for item in page.items:
            if item.id == item_id and isinstance(item, Call):
                return item
        if page.before is None:
            raise NotThereError("that call is no longer in the session")
        page = read_page(sidecar.id, page.before, 2000)


def turn_number(sidecar: Sidecar, item_id: str) -> int:
    """As `/rewind` and `/fork` count, for the turn that an item belongs to."""
    messages = store.load(sidecar).messages
    starts = (index for index, message in enumerate(messages) if message.starts_turn)
    for number, index in enumerate(starts, 1):
        if item_id.startswith(f"{ids_at(messages, index + 1).turn}:"):
            return number
    raise NotThereError("that message is no longer in the session")


def cited_lines(sidecar: Sidecar, name: str, first: int, last: int) -> Json:
    """Only of a file in the session's folder that the session cites, and never one of chi's."""
    record = store.load(sidecar)
    said = (one.content for one in reversed(record.messages) if one.role in (MODEL, TOOL_RESPONSE))
    citation = re.compile(rf"(?<![\w./-]){re.escape(name)}:\d")
    if not (name and any(map(citation.search, said))):
        raise NotThereError(f"nothing in this session cites {name[:200]}")
    cwd = real(record.working_directory)
    path = real(cwd / name)
    is_chis = any(inside(path, real(own)) for own in (paths.state_dir(), paths.config_dir()))
    if is_chis or not path.is_relative_to(cwd):
        raise UsageError(f"{name} is outside the session's folder, so the page won't show it")
    if not path.is_file():
        raise NotThereError(f"{name} is not a file in {paths.abbreviate(cwd)}")
    start, last = max(first - _AROUND_LINES, 1), min(max(first, last), first + _MOST_LINES)
    text = excerpt(name, path, range(start, last + _AROUND_LINES + 1))
    masker = Masker(load_config, cwd)
    masker.look_around(path.parent)
    lines = masker(text).removesuffix("\n").split("\n")
    if start + len(lines) <= first:
        raise NotThereError(f"{name} has no line {first}; it may have changed since")
    return {"path": name, "start": start, "lines": lines}
