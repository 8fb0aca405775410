"""The hosts that commands and `web_fetch` connect to: naming them, and where they may lead."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import NamedTuple

Address = IPv4Address | IPv6Address

LOCALHOST = "localhost"
_WEB_PORTS = (80, 443)
_NAT64 = ip_network("64:ff9b::/96")


class NetworkHost(NamedTuple):
    name: str
    port: int

    @classmethod
    def of(cls, name: str, port: int) -> NetworkHost:
        """Build a host in its canonical spelling. An invalid name raises a `ValueError`."""
        name = _canonical(name)
        if not (re.fullmatch(r"[a-z0-9_.:-]{1,253}", name) and 0 < port < 65536):
            raise ValueError(f"{name[:80]!a} and {port} are not a host and a port")
        return cls(name, port)

    @property
    def authority(self) -> str:
        return f"[{self.name}]:{self.port}" if ":" in self.name else f"{self.name}:{self.port}"

    def __str__(self) -> str:
        """Name the host without a web port, so that one approval covers both http and https."""
        return self.name if self.port in _WEB_PORTS else self.authority

    def is_in(self, entries: Iterable[str]) -> bool:
        """Whether any entry matches: `name`, `*.name` or `*`, each optionally with `:port`."""
        for entry in entries:
            entry = entry.rpartition("://")[2].partition("/")[0]
            with_port = re.fullmatch(r"(\[.*\]|[^:]*):(\d{1,5}|\*)", entry)
            name, port = (with_port[1], with_port[2]) if with_port else (entry, "*")
            name = _canonical(name)
            is_below = name.startswith("*.") and self.name.endswith(name[1:])
            is_any = name == "*" and not self.is_local
            if (name == self.name or is_below or is_any) and port in ("*", str(self.port)):
                return True
        return False

    @property
    def is_local(self) -> bool:
        """Whether the name itself says that it is this machine, or on a private network."""
        with suppress(ValueError):
            return not is_public(ip_address(self.name))
        return self.name.rpartition(".")[2] == LOCALHOST

    def may_lead_to(self, address: Address) -> bool:
        """Whether this host, once allowed, may resolve to `address`.

        It may be a server on the user's private network, but not this machine under another name,
        nor a cloud's metadata service.
        """
        address = _unwrapped(address)
        is_near = address.is_loopback or address.is_link_local or address.is_unspecified
        return self.is_local or not is_near


def is_public(address: Address) -> bool:
    address = _unwrapped(address)
    if isinstance(address, IPv6Address) and address.is_site_local:
        return False
    return address.is_global and not (address.is_multicast or address.is_reserved)


def _unwrapped(address: Address) -> Address:
    """The IPv4 address that an IPv6 one carries, if it does."""
    if isinstance(address, IPv6Address):
        translated = IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        return address.ipv4_mapped or address.sixtofour or translated or address
    return address


def _canonical(name: str) -> str:
    name = name.strip("[]").lower().removesuffix(".")
    return LOCALHOST if name in ("127.0.0.1", "::1") else name
