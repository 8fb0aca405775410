"""`chi mcp add`, `list` and `remove`: the MCP servers that chi's sessions use."""

from __future__ import annotations

import json
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from chi.cli.options import format_option
from chi.cli.output import say, say_json, warn
from chi.config.load import MCP_SERVERS, load_config
from chi.core import paths
from chi.core.errors import ChiError, UsageError
from chi.core.files import write_atomic
from chi.memory.catalog import aligned
from chi.project import trust
from chi.project.files import SCRIPT_ENDINGS, parse_mcp_json, read_project_file, read_project_text
from chi.project.places import CONFIG_FILE, MCP_FILE, project_top
from chi.project.setup import ProjectSetup
from chi.secrets.masking import mask

_scope_option = click.option(
    "-s",
    "--scope",
    type=click.Choice(("user", "project")),
    help="Your config.yml, or this project's .mcp.json.",
)


@click.command("add", epilog="Example: chi mcp add files -- my-server --stdio")
@click.argument("name")
@click.argument("words", metavar="URL | -- COMMAND...", nargs=-1, required=True)
@_scope_option
@click.option("-e", "--env", metavar="NAME=VALUE", multiple=True, help="For a command.")
@click.option("-H", "--header", metavar="'NAME: VALUE'", multiple=True, help="For a URL.")
@click.option(
    "-t", "--transport", type=click.Choice(("stdio", "http", "sse")), help="If not the usual one."
)
def add(
    name: str,
    words: tuple[str, ...],
    scope: str | None,
    env: tuple[str, ...],
    header: tuple[str, ...],
    transport: str | None,
) -> None:
    """Add a server for sessions to use. It is yours, unless --scope is project."""
    if not re.fullmatch(r"[\w.-]+", name):
        raise UsageError("a server's name may have only letters, digits, ., - and _")
    if scope != "project":
        words = _with_absolute_scripts(words)
    entry = _entry(words, _pairs(env, "=", "--env"), _pairs(header, ":", "--header"), transport)
    if name in (_project_servers() if scope == "project" else _own_servers()):
        raise ChiError(f"there is a server {name} already; chi mcp remove {name} removes it")
    say(f"Added {name} to {_save(scope or 'user', name, entry)}. /mcp in a session tries it.")


@click.command("remove", epilog="Example: chi mcp remove files")
@click.argument("name")
@_scope_option
def remove(name: str, scope: str | None) -> None:
    """Remove a server."""
    if scope != "project" and name in _own_servers():
        scope = "user"
    elif scope != "user" and name in _project_servers():
        scope = "project"
    elif any(row["name"] == name and row["from"] == CONFIG_FILE for row in _rows()):
        raise ChiError(f"{name} is set in {CONFIG_FILE}; remove it there")
    else:
        raise ChiError(f"there is no server {name}; see: chi mcp list")
    say(f"Removed {name} from {_save(scope, name, None)}.")


@click.command("list", epilog="Example: chi mcp list")
@format_option("text", "json")
def list_servers(output_format: str) -> None:
    """List your servers and this project's. None is started."""
    rows = mask(list(_rows()), load_config())
    if output_format == "json":
        say_json(rows)
    elif rows:
        say(aligned([row["name"], row["from"], row["state"], row["runs"]] for row in rows))
    else:
        warn("There is no MCP server yet. To add one: chi mcp add NAME -- COMMAND")


def _with_absolute_scripts(words: tuple[str, ...]) -> tuple[str, ...]:
    """Give scripts their full paths, since a user's server starts in each session's folder."""

    def is_script(position: int, word: str) -> bool:
        # A program's name without a slash is looked up on PATH, whatever this folder holds.
        looks_like_one = "/" in word if position == 0 else word.endswith(SCRIPT_ENDINGS)
        return looks_like_one and os.path.isfile(word)

    return tuple(
        os.path.abspath(word) if is_script(position, word) else word
        for position, word in enumerate(words)
    )


