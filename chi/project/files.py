"""Reading `.chi/config.yml` and `.mcp.json`. Nothing here asks whether they are trusted."""

from __future__ import annotations

import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from chi.config.load import MCP_SERVERS, Config, format_problems
from chi.config.secrets import key_variables
from chi.config.shell_hooks import hook_entries, is_shell_entry, shell_hooks
from chi.config.yaml_file import parse_mapping
from chi.core.errors import ConfigError, StorageError
from chi.core.files import read_text, storing
from chi.guardrails.links import private_link
from chi.project.places import CONFIG_FILE, MCP_FILE

# The only settings that a project may have.
_KEYS = ("check", "format", "hooks", "approved_commands", "sandbox.hosts", "guardrails.rules")
_ALLOWED = (*_KEYS, MCP_SERVERS)
# The keys of an `.mcp.json` entry that chi uses. The others are for other programs.
_MCP_KEYS = ("command", "args", "env", "cwd", "url", "headers", "type")
SCRIPT_ENDINGS = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".bash", ".rb", ".pl", ".php")
_PROJECT_VARIABLE = r"^\$\{?(CLAUDE|CHI)_PROJECT_DIR(:-[^}]*)?\}?/"
# The size is limited because a person must be able to read what they are asked to trust.
_MAX_BYTES = 64 * 1024


class ProjectFile(NamedTuple):
    # The file's path from the top of the project.
    name: str
    text: str
    # The file's settings, by dotted key.
    settings: Mapping[str, Any]
    # The digest of each of the project's scripts that a hook or a server runs, by relative path.
    scripts: Mapping[str, str]
    # A message for each thing in the file that chi ignores.
    problems: list[str]

    @property
    def digest(self) -> str:
        """A hash of everything that trusting this file covers: its text and its scripts."""
        return sha256(json.dumps([self.name, self.text, self.scripts]).encode()).hexdigest()


def read_project_file(top: Path, name: str, config: Config) -> ProjectFile:
    """Read one project file, or raise a `ConfigError`. `config` is the user's own."""
    text = read_project_text(top, name)
    problems: list[str] = []
    if name == MCP_FILE:
        settings: dict[str, Any] = {MCP_SERVERS: _mcp_json_servers(text)}
    else:
        settings = dict(_allowed_settings(parse_mapping(text, CONFIG_FILE), "", problems))
    hooks, hook_problems = shell_hooks(settings.get("hooks"))
    problems += [*hook_problems, *format_problems(settings.get("format"))]
    problems += [
        f"hooks.{event}: a project's hook is a `command`, and never a Python file"
        for event, entry in hook_entries(settings.get("hooks"))
        if not is_shell_entry(entry)
    ]
    scripts: dict[str, str] = {}
    for hook in hooks:
        words = shell_words(hook.command)
        scripts |= named_scripts(top, words)
        if words and (script := _unexecutable_script(top, words[0])):
            problems.append(f"the hook {script} can't start; run chmod +x {shlex.quote(script)}")
    if servers := settings.pop(MCP_SERVERS, None):
        settings[MCP_SERVERS] = dict(_usable_servers(top, servers, config, problems))
        for server in settings[MCP_SERVERS].values():
            scripts |= {os.path.relpath(at, top): was for at, was in server["trusted"].items()}
    return ProjectFile(name, text, settings, scripts, [f"{name}: {each}" for each in problems])


def _unexecutable_script(top: Path, program: str) -> str | None:
    """Return the program's path if it is a file that lacks the right to be executed."""
    name = re.sub(_PROJECT_VARIABLE, "", program)
    if "/" in program and os.path.isfile(top / name) and not os.access(top / name, os.X_OK):
        return name
    return None


def read_project_text(top: Path, name: str) -> str:
    path = top / name
    if why := private_link(path, top):
        raise ConfigError(f"{name}: {why}")
    try:
        with storing(path, "read"):
            size = path.stat().st_size
        if not path.is_file() or size > _MAX_BYTES:
            raise ConfigError(f"{name} must be a file of at most {_MAX_BYTES // 1024} KiB")
        return read_text(path)
    except StorageError as error:
        raise ConfigError(str(error)) from error


