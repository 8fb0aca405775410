"""Chooses the addresses to listen on."""

from __future__ import annotations

import errno
import socket
from collections.abc import Callable
from ipaddress import ip_address

from chi.core.errors import ChiError

# A phone can't reach these interfaces of VPNs, bridges and containers.
_VIRTUAL = ("lo", "utun", "tun", "tap", "wg", "tailscale", "zt", "ppp", "ipsec")
_VIRTUAL_TOO = ("docker", "br-", "bridge", "veth", "virbr", "vmnet", "vboxnet", "cni", "lxc")


def own_addresses() -> list[tuple[str, str]]:
    """Return each interface's name and IPv4 address."""
    import ifaddr

    adapters = ifaddr.get_adapters()
    return [(one.name, ip.ip) for one in adapters for ip in one.ips if isinstance(ip.ip, str)]


def choose_addresses(wanted: str, warn: Callable[[str], None]) -> tuple[str, str | None]:
    """Return the loopback address, and the LAN address if one is wanted."""
    wanted = wanted.strip().lower()
    if wanted in ("127.0.0.1", "localhost", "::1"):
        return "::1" if wanted == "::1" else "127.0.0.1", None
    own = [(name, ip) for name, ip in own_addresses() if not ip_address(ip).is_loopback]
    if wanted == "lan":
        real = (ip for name, ip in own if not name.startswith(_VIRTUAL + _VIRTUAL_TOO))
        found = [ip for ip in real if ip_address(ip).is_private and not ip.startswith("169.254.")]
        if not found:
            raise ChiError("this machine has no private IPv4 address; give one with --web-host")
        if found[1:]:
            warn(f"using {found[0]}; --web-host can name another: {', '.join(found[1:])}")
        return "127.0.0.1", found[0]
    if wanted not in (ip for _, ip in own):
        warn(f"{wanted!r} is not lan or an address of this machine; listening on loopback only")
        return "127.0.0.1", None
    if not ip_address(wanted).is_private:
        warn(f"{wanted} is not a private address, so the internet may reach it")
    return "127.0.0.1", wanted


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listening = socket.create_server((host, port), family=family)
    except OSError as error:
        why = "the port is taken" if error.errno == errno.EADDRINUSE else error.strerror
        raise ChiError(f"can't listen on {host}:{port}: {why}; try another --port") from error
    # Accepted sockets inherit this option. Without it, a reply's second write waits for an ACK.
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listening
