"""The entries of `sources`: which references each finds, and where they lead."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote

from chi.plugin.helpers import LimitedPattern

_PLACEHOLDER = re.compile(r"\{(\w+)\}")
# A URL, or scp's `user@host:path`.
_REMOTE = re.compile(
    r"(?P<scheme>\w+://)?(?:[^@/]*@)?(?P<host>[^:/]+)(?(scheme)(?::\d+)?/|:(?!//)/?)"
    r"(?P<repo>.+?)(?:\.git)?/?"
)


class Reference(NamedTuple):
    start: int
    end: int
    url: str
    label: str


def references(entry: Any, text: str, remote_url: Callable[[str], str]) -> Iterator[Reference]:
    """Yield an entry's matches. A bad entry raises `ValueError`, a slow pattern `TimeoutError`."""
    pattern, template = _rule(entry)
    for found in pattern.find_all(text):
        values = {str(number): group for number, group in enumerate(found.groups(), 1)}
        values |= {**found.groupdict(), "match": found[0]}
        wanted = _PLACEHOLDER.findall(template)
        if any(key in ("repo", "host") and not values.get(key) for key in wanted):
            remote = _remote(entry, remote_url(str(entry.get("remote") or "origin")))
            values = remote | {key: value for key, value in values.items() if value}
        if found[0] and all(map(values.get, wanted)):
            label = f"{entry.get('name') or ''} {found[0]}".strip()
            yield Reference(found.start(), found.end(), _filled(template, values), label)


def _rule(entry: Any) -> tuple[LimitedPattern, str]:
    given = entry if isinstance(entry, dict) else {}
    if given.get("prefix") and given.get("base_url"):
        prefix = re.escape(str(given["prefix"]).removesuffix("-"))
        pattern, template = rf"\b{prefix}-\d+\b", f"{given['base_url']}{{match}}"
    elif given.get("pattern") and given.get("url"):
        pattern, template = str(given["pattern"]), str(given["url"])
    else:
        raise ValueError("it needs `prefix` and `base_url`, or `pattern` and `url`")
    try:
        return LimitedPattern(pattern, ignore_case=bool(given.get("case_insensitive"))), template
    except re.error as error:
        raise ValueError(f"its pattern is no regex: {error}") from error


def _remote(entry: Mapping[str, Any], url: str) -> dict[str, Any]:
    found, hosts = _REMOTE.fullmatch(url), entry.get("remote_host") or []
    allowed = [str(host).lower() for host in (hosts if isinstance(hosts, list) else [hosts])]
    if found and (not allowed or found["host"].lower() in allowed):
        return {"host": found["host"], "repo": found["repo"]}
    return {}


def _filled(template: str, values: Mapping[str, Any]) -> str:
    return _PLACEHOLDER.sub(
        lambda key: quote(values[key[1]], "/" if key[1] == "repo" else ""), template
    )
