"""`bundles.mcp` of config.yml."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from chi.plugin import Context
from chi.plugin.helpers import nearest

_KEYS = [
    "command",
    "args",
    "env",
    "cwd",
    "url",
    "headers",
    "tools",
    "description",
    "start",
    "attach_image_paths",
    "timeout",
    "startup_timeout",
    "type",
    "client_id",
    "login_port",
    "trusted",
]
_SCRIPTS = (".py", ".js", ".mjs")


class ServerSettings(NamedTuple):
    name: str
    # Exactly one of `command` and `url` is set.
    command: list[str]
    url: str
    env: dict[str, str]
    headers: dict[str, str]
    cwd: Path
    # Globs for the tools to offer.
    tools: list[str]
    description: str
    eager: bool
    attach_image_paths: bool
    timeout: float
    startup_timeout: float
    # True for the SSE transport, which came before streamable HTTP.
    sse: bool
    # The OAuth client id, for a server that doesn't register clients by itself.
    client_id: str
    login_port: int
    # For a project's server: the digest that each of its scripts had when the user trusted it.
    trusted: dict[str, str]

    def changed_script(self) -> str | None:
        from hashlib import sha256

        for path, digest in self.trusted.items():
            now = sha256(Path(path).read_bytes()).hexdigest() if os.path.isfile(path) else ""
            if now != digest:
                return path
        return None

    @property
    def introduction(self) -> str:
        return f"{self.name} ({self.description})" if self.description else self.name

    @property
    def cache_key(self) -> str:
        """A key for the cached listing. It is a digest, as `env` and `headers` may hold secrets."""
        from hashlib import sha256

        place = self.url or str(self.cwd)
        return sha256(
            json.dumps([self.command, self.env, self.headers, place]).encode()
        ).hexdigest()


def read_servers(ctx: Context) -> Iterator[ServerSettings]:
    """Yield each server's settings. A server whose entry is wrong is left out, with a warning."""
    servers = ctx.settings.get("servers") or {}
    if not isinstance(servers, dict):
        ctx.notify("bundles.mcp.servers must hold `name: {command: […]}` entries", "warning")
        return
    defaults = {
        "timeout": ctx.setting("timeout", 60.0, least=0.1),
        "startup_timeout": ctx.setting("startup_timeout", 10.0, least=0.1),
    }
    for name, entry in servers.items():
        try:
            settings = _read(str(name), defaults | _mapping(entry, "its entry"), ctx.cwd)
        except ValueError as error:
            ctx.notify(f"the server {name} is left out: {error}", "warning")
            continue
        if settings.command and (problem := _obstacle(settings)):
            ctx.notify(f"the server {name} can't start: {problem}", "warning")
        yield settings


def _obstacle(settings: ServerSettings) -> str | None:
    program, script = [*settings.command, ""][:2]
    if not os.path.isdir(settings.cwd):
        return f"there is no folder {settings.cwd}; correct its `cwd`"
    place = settings.cwd / program if "/" in program else program
    if shutil.which(place, path=settings.env.get("PATH")) is None:
        return f"there is no program {program}; install it, or correct its `command`"
    is_script = re.fullmatch(r"python[\d.]*|node", Path(program).name) and script.endswith(_SCRIPTS)
    if is_script and not os.path.exists(settings.cwd / script):
        return f"there is no file {settings.cwd / script}; correct its `command`"
    return None


def _read(name: str, entry: Mapping[str, Any], cwd: Path) -> ServerSettings:
    if not re.fullmatch(r"[\w.-]+", name):
        raise ValueError("its name may have only letters, digits, ., - and _")
    for key in entry.keys() - set(_KEYS):
        guess = nearest(key, _KEYS)
        raise ValueError(f"unknown key '{key}'" + (f" (did you mean '{guess}'?)" if guess else ""))
    command, url = _words(entry.get("command")) + _words(entry.get("args")), entry.get("url") or ""
    command, url = [_expanded(word) for word in command], _expanded(str(url))
    if bool(command) == bool(url):
        raise ValueError("it needs either `command` or `url`")
    if url and not str(url).startswith(("http://", "https://")):
        raise ValueError("`url` must start with http:// or https://")
    if (start := str(entry.get("start", "lazy")).lower()) not in ("lazy", "eager"):
        raise ValueError("`start` must be lazy or eager")
    if type(port := entry.get("login_port", 0)) is not int or not 0 <= port < 2**16:
        raise ValueError("`login_port` must be a port's number")
    return ServerSettings(
        name,
        [os.path.expanduser(word) for word in command],
        url,
        _variables(entry, "env"),
        _variables(entry, "headers"),
        cwd / os.path.expanduser(str(entry.get("cwd") or "")),
        _words(entry.get("tools")) or ["*"],
        str(entry.get("description") or ""),
        start == "eager",
        bool(entry.get("attach_image_paths", True)),
        _seconds(entry, "timeout"),
        _seconds(entry, "startup_timeout"),
        str(entry.get("type")).lower() == "sse",
        str(entry.get("client_id") or ""),
        port,
        _mapping(entry.get("trusted") or {}, "`trusted`"),
    )


def _text(value: Any) -> str:
    """Return a value as it was typed, so that YAML's `true` doesn't become `True`."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def _words(value: Any) -> list[str]:
    return list(map(_text, value)) if isinstance(value, list) else shlex.split(str(value or ""))


def _mapping(value: Any, what: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"{what} must hold `key: value` lines")
    return {str(key): item for key, item in value.items()}


def _variables(entry: Mapping[str, Any], key: str) -> dict[str, str]:
    """Read `env` or `headers`, filling in `${NAME}` so that a token needn't be in the file."""
    texts = _mapping(entry.get(key) or {}, f"`{key}`")
    return {name: _expanded(_text(text), required_in=key) for name, text in texts.items()}


def _expanded(text: str, required_in: str = "") -> str:
    """Fill in `${NAME}` and `${NAME:-default}`.

    An unset variable is an error with `required_in`. Otherwise it is left for the command's shell.
    """

    def value_of(found: re.Match[str]) -> str:
        name, default = found.groups()
        if default is not None:
            return os.environ.get(name) or default
        if required_in and name not in os.environ:
            raise ValueError(f"`{required_in}` uses the variable {name}, which is not set")
        return os.environ.get(name, found[0])

    return re.sub(r"\$\{(\w+)(?::-([^}]*))?\}", value_of, text)


def _seconds(entry: Mapping[str, Any], key: str) -> float:
    if type(entry[key]) not in (int, float) or not 0 < entry[key] < 10**9:
        raise ValueError(f"`{key}` must be a number of seconds above 0")
    return float(entry[key])
