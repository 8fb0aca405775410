"""`chi sessions stats`: a session's figures, without waking its worker."""

from __future__ import annotations

import json

import click

from chi.cli.options import session_argument
from chi.cli.output import say, say_json, warn
from chi.config.hosts import resolve_stored
from chi.config.load import load_config
from chi.core.errors import ConfigError
from chi.features.stats.analytics import Analytics
from chi.features.stats.text import stats_text
from chi.sessions import store
from chi.sessions.record import Record
from chi.sessions.sidecar import resolve
from chi.window import settings


@click.command("stats", epilog="Example: chi sessions stats 3ce9 --format json")
@session_argument()
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "json"], case_sensitive=False),
    default="text",
    help="json adds a record of each turn and tool call.",
)
def command(session_id: str, output_format: str) -> None:
    """Show a session's tokens, speed and cost."""
    sidecar = resolve(session_id)
    analytics = Analytics(sidecar)
    if output_format == "json":
        say_json(json.loads(b"".join(analytics.render())))
    else:
        say(stats_text(analytics.totals(), _llm_context(store.load(sidecar))))


def _llm_context(record: Record) -> str | None:
    """Summarise the session's `llm_context`, or return None if its host is no longer configured."""
    try:
        config = load_config()
        model = resolve_stored(config, *record.stored_model)
    except ConfigError:
        return None
    return settings.resolve(record.llm_context, model, config, warn).summary
