"""Runs the HTTP server until a signal stops it."""

from __future__ import annotations

import asyncio
from contextlib import suppress

import uvicorn

from chi.core.errors import ChiError
from chi.frontends.web.app import make_app
from chi.frontends.web.hub import Hub
from chi.frontends.web.options import WebOptions


class WebServer(uvicorn.Server):
    def __init__(self, options: WebOptions) -> None:
        self.hub = Hub(options)
        config = uvicorn.Config(
            make_app(self.hub),
            http="h11",
            ws="websockets-sansio",
            ws_max_size=4096,
            ws_per_message_deflate=False,
            lifespan="off",
            proxy_headers=False,
            server_header=False,
            access_log=False,
            log_level="error",
            timeout_graceful_shutdown=3,
        )
        super().__init__(config)

    async def main_loop(self) -> None:
        first_scan = asyncio.create_task(self._scan())
        await super().main_loop()
        first_scan.cancel()
        self.hub.close()

    async def _scan(self) -> None:
        with suppress(ChiError):
            await self.hub.roster.sessions()
