"""The first run's questions on a terminal."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress

import click

from chi.config.edit import Changes, set_values
from chi.config.host_entries import EMBEDDED
from chi.config.hosts import ModelRef, resolve_model
from chi.config.load import Config, load_config
from chi.core import paths
from chi.core.errors import ChiError, UsageError
from chi.core.questions import Question
from chi.core.text import printable
from chi.models.embedded.download import DownloadError, ensure_model
from chi.models.embedded.files import PRESETS
from chi.models.setup import bootstrap

_SHOWN_CHOICES = 20


def choose_from_menu(config: Config, say: Callable[[str], None]) -> ModelRef:
    """Ask the user for a model until a choice works, and save it in config.yml."""
    _show("No model is set, and no model server is running here. Choose one to download:\n")
    for number, preset in enumerate(PRESETS.values(), 1):
        _show(f"  {number}  {preset.title:<18} {preset.size:>7}  {preset.about}")
    _show("\nOr type the URL of a server, such as http://192.168.1.20:8080/v1\n")
    numbered = {str(number): name for number, name in enumerate(PRESETS, 1)}
    while True:
        answer = ask("Model", "1")
        preset_name = numbered.get(answer, answer.lower().removeprefix(f"{EMBEDDED}:"))
        if preset_name in PRESETS:
            name = _download(preset_name, say)
            return _save({("default", "model"): name}, name, say)
        if not any(mark in answer for mark in ".:") and answer != "localhost":
            _show(f"Type a number from 1 to {len(PRESETS)}, or a URL.")
            continue
        try:
            found = asyncio.run(bootstrap.examine(config, answer, None))
            config_update = bootstrap.config_update(
                config, found, pick("model", found.models), None
            )
        except ChiError as error:
            say(str(error))
        else:
            return _save(config_update.changes, config_update.model, say)


def pick(noun: str, choices: Sequence[str]) -> str:
    """Ask for one of `choices`, by number or by name. With no choices, accept any text."""
    if len(choices) == 1:
        return choices[0]
    for number, name in enumerate(choices[:_SHOWN_CHOICES], 1):
        _show(f"  {number:>2}  {name}")
    if (hidden := len(choices) - _SHOWN_CHOICES) > 0:
        _show(f"      and {hidden} more, which you can type by name")
    while True:
        answer = ask(f"Which {noun}", "1" if choices else None)
        if answer and not choices:
            return answer
        with suppress(UsageError):
            return Question(noun, tuple(choices)).choose([answer])[0]
        _show(f"Type a {noun}'s number or its name.")


def offer_tiny(error: DownloadError, say: Callable[[str], None]) -> None:
    """Offer the tiny model after a failed download. Raise an error if the user declines."""
    say(str(error))
    tiny = PRESETS["tiny"]
    if not ask(f"Use {tiny.title} ({tiny.size}) instead? y/n", "y").lower().startswith("y"):
        raise ChiError("no model was chosen; `chi bootstrap` sets up a server of your own")


def _download(preset_name: str, say: Callable[[str], None]) -> str:
    try:
        ensure_model(preset_name, say)
    except DownloadError as error:
        if preset_name == "tiny":
            raise
        offer_tiny(error, say)
        return _download("tiny", say)
    return f"{EMBEDDED}:{preset_name}"


def _save(changes: Changes, name: str, say: Callable[[str], None]) -> ModelRef:
    set_values(changes)
    say(f"saved {name} as default.model in {paths.abbreviate(paths.config_file())}")
    return resolve_model(load_config(), name)


def _show(line: str) -> None:
    click.echo(printable(line), err=True)


def ask(question: str, default: str | None) -> str:
    try:
        return str(click.prompt(question, default=default, err=True)).strip()
    except click.Abort:
        click.echo(err=True)
        raise KeyboardInterrupt from None
