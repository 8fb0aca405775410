"""Model servers: the entries of `hosts:`, and the hosts that need no entry."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, urlsplit

from chi.config.load import Config, as_text
from chi.core import paths
from chi.core.errors import ConfigError

EMBEDDED = "embedded"
DEFAULT_PORT = 8080
_APIS = ("openai", "responses", "anthropic")
_RAW_APIS = ("llama_cpp", "mlx", "omlx")
_LOOPBACK = r"^(?:127\.0\.0\.1|0\.0\.0\.0|\[::1?\])(?=:|$)"
_LOCAL_ENDINGS = (
    *("localhost", ".local", ".lan", ".home", ".home.arpa", ".internal", ".intranet"),
    *(".localdomain", ".private", ".corp", ".test", ".box", ".ts.net"),
)

# These hosts work without an entry in config.yml, but only when the user names them.
PROVIDERS: dict[str, dict[str, str]] = {
    name: {"url": url, "api": api, "api_key_env": f"{name.upper()}_API_KEY"}
    for name, url, api in (
        ("openai", "https://api.openai.com/v1", "openai"),
        ("anthropic", "https://api.anthropic.com/v1", "anthropic"),
        ("openrouter", "https://openrouter.ai/api/v1", "openai"),
    )
}


@dataclass(frozen=True)
class Host:
    name: str
    # The API's base URL. It is empty for `embedded`, whose engine gets a port when it starts.
    url: str
    # The wire protocol: openai, responses or anthropic.
    api: str = "openai"
    key_variable: str | None = None
    remote: bool = False
    # The host's entry in config.yml, unchecked.
    options: Mapping[str, Any] = field(default_factory=dict, hash=False)

    @property
    def embedded(self) -> bool:
        return not self.url

    @property
    def address(self) -> str:
        """`host[:port]`, for messages."""
        return urlsplit(self.url).netloc or self.name

    @property
    def place(self) -> str:
        """The address with every spelling of loopback as `localhost`, for comparing hosts."""
        return re.sub(_LOOPBACK, "localhost", self.address.lower())

    def file_in(self, folder: Path) -> Path:
        """This server's file in `folder`, shared by all entries that point at it."""
        return folder / (
            re.sub(r"\W+", "-", self.url.partition("?")[0] or self.name)[:200] + ".json"
        )

    @property
    def catalog_file(self) -> Path:
        """The file that caches this host's model list."""
        return self.file_in(paths.cache_dir() / "models")


def configured_hosts(config: Config) -> dict[str, Host]:
    """The enabled entries of `hosts:` in their order, by lower-case name."""
    if not isinstance(config.raw("hosts"), dict | None):
        raise ConfigError("config: `hosts:` must map names to entries, as in `box: {port: 8080}`")
    return {
        name.lower(): parse_host(name, entry)
        for name, entry in config.section("hosts").items()
        if not _is_disabled(entry)
    }


def disabled_hosts(config: Config) -> dict[str, Any]:
    """The entries with `enabled: false` as written, by lower-case name."""
    entries = config.section("hosts").items()
    return {name.lower(): entry for name, entry in entries if _is_disabled(entry)}


def _is_disabled(entry: object) -> bool:
    return isinstance(entry, dict) and parse_switch(entry.get("enabled")) is False


def disabled_error(name: str, advice: str = "") -> ConfigError:
    return ConfigError(f"host '{name}' is disabled; set hosts.{name}.enabled to true{advice}")


def default_host(config: Config) -> Host:
    """The entry named `default`, else the first, else the server that `server.*` names."""
    hosts = configured_hosts(config)
    return hosts.get("default") or next(iter(hosts.values()), None) or server_host(config)


def server_host(config: Config) -> Host:
    entry = {"host": config.text("server.host"), "port": config.integer("server.port")}
    return parse_host("default", entry)


