"""The models to choose from."""

from __future__ import annotations

import asyncio
from typing import Any

from chi.config.load import load_config
from chi.models.catalog.known import known_models
from chi.models.setup.overview import overview

_TIMEOUT_SECONDS = 4


async def choices() -> dict[str, Any]:
    """List the models. If a host is slow, the cached lists are used instead."""
    config = load_config()
    try:
        groups = await asyncio.wait_for(overview(config), _TIMEOUT_SECONDS)
        notes = {row.ref: row.note for group in groups for row in group.models}
        problems = [f"{group.host}: {group.error}" for group in groups if group.error]
    except TimeoutError:
        notes = dict.fromkeys(known_models(config), "")
        problems = ["a host was slow to list its models"]
    parts = ((name, *name.partition(":")) for name in notes)
    return {
        "default": config.text("default.model") or None,
        "models": [
            {"name": name, "host": host if id else None, "id": id or name, "note": notes[name]}
            for name, host, _, id in parts
        ],
        **({"warning": "; ".join(problems)} if problems else {}),
    }
