"""`chi bootstrap`."""

from __future__ import annotations

import asyncio
import sys
from contextlib import suppress

import click

from chi.cli.output import say, warn
from chi.config.edit import edited, set_values
from chi.config.load import Config, load_config
from chi.core import paths
from chi.core.errors import ChiError, ModelError, UsageError
from chi.core.events import Event, Notice
from chi.core.text import nearest, plural
from chi.models.setup import bootstrap, menu
from chi.models.setup.bootstrap import ConfigUpdate, FoundServer


@click.command("bootstrap", epilog="Example: chi bootstrap 192.168.1.20:8080")
@click.argument("target", required=False)
@click.option("--name", help="The host's name in config.yml.")
@click.option("--model", metavar="ID", help="Which of the server's models to use.")
@click.option("--key-env", metavar="VAR", help="The variable that holds the server's key.")
@click.option("--no-test", is_flag=True, help="Send no test message.")
@click.option("--dry-run", is_flag=True, help="Show what would be written, and write nothing.")
def command(
    target: str | None,
    name: str | None,
    model: str | None,
    key_env: str | None,
    no_test: bool,
    dry_run: bool,
) -> None:
    """Add a model server to config.yml.

    TARGET is host[:port], a URL, or one of openai, anthropic and openrouter.
    Without one, chi looks for a server on this machine.
    """
    config = load_config()
    found = _examine(config, target or _scan(config), key_env)
    say(f"found: {found.kind} at {found.host.url}, with {plural(len(found.models), 'model')}")
    model = _choose_model(found, model)
    config_update = bootstrap.config_update(config, found, model, name)
    say(f"model: {config_update.model}")
    failure = None
    if not no_test:
        try:
            seconds = asyncio.run(bootstrap.try_chat(config, found.host, model, _say_notice))
            say(f"test: answered in {seconds:.1f} s")
        except ModelError as error:
            failure = ChiError(f"the test message failed: {error}")
    _write(config_update, dry_run)
    if failure:
        raise failure
    if not dry_run:
        _offer_dev_bundle()
        is_default = load_config().text("default.model") == config_update.model
        say("next: chi" if is_default else f"next: chi --model {config_update.model}")


def _can_ask() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def _scan(config: Config) -> str:
    urls = asyncio.run(bootstrap.scan(config))
    if not urls:
        ports = ", ".join(config.words("discovery.ports"))
        raise ChiError(
            f"no model server answers on this machine (discovery.ports: {ports}); "
            "start one, or name one: chi bootstrap HOST:PORT"
        )
    if len(urls) > 1 and not _can_ask():
        raise UsageError(f"several servers answer; name one of {', '.join(urls)}")
    return menu.pick("server", urls)


def _examine(config: Config, target: str, key_env: str | None) -> FoundServer:
    try:
        return asyncio.run(bootstrap.examine(config, target, key_env))
    except bootstrap.KeyNeededError:
        if not _can_ask():
            raise
    variable = menu.ask("The server wants a key. Name the variable that holds it", None)
    return asyncio.run(bootstrap.examine(config, target, variable))


def _choose_model(found: FoundServer, asked: str | None) -> str:
    models = found.models
    if asked:
        # llama.cpp serves its one model under any name.
        if models and found.kind != "llama.cpp" and not {asked, f"{asked}:latest"} & set(models):
            guess = nearest(asked, models)
            hint = f"; did you mean '{guess}'?" if guess else ""
            warn(f"the server doesn't list '{asked}'{hint}")
        return asked
    if len(models) == 1 or _can_ask():
        return menu.pick("model", models)
    some = f": {', '.join(models[:20])}{', …' if models[20:] else ''}" if models else ""
    raise UsageError(f"choose a model with --model ID{some}")


def _say_notice(event: Event) -> None:
    if isinstance(event, Notice):
        say(f"test: {event.text}")


def _write(config_update: ConfigUpdate, dry_run: bool) -> None:
    file = paths.config_file()
    shown = paths.abbreviate(file)
    if not config_update.changes:
        say(f"config: {shown} has this server already")
    elif dry_run:
        say(f"config: would add to {shown}:\n\n{edited('', config_update.changes)}")
    else:
        existed = file.exists() and file.stat().st_size
        set_values(config_update.changes, backup=True)
        say(f"config: wrote {shown}" + (" (the old one is config.yml.bak)" if existed else ""))


def _offer_dev_bundle() -> None:
    """Offer the `dev` bundles. The system memories and `core` are on without being installed."""
    if not _can_ask():
        return
    from chi.bundles.catalog import record_of
    from chi.cli.bundle import install

    with suppress(click.Abort):
        if not record_of("dev") and click.confirm("Turn on the `dev` bundles too?", err=True):
            click.get_current_context().invoke(install, src="dev")
