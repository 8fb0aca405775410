"""The JSON of `chi models` and `chi sessions list`: samagotchi's shapes, with keys added."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any

from chi.config.host_entries import EMBEDDED, default_host
from chi.config.hosts import ModelRef, aliases, resolve_model
from chi.config.load import Config
from chi.core.errors import ConfigError

if TYPE_CHECKING:
    from chi.client.listing import SessionInfo
    from chi.models.setup.overview import HostModels


def session(one: SessionInfo) -> dict[str, Any]:
    from chi.client.listing import context_percent, recap_line
    from chi.sessions.sidecar import Sidecar

    relay, percent = one.relayed_to or {}, context_percent(Sidecar(one.id))
    return one.to_json() | {
        "relayed_to": str(relay.get("parent_short") or relay.get("parent_id") or "")[:8] or None,
        "ctx_pct": None if percent is None else round(percent, 1),
        "recap": one.recap and recap_line(one.recap),
    }


def models(config: Config, groups: list[HostModels], default: ModelRef | None) -> dict[str, Any]:
    """Build the JSON of `chi models`.

    The default host's models get a bare id where that is clear.
    """
    usual = default_host(config).name
    rows = []
    for group in (group for group in groups if group.host != EMBEDDED):
        for row in group.models:
            model_id = row.ref.partition(":")[2]
            name = model_id if group.host == usual and ":" not in model_id else row.ref
            rows.append({"name": name, "host": group.host, "id": model_id})
    named = []
    for alias in aliases(config):
        with suppress(ConfigError):  # Skip an alias whose host is disabled or gone.
            ref = resolve_model(config, alias)
            named.append({"name": alias, "ref": ref.name, "host": ref.host.name})
    return {
        "default": default and default.name,
        **({"default_typed": default.typed} if default and default.typed else {}),
        "default_host": usual,
        "models": rows,
        "aliases": named,
        "warnings": [group.error for group in groups if group.error],
        "hosts": [
            one._asdict() | {"models": [row._asdict() for row in one.models]} for one in groups
        ],
    }


def model_names(listed: dict[str, Any], text: str) -> str:
    names = [listed["default"] or "", *(row["name"] for row in listed["models"])]
    names += [f"{alias['name']} -> {alias['ref']}" for alias in listed["aliases"]]
    found = {row["name"] for row in listed["models"]}
    wanted = (name for name in names if name in found or text.casefold() in name.casefold())
    return "\n".join(dict.fromkeys(filter(None, wanted)))
