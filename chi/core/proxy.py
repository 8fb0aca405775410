"""Choosing the proxy for a request. Every fetch that chi makes goes by this module."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

_VARIABLES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")


def proxy_for(url: str) -> str | None:
    """The proxy that the usual variables give `url`. Loopback always goes direct."""
    parts = urlsplit(url)
    machine = parts.hostname or ""
    proxy = _variable(f"{parts.scheme}_proxy") or _variable("all_proxy")
    if not proxy or machine.rpartition(".")[2] == "localhost":
        return None
    for rule in ("127.0.0.0/8", "::1", "0.0.0.0", *_variable("no_proxy").replace(",", " ").split()):
        if rule.lower() == parts.netloc.lower() or _covers(rule.lower(), machine):
            return None
    scheme, marker, address = proxy.partition("://")
    if not marker:
        return f"http://{proxy}"
    # Desktop environments export `socks://`, a scheme that HTTP libraries don't accept.
    return f"socks5://{address}" if scheme.lower() == "socks" else proxy


@contextmanager
def only_proxy_for(url: str) -> Iterator[None]:
    """Set the proxy variables to `proxy_for`'s choice, for a library that reads them itself."""
    proxy = proxy_for(url)
    names = [name for name in os.environ if name.lower() in _VARIABLES]
    saved = {name: os.environ.pop(name) for name in names}
    if proxy:
        os.environ["ALL_PROXY"] = proxy
    try:
        yield
    finally:
        os.environ.pop("ALL_PROXY", None)
        os.environ.update(saved)


def _variable(name: str) -> str:
    return os.environ.get(name, os.environ.get(name.upper(), "")).strip()


def _covers(rule: str, machine: str) -> bool:
    from ipaddress import ip_address, ip_network

    try:
        return ip_address(machine) in ip_network(rule.strip("[]"), strict=False)
    except ValueError:
        return rule == "*" or f".{machine}".endswith("." + rule.lstrip("*."))
