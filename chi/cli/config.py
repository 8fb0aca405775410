"""`chi config`."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

import click

from chi.cli.options import complete_model, format_option
from chi.cli.output import say, say_json, warn
from chi.config import keys
from chi.config.load import Config, convert, load_config
from chi.config.secrets import MASK
from chi.config.settings import FREE_SECTIONS, SETTINGS
from chi.config.yaml_file import parse_mapping
from chi.core import paths
from chi.core.errors import ChiError, ConfigError, UsageError
from chi.core.files import read_text
from chi.core.text import one_line
from chi.memory.catalog import aligned
from chi.project.setup import ProjectSetup
from chi.secrets.masking import mask

_NAME = "chi config"
# The keys under which config.yml may hold a key or a token as plain text.
_SECRET_PLACES = r"\.(headers|env)\.|(key|token|secret|password)$"
# Only values like these are parsed as YAML, which would read `a #1` as a comment and `1:30` as a
# number.
_YAML_VALUE = r"""(?s)\s*[\[{"'].*|true|false|-?(0|[1-9]\d*)(\.\d+)?"""


def _complete_key(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    return [key for key in (*SETTINGS, *FREE_SECTIONS) if key.startswith(start)]


def _complete_value(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    setting = SETTINGS.get(context.params.get("key") or "")
    if setting is None:
        return []
    if setting.key == "default.model":
        return complete_model(context, parameter, start)
    words = ("true", "false") if setting.kind is bool else setting.choices
    return [word for word in words if word.startswith(start)]


_key_argument = click.argument("key", shell_complete=_complete_key)


@click.group("config", epilog="Example: chi config set default.model qwen3:8b")
def command() -> None:
    """Read and change config.yml. Its comments and layout are kept."""


@command.command("get", epilog="Example: chi config get retry.max")
@_key_argument
@format_option("text", "json")
def get(key: str, output_format: str) -> int:
    """Print the value in force, and on stderr where it comes from. Exit 1 if there is none."""
    config = load_config()
    found = keys.entry(_project(config).applied_to(config) if key in SETTINGS else config, key)
    if output_format == "json":
        say_json(found._replace(value=_plain(found.value))._asdict())
    elif found.value is None:
        warn(f"{_NAME}: {key} is not set")
    else:
        say(_shown(found.value))
        warn(f"(from {found.source})" if found.source != "default" else "(the default)")
    return 1 if found.value is None else 0


@command.command("list", epilog="Example: chi config list --changed")
@click.option("--changed", is_flag=True, help="Leave out the defaults.")
@format_option("text", "json")
def list_entries(changed: bool, output_format: str) -> None:
    """Show each value in force and where it comes from. Secrets are hidden."""
    config = load_config()
    project = _project(config)
    ignored = map(project.untrusted_warning, project.untrusted)
    for problem in (*_problems(config), *project.problems, *ignored):
        warn(f"Warning: {problem}")
    found = [
        one._replace(value=_hidden(one, config))
        for one in _entries(config, project)
        if not (changed and one.source == "default")
    ]
    if output_format == "json":
        say_json([one._asdict() for one in found])
    elif found:
        say(aligned([one.key, one.source, one_line(_shown(one.value))] for one in found))


@command.command(
    "set",
    epilog="Example: chi config set hosts.box.url http://box:8080/v1",
    context_settings={"ignore_unknown_options": True},
)
@_key_argument
@click.argument("value", shell_complete=_complete_value)
def set_value(key: str, value: str) -> None:
    """Check a value and write it. In a section such as hosts, it may be a YAML list or mapping."""
    _write(key, _parsed(key, value))
    _say_what_holds(key)


@command.command("unset", epilog="Example: chi config unset retry.max")
@_key_argument
def unset(key: str) -> None:
    """Remove a key from the file."""
    config = load_config()
    if keys.written_at(config, key) is None:
        keys.entry(config, key)  # This raises an error if there is no such key.
        warn(f"{_NAME}: {key} is not in the file")
    else:
        _write(key, None)
    if key in SETTINGS:
        _say_what_holds(key)


@command.command("edit", epilog="Example: EDITOR=nano chi config edit")
def edit() -> int:
    """Open the file in $VISUAL or $EDITOR, and check it afterwards."""
    from chi.cli.editor import chosen_editor, edit_file

    edit_file(
        chosen_editor(),
        paths.config_file(),
        "# chi's settings. `chi config list` shows them all.\n",
    )
    try:
        problems = _problems(load_config())
    except ConfigError as error:
        problems = [str(error)]
    for problem in problems:
        warn(problem)
    if problems:
        warn(f"{_NAME}: the file is as you saved it; chi config edit opens it again")
    return 1 if problems else 0


@command.command("path", epilog='Example: cat "$(chi config path)"')
def path() -> None:
    """Print where the file is, or would be."""
    say(str(paths.config_file()))


def _project(config: Config) -> ProjectSetup:
    return ProjectSetup.read(paths.current_folder(), config)


def _entries(config: Config, project: ProjectSetup) -> Iterator[keys.ConfigValue]:
    in_force = project.applied_to(config)
    for one in keys.entries(config):
        yield keys.entry(in_force, one.key) if one.key in SETTINGS else one
    for file in project.in_force:
        added = keys.project_entries(file.settings, file.name)
        # Leave out the digests of a server's scripts, which are chi's own record and no setting.
        yield from (one for one in added if ".trusted." not in one.key)


def _parsed(key: str, text: str) -> Any:
    if not text.strip():
        raise UsageError(f"the value is empty; chi config unset {key} removes the key")
    if key in SETTINGS:
        try:
            return _plain(convert(SETTINGS[key], text))
        except ValueError as error:
            raise UsageError(f"{key} {error}") from error
    if not keys.in_free_section(key):
        raise UsageError(keys.no_such_key(key))
    is_yaml = re.fullmatch(_YAML_VALUE, text)
    return parse_mapping(f"value: {text}", "the value")["value"] if is_yaml else text


def _write(key: str, value: Any) -> None:
    """Write a value, unless it would add a problem to those that the file already has."""
    from chi.config.edit import edited, set_values

    file, parts = paths.config_file(), keys.split_key(key)
    before = read_text(file) if file.exists() else ""
    changes = {parts: value}
    # `sandbox: true` is short for `sandbox: {enabled: true}`. Expand it, or the new key would
    # replace it.
    if parts[1:] and isinstance(switch := parse_mapping(before, str(file)).get(parts[0]), bool):
        changes = {parts[:1]: {"enabled": switch}, **changes}
    after = edited(before, changes)
    known = _problems(load_config())
    new = [one for one in _problems(Config(parse_mapping(after, str(file)))) if one not in known]
    if new and value is not None:
        problem = new[0].removeprefix("config: ").removesuffix("; ignoring it")
        raise ChiError(f"{problem}; nothing was changed")
    set_values(changes)
    for problem in new:
        warn(f"Warning: {problem}")


def _problems(config: Config) -> list[str]:
    from chi.config.hosts import resolve_model
    from chi.config.model_options import model_warnings
    from chi.guardrails.rulebook import RuleBook
    from chi.models.catalog.known import discovery_hosts

    problems = [
        *config.warnings,
        *RuleBook(config, (), "").problems,
        *_python_hook_problems(config),
    ]
    try:
        problems += model_warnings(config)
        discovery_hosts(config)
        if model := config.text("default.model"):
            resolve_model(config, model)
    except ConfigError as error:
        problems.append(str(error))
    return problems


def _python_hook_problems(config: Config) -> Iterator[str]:
    if config.raw("hooks"):
        from chi.plugin._events import EVENTS
        from chi.plugin._hook_files import of_config

        if not isinstance(config.raw("hooks"), dict):
            yield "config: `hooks` must hold events, each with a list of entries"
        for hook in of_config(config):
            if not hook.options.get("path"):
                yield f"config: hooks.{hook.event}: an entry needs a `command` or a `path`"
            elif hook.event not in EVENTS:
                yield f"config: hooks.{hook.event}: there is no such event"


def _say_what_holds(key: str) -> None:
    config = load_config()
    found = keys.entry(config, key)
    if found.source.startswith("$"):
        warn(f"{_NAME}: the file is saved, but {found.source} outranks it")
    say(f"{key}: {_shown(_hidden(found, config))}  ({found.source})")


def _hidden(found: keys.ConfigValue, config: Config) -> Any:
    is_secret = found.key not in SETTINGS and re.search(_SECRET_PLACES, found.key, re.IGNORECASE)
    return MASK if is_secret and "${" not in str(found.value) else mask(_plain(found.value), config)


def _plain(value: Any) -> Any:
    """Convert a value to plain JSON, which has no dates, and show 10.0 as 10."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return json.loads(json.dumps(value, default=str, skipkeys=True))


def _shown(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(_plain(value), ensure_ascii=False)