def _entry(
    words: Sequence[str], env: dict[str, str], headers: dict[str, str], transport: str | None
) -> dict[str, Any]:
    entry: dict[str, Any]
    if words[0].startswith(("http://", "https://")):
        if words[1:] or env or transport == "stdio":
            raise UsageError("arguments, --env and stdio are for a command, not for a URL")
        entry = {"type": transport or "http", "url": words[0], "headers": headers}
    elif headers or transport in ("http", "sse"):
        raise UsageError("--header, http and sse need a URL that starts with http:// or https://")
    else:
        entry = {"command": words[0], "args": list(words[1:]), "env": env}
    return {key: value for key, value in entry.items() if value}


def _pairs(texts: Sequence[str], sign: str, option: str) -> dict[str, str]:
    parts = [text.partition(sign) for text in texts]
    if not all(name.strip() and found for name, found, _ in parts):
        raise UsageError(f"{option} takes NAME{sign}VALUE")
    return {name.strip(): value.strip() for name, _, value in parts}


def _own_servers() -> dict[str, Any]:
    return load_config().section(MCP_SERVERS)


def _mcp_json(top: Path) -> dict[str, Any]:
    is_there = os.path.lexists(top / MCP_FILE)
    return parse_mcp_json(read_project_text(top, MCP_FILE) if is_there else "")


def _project_servers() -> dict[str, Any]:
    return dict(_mcp_json(project_top(paths.current_folder()))["mcpServers"])


def _save(scope: str, name: str, entry: dict[str, Any] | None) -> str:
    """Save a server's entry, or remove it if `entry` is None. Return the file's name."""
    if scope == "project":
        _save_in_project(project_top(paths.current_folder()), name, entry)
        return MCP_FILE
    from chi.config.edit import set_values

    if entry and os.path.isfile(program := entry.get("command", "")):
        # Store an absolute path, as a session in any folder may start it. Use a list, as a plain
        # string would be split at spaces.
        entry = entry | {"command": [os.path.abspath(program) if "/" in program else program]}
    set_values({(*MCP_SERVERS.split("."), name): entry})
    return paths.abbreviate(paths.config_file())


def _save_in_project(top: Path, name: str, entry: dict[str, Any] | None) -> None:
    """Edit `.mcp.json`. If it was trusted it stays so, but this never trusts what others wrote."""
    config, data = load_config(), _mcp_json(top)
    was_trusted = not data["mcpServers"] or any(
        file.name == MCP_FILE for file in ProjectSetup.read(top, config).in_force
    )
    if entry:
        data["mcpServers"][name] = entry
    else:
        del data["mcpServers"][name]
    write_atomic(top / MCP_FILE, json.dumps(data, indent=2, ensure_ascii=False) + "\n", mode=0o644)
    if was_trusted and not paths.variable("PARENT_SESSION"):
        trust.grant(top, [read_project_file(top, MCP_FILE, config).digest])
    else:
        warn(f"{MCP_FILE} is not trusted, so sessions ignore it; see: chi trust")


def _rows() -> Iterator[dict[str, str]]:
    own = _own_servers()
    setup = ProjectSetup.read(paths.current_folder(), load_config())
    for problem in setup.problems:
        warn(problem)
    for name, entry in own.items():
        yield _row(name, entry, "config.yml", "on")
    for file in (*setup.in_force, *setup.untrusted):
        for name, entry in file.settings.get(MCP_SERVERS, {}).items():
            state = "hidden by yours" if name in own else "on"
            yield _row(name, entry, file.name, state if file in setup.in_force else "not trusted")


def _row(name: str, entry: object, source: str, state: str) -> dict[str, str]:
    keys = entry if isinstance(entry, dict) else {}
    parts = filter(None, (keys.get(key) for key in ("url", "command", "args")))
    words = (shlex.join(map(str, part)) if isinstance(part, list) else str(part) for part in parts)
    return {"name": name, "from": source, "state": state, "runs": " ".join(words)}