def parse_mcp_json(text: str) -> dict[str, Any]:
    """Parse `.mcp.json` whole, making sure that `mcpServers` is a mapping."""
    try:
        data = json.loads(text) if text.strip() else {}
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{MCP_FILE} is not valid JSON: {error}") from error
    if not isinstance(data, dict) or not isinstance(data.setdefault("mcpServers", {}), dict):
        raise ConfigError(f'{MCP_FILE} must look like {{"mcpServers": {{"NAME": {{…}}}}}}')
    return data


def _mcp_json_servers(text: str) -> dict[str, Any]:
    servers = {}
    for name, entry in parse_mcp_json(text)["mcpServers"].items():
        if not isinstance(entry, dict):
            servers[name] = entry
        elif not entry.get("disabled"):
            servers[name] = {key: entry[key] for key in _MCP_KEYS if key in entry}
            if isinstance(program := entry.get("command"), str) and "args" in entry:
                # A list, since the program's path may have spaces.
                servers[name]["command"] = [program]
    return servers


def _allowed_settings(
    node: Mapping[Any, Any], prefix: str, problems: list[str]
) -> Iterator[tuple[str, Any]]:
    for name, value in node.items():
        key = prefix + str(name).replace("-", "_")
        if value is None:
            continue
        if key in ("hooks", MCP_SERVERS) and not isinstance(value, dict):
            problems.append(f"`{key}` must hold `name: …` entries")
        elif key == "check" and not isinstance(value, str):
            problems.append("`check` must be one command, as text")
        elif key in _ALLOWED:
            yield key, value
        elif isinstance(value, dict) and any(each.startswith(f"{key}.") for each in _ALLOWED):
            yield from _allowed_settings(value, f"{key}.", problems)
        else:
            problems.append(f"`{key}` is ignored; a project may set only {', '.join(_ALLOWED)}")


def _usable_servers(
    top: Path, servers: Mapping[Any, Any], config: Config, problems: list[str]
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the servers that may run.

    Each starts in the project's top folder, and only while its scripts match the digests in
    `trusted`.
    """
    for name, entry in servers.items():
        if not isinstance(entry, dict):
            problems.append(f"the server {name} is left out: it needs a `command` or a `url`")
        elif keys := key_variables(config).intersection(re.findall(r"\$\{(\w+)", str(entry))):
            problems.append(f"the server {name} is left out: {min(keys)} is a model's key")
        else:
            folder = top / os.path.expanduser(str(entry.get("cwd") or ""))
            words: list[str] = []
            for part in (entry.get("command"), entry.get("args")):
                words += map(str, part) if isinstance(part, list) else shell_words(str(part or ""))
            scripts = named_scripts(top, words, folder, missing_too=True)
            trusted = {str(top / path): digest for path, digest in scripts.items()}
            yield str(name), entry | {"cwd": str(folder), "trusted": trusted}


def shell_words(line: str) -> list[str]:
    words = shlex.shlex(line, posix=True, punctuation_chars=True)
    words.whitespace_split = True
    try:
        return list(words)
    except ValueError:
        return line.split()


def named_scripts(
    top: Path, words: list[str], folder: Path | None = None, *, missing_too: bool = False
) -> dict[str, str]:
    """Return the digests of the project's scripts that a command names, by relative path.

    Data files don't count, since a database or a log changes with every use. Pass `missing_too` for
    a command that runs outside the sandbox, so that a script created later doesn't run unreviewed.
    """
    found = {}
    # Split each word again, since the argument of `sh -c` is a command line itself.
    inner_words = [inner for outer in words for inner in shell_words(outer)]
    for word in (*words, *inner_words):
        relative = re.sub(_PROJECT_VARIABLE, "", word)
        path = Path(os.path.normpath((top if relative != word else folder or top) / relative))
        if os.path.isfile(path):
            is_script = path.suffix in SCRIPT_ENDINGS or ("/" in word and os.access(path, os.X_OK))
        else:
            is_named_like_one = path.suffix in SCRIPT_ENDINGS or ("/" in word and word == words[0])
            is_script = missing_too and is_named_like_one and shell_words(word) == [word]
        if is_script and path.is_relative_to(top):
            found[str(path.relative_to(top))] = file_digest(path)
    return found


def file_digest(path: Path) -> str:
    """Return a file's SHA-256, or "" if it can't be read."""
    try:
        return sha256(path.read_bytes()).hexdigest() if path.is_file() else ""
    except OSError:
        return ""
