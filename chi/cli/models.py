"""`chi models`."""

from __future__ import annotations

import asyncio
import sys

import click

from chi.cli import samagotchi_shapes
from chi.cli.options import positive_seconds
from chi.cli.output import say, say_json, warn
from chi.config.host_entries import EMBEDDED
from chi.config.hosts import ModelRef, resolve_model
from chi.config.load import Config, load_config
from chi.config.model_options import model_warnings
from chi.core.errors import ChiError, ConfigError
from chi.core.text import plural
from chi.models.embedded.lease import stop_engines
from chi.models.setup.overview import as_text, overview

_SECONDS_FOR_PROGRAMS = 4


@click.command("models", epilog="Example: chi models qwen")
@click.argument("text", default="")
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "json"], case_sensitive=False),
    default="text",
    help="json lists every model.",
)
@click.option(
    "--timeout", type=float, metavar="SECONDS", callback=positive_seconds, help="Wait for hosts."
)
@click.option("--stop-embedded", is_flag=True, help="End the embedded engine to free its memory.")
def command(text: str, output_format: str, timeout: float | None, stop_embedded: bool) -> None:
    """List each host's models, or those whose name contains TEXT."""
    if stop_embedded:
        say(f"stopped {plural(stop_engines(), 'engine')}")
        return
    config = load_config()
    for warning in (*config.warnings, *model_warnings(config)):
        warn(warning)
    for_person = output_format == "text" and sys.stdout.isatty()
    timeout = timeout or (None if for_person else _SECONDS_FOR_PROGRAMS)
    groups = asyncio.run(overview(config, text, fresh=True, seconds=timeout))
    if for_person:
        say(as_text(groups, _default(config), filtered=bool(text)))
    else:
        listed = samagotchi_shapes.models(config, groups, _default(config))
        for warning in listed["warnings"]:
            warn(warning)
        if output_format == "json":
            say_json(listed)
        elif names := samagotchi_shapes.model_names(listed, text):
            say(names)
    servers = [group for group in groups if group.host != EMBEDDED]
    if failed := [group.host for group in servers if group.error]:
        problem = f"could not list the models of {', '.join(failed)}"
        if len(failed) == len(servers):
            raise ChiError(problem)
        warn(problem)


def _default(config: Config) -> ModelRef | None:
    name = config.text("default.model")
    try:
        return resolve_model(config, name) if name else None
    except ConfigError as error:
        warn(f"default.model: {error}")
        return None
