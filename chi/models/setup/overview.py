"""Every model that the user can reach, for `chi models` and `/models`."""

from __future__ import annotations

from typing import NamedTuple

from chi.config.host_entries import EMBEDDED
from chi.config.hosts import ModelRef
from chi.config.load import Config
from chi.core.text import one_line
from chi.models.catalog.known import discovery_hosts, keyed_providers, own_hosts
from chi.models.catalog.list_hosts import HostListing, ask_hosts
from chi.models.embedded.files import PRESETS, needs_download

_SHOWN_PER_HOST = 20


class ListedModel(NamedTuple):
    # The name that `--model` takes.
    ref: str
    window_tokens: int | None = None
    note: str = ""


class HostModels(NamedTuple):
    host: str
    address: str
    models: list[ListedModel]
    error: str | None = None


async def overview(
    config: Config, text: str = "", *, fresh: bool = False, seconds: float | None = None
) -> list[HostModels]:
    """Each host's models whose reference contains `text`."""
    own = own_hosts(config)
    nearby = [] if own else discovery_hosts(config)
    listings = await ask_hosts(
        config, [*own, *nearby, *keyed_providers(config)], fresh=fresh, seconds=seconds
    )
    # A discovery port with no model server on it is not worth a line.
    groups = [
        _group(each)
        for each in listings
        if each.host not in nearby or not each.error or each.error.kind == "auth"
    ]
    groups.append(HostModels(EMBEDDED, "this machine", [_preset(name) for name in PRESETS]))
    wanted = text.casefold()
    return [
        group._replace(models=[row for row in group.models if wanted in row.ref.casefold()])
        for group in groups
    ]


def _group(listing: HostListing) -> HostModels:
    host = listing.host
    rows = [
        ListedModel(f"{host.name}:{name}", facts.window) for name, facts in listing.models.items()
    ]
    return HostModels(host.name, host.address, rows, str(listing.error) if listing.error else None)


def _preset(name: str) -> ListedModel:
    preset = PRESETS[name]
    state = f"{preset.size} download" if needs_download(name) else "downloaded"
    return ListedModel(f"{EMBEDDED}:{name}", None, f"{preset.title}, {state}")


def as_text(groups: list[HostModels], current: ModelRef | None, *, filtered: bool) -> str:
    """Format the list, with `*` before `current`. Long lists are cut unless `filtered`."""
    lines = []
    for group in groups:
        if filtered and not (group.models or group.error):
            continue
        lines.append(f"{group.host} ({group.address})")
        shown = group.models if filtered else group.models[:_SHOWN_PER_HOST]
        width = max((len(row.ref) for row in shown), default=0)
        for row in shown:
            mark = "*" if current and row.ref == current.qualified else " "
            note = f"{row.window_tokens:,} tokens" if row.window_tokens else row.note
            lines.append(f"{mark} {one_line(row.ref):<{width}}  {note}".rstrip())
        if hidden := len(group.models) - len(shown):
            lines.append(f"  and {hidden} more; add part of a name to search them")
        if not group.models:
            lines.append(f"  {group.error or 'no models'}")
    return "\n".join(lines) or "no model matches"
