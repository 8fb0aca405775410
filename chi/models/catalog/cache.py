"""What chi remembers of a server between runs. Deleting the file loses nothing."""

from __future__ import annotations

import time
from contextlib import suppress
from typing import Any

from chi.config.hosts import Host
from chi.core.errors import StorageError
from chi.core.files import read_json_object, write_json
from chi.models.catalog.entries import ModelFacts
from chi.models.loose_json import count, mapping, number

DAY = 24 * 3600


def listed(host: Host, max_age: float) -> dict[str, ModelFacts] | None:
    """Return the host's cached models, or None if the list is older than `max_age` seconds."""
    saved = read_json_object(host.catalog_file)
    if not _fresh(saved, max_age):
        return None
    return {name: _facts(mapping(entry)) for name, entry in mapping(saved.get("models")).items()}


def save_list(host: Host, models: dict[str, ModelFacts]) -> None:
    entries = {name: facts._asdict() for name, facts in models.items()}
    _save(host, read_json_object(host.catalog_file) | {"at": time.time(), "models": entries})


def learned(host: Host, model_id: str) -> dict[str, Any]:
    """Return what requests showed about a model in the last day, such as its `window`."""
    entry = mapping(mapping(read_json_object(host.catalog_file).get("learned")).get(model_id))
    return entry if _fresh(entry, DAY) else {}


def learn(host: Host, model_id: str, **facts: object) -> None:
    known = learned(host, model_id)
    if known | facts != known:
        saved = read_json_object(host.catalog_file)
        entry = {"at": time.time()} | known | facts
        _save(host, saved | {"learned": mapping(saved.get("learned")) | {model_id: entry}})


def _fresh(entry: dict[str, Any], max_age: float) -> bool:
    return 0 <= time.time() - (number(entry.get("at")) or 0) < max_age


def _facts(entry: dict[str, Any]) -> ModelFacts:
    tools, vision = (None if entry.get(k) is None else bool(entry[k]) for k in ("tools", "vision"))
    return ModelFacts(
        count(entry.get("window")), tools, vision, parameters=count(entry.get("parameters"))
    )


def _save(host: Host, data: dict[str, Any]) -> None:
    with suppress(StorageError):
        write_json(host.catalog_file, data, sync=False)