def find_host(config: Config, name: str) -> Host | None:
    """Find the host that a model reference's prefix names. Entries win over built-in hosts."""
    name, hosts = name.lower(), configured_hosts(config)
    if name in hosts:
        return hosts[name]
    if name in disabled_hosts(config):
        raise disabled_error(name)
    if name == EMBEDDED:
        return Host(EMBEDDED, "")
    if name in PROVIDERS:
        return parse_host(name, PROVIDERS[name])
    if port := re.fullmatch(r"local-([0-9]{1,5})", name):
        return loopback_host(int(port[1]))
    return default_host(config) if name == "default" else None


def loopback_host(port: int) -> Host:
    return parse_host(f"local-{port}", {"host": "127.0.0.1", "port": port})


def parse_host(name: str, entry: object) -> Host:
    try:
        if not isinstance(entry, dict):
            raise ValueError("must hold `url:`, or `host:` and `port:`")
        if ":" in name or "/" in name:
            raise ValueError("can't have `:` or `/` in its name")
        if not entry.keys() & {"url", "host", "port"}:
            entry = PROVIDERS.get(name.lower(), {}) | entry
        api = as_text(entry.get("api")).lower()
        if api not in ("", *_APIS, *_RAW_APIS):
            raise ValueError(f"has `api: {api}`; use openai, responses or anthropic")
        url = _api_base(entry, api)
        variable = as_text(entry.get("api_key_env")) or None
        if variable and not is_variable_name(variable):
            raise ValueError("needs a variable's name in `api_key_env`, not the key itself")
    except ValueError as error:
        raise ConfigError(f"config: host '{name}' {error}") from error
    remote = parse_switch(entry.get("remote"))
    if remote is None:
        remote = url.scheme == "https" or not is_local(url.hostname or "")
    api = api if api in _APIS else "openai"
    return Host(name, url.geturl(), api, variable, remote, entry)


def _api_base(entry: Mapping[str, Any], api: str) -> SplitResult:
    written = as_text(entry.get("url"))
    if written and (entry.get("host") or entry.get("port")):
        raise ValueError("has both `url` and `host` or `port`; keep one")
    if not (written or entry.get("host") or entry.get("port")):
        raise ValueError("needs `url:`, or `host:` and `port:`")
    if not written:
        machine = as_text(entry.get("host")).strip("[]") or "localhost"
        if "/" in machine or machine.count(":") == 1:
            raise ValueError("takes a bare name in `host`; use `url:`, or add `port:`")
        machine = f"[{machine}]" if ":" in machine else machine
        written = f"http://{machine}:{as_text(entry.get('port')) or DEFAULT_PORT}/v1"
    url = _split(written)
    path = url.path.rstrip("/")
    if api not in ("openai", "responses") and not path.endswith("/v1"):
        path = (path if api == "anthropic" else "") + "/v1"
    return url._replace(path=path, fragment="")


def _split(written: str) -> SplitResult:
    try:
        url = urlsplit(written)
        usable = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        usable = False
    if not usable or not re.fullmatch(r"[!-~]+", written):
        raise ValueError("needs an address such as http://localhost:8080/v1 (port 1 to 65535)")
    if "@" in url.netloc:
        raise ValueError("has a password in its URL; name a variable in `api_key_env` instead")
    return url


def is_variable_name(text: str) -> bool:
    """Whether `text` looks like a variable's name rather than an API key pasted in its place.

    Keys are long and of mixed case. Callers must not echo a text that fails this test.
    """
    return text.isascii() and text.isidentifier() and (text.isupper() or len(text) < 24)


def is_local(machine: str) -> bool:
    """Whether a name or address is on this machine or a private network, without a DNS lookup."""
    from ipaddress import ip_address

    try:
        return not ip_address(machine).is_global
    except ValueError:
        name = machine.lower().rstrip(".")
        return "." not in name or name.endswith(_LOCAL_ENDINGS)


def parse_switch(value: object) -> bool | None:
    """Read a YAML value as true or false. Return None if it is neither."""
    word = as_text(value).lower()
    if word in ("on", "true", "yes", "1"):
        return True
    return False if word in ("off", "false", "no", "0") else None
