"""Choosing a new session's model, even on a machine with no config, no key and no server."""

from __future__ import annotations

from collections.abc import Callable

from chi.config.hosts import TINY, ModelRef, resolve_model
from chi.config.load import Config
from chi.config.model_options import model_warnings
from chi.core.errors import ConfigError
from chi.models.catalog.known import discovery_hosts, own_hosts

Say = Callable[[str], None]

TINY_MODEL_NOTICE = (
    f"{TINY} is a small model, for simple chores; for a better one, "
    "pass --model embedded:default (2.5 GB) or run `chi bootstrap` for your own server"
)


def choose_model(config: Config, name: str | None, *, interactive: bool, say: Say) -> ModelRef:
    """Return the model that `name` or the config gives. Failing that, find or download one.

    `interactive` allows questions on the terminal. `say` takes lines for stderr.
    """
    for warning in model_warnings(config):
        say(warning)
    if name := name or config.text("default.model"):
        ref = resolve_model(config, name)
        if ref.host.name == "default" and not own_hosts(config):
            if not discovery_hosts(config) and config.text("default.model") != name:
                raise ConfigError(
                    f"no host is set for '{name}'; add one with `chi bootstrap`, "
                    "or name it, as in local-8080:MODEL"
                )
            ref = _discover(config, say, ref) or ref
    elif found := _discover(config, say):
        ref = found
    elif interactive:
        from chi.models.setup.menu import choose_from_menu

        ref = choose_from_menu(config, say)
    else:
        ref = resolve_model(config, TINY)
    if ref.host.embedded:
        ref = _ready(config, ref, interactive, say)
    return ref


def _discover(config: Config, say: Say, wanted: ModelRef | None = None) -> ModelRef | None:
    """Find a model on a local server that is already running. With `wanted`, look only for that."""
    own = [host for host in own_hosts(config) if not host.remote]
    hosts = [*own, *discovery_hosts(config)]
    if not hosts:
        return None
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    from chi.models.catalog.list_hosts import ask_hosts

    # Use another thread, because the caller's may be running an event loop already.
    with ThreadPoolExecutor(1) as thread:
        listings = thread.submit(asyncio.run, ask_hosts(config, hosts)).result()
    for listing in listings:
        choices = listing.chat_models
        if wanted:
            choices = [
                name for name in (wanted.id, f"{wanted.id}:latest") if name in listing.models
            ]
        if choices:
            ref = resolve_model(config, f"{listing.host.name}:{choices[0]}")
            others = " (`chi models` lists the others)" if len(choices) > 1 else ""
            say(f"using {ref.name} on the server at {listing.host.address}{others}")
            return ref
    if own:
        problem = listings[0].error or f"the server at {own[0].address} lists no model"
        raise ConfigError(f"default.model is not set, and {problem}")
    for listing in listings:
        if listing.error and listing.error.kind in ("auth", "server") and not wanted:
            say(f"passing over a server: {listing.error}")
    return None


def _ready(config: Config, ref: ModelRef, interactive: bool, say: Say) -> ModelRef:
    from chi.models.embedded.download import DownloadError, ensure_model

    if ref.name == TINY:
        # Keep the download quiet for a script, so that it gets only the one line below.
        ensure_model(ref.id, say if interactive else lambda _: None)
        say(TINY_MODEL_NOTICE)
        return ref
    try:
        ensure_model(ref.id, say)
    except DownloadError as error:
        if not interactive:
            raise DownloadError(f"{error}; --model {TINY} is a small one to try") from error
        from chi.models.setup.menu import offer_tiny

        offer_tiny(error, say)
        return _ready(config, resolve_model(config, TINY), interactive, say)
    return ref
