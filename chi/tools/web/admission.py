"""Which hosts `web_fetch` may reach: those that a command may, after the same question."""

from __future__ import annotations

from chi.engine.guard import approval_mode
from chi.runtime import Runtime
from chi.tools.permission import Permissions
from chi.tools.web.fetching import Permits
from chi.workspace.hosts import Address, NetworkHost, is_public
from chi.workspace.sandbox.choice import sandbox_mode


class Admission:
    def __init__(self, runtime: Runtime, url: str) -> None:
        self._permissions = Permissions(runtime, "web_fetch", url)
        config, sidecar = runtime.config, runtime.session.sidecar
        is_open = sandbox_mode(config, sidecar) == "off" or config.flag("sandbox.network")
        is_careful = sidecar.read_only or approval_mode(runtime) != "auto"
        # If any command could reach a public host unasked, asking here would protect nothing.
        self._public_is_free = is_open and not is_careful

    async def admit(self, host: NetworkHost) -> Permits:
        async def permits(address: Address) -> bool:
            if is_public(address):
                return True
            if not host.may_lead_to(address):
                return False
            await self._require(host)
            return True

        if not self._public_is_free:
            # Ask before the DNS lookup, since a name can carry data out too.
            await self._require(host)
        return permits

    async def _require(self, host: NetworkHost) -> None:
        await self._permissions.require_host(host, lambda: "web_fetch")
