"""The SDK's own server with prompts, resources and its own OAuth, on the descriptor that is given.

`/sse` is the older transport, and `/forget` drops every session and access token. The tool `sow`
runs until `/rain` is fetched.
"""

import asyncio
import os
import socket
import sys
import time

import uvicorn
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.mcpserver import Context, MCPServer
from mcp.shared.auth import OAuthToken


class Provider:
    """It lets anyone in who follows its redirect."""

    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        code, asked = os.urandom(8).hex(), params.model_dump(exclude={"state", "scopes"})
        facts = {"scopes": [], "expires_at": time.time() + 60, "client_id": client.client_id}
        self.codes[code] = AuthorizationCode(code=code, **facts, **asked)
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, code):
        return self.codes.pop(code, None)

    async def exchange_authorization_code(self, client, *_):
        token = os.urandom(8).hex()
        facts = {"token": token, "client_id": client.client_id, "scopes": []}
        self.access[token], self.refresh[token] = AccessToken(**facts), RefreshToken(**facts)
        return OAuthToken(access_token=token, refresh_token=token)

    exchange_refresh_token = exchange_authorization_code

    async def load_refresh_token(self, client, token):
        return self.refresh.get(token)

    async def load_access_token(self, token):
        return self.access.get(token)


def garden(**options):
    server = MCPServer(
        "garden", instructions="Count before you sow.", log_level="CRITICAL", **options
    )

    @server.tool()
    async def count(ctx: Context, size: int = 1) -> str:
        """Count the leeks."""
        await ctx.report_progress(1, 2, "first bed")
        return "x" * size

    @server.tool()
    async def sow(ctx: Context, crop: str) -> str:
        """Sow, and wait for rain."""
        sown.append(crop)
        rain.clear()
        await ctx.report_progress(1, message="waiting for rain")
        await rain.wait()
        return f"times sown: {sown.count(crop)}"

    @server.prompt()
    def plan(crop: str, note: str = "") -> str:
        """Plan a bed."""
        return f"Plan a bed of {crop}. {note}"

    @server.resource("shed://stock")
    def stock() -> str:
        return "12 leeks"

    return server


rain, sown = asyncio.Event(), []
listener = socket.socket(fileno=int(sys.argv[1]))
base, provider = f"http://127.0.0.1:{listener.getsockname()[1]}", Provider()
auth = AuthSettings(
    issuer_url=base,
    resource_server_url=f"{base}/mcp",
    validate_token_resource=False,
    client_registration_options=ClientRegistrationOptions(enabled=True),
)
locked = garden(auth_server_provider=provider, auth=auth)
current, older = locked.streamable_http_app(), garden().sse_app()


async def app(scope, receive, send):
    if scope.get("path") == "/rain":
        rain.set()
    if scope.get("path") == "/forget":
        provider.access.clear()
        locked.session_manager._server_instances.clear()
    await (older if scope.get("path", "").startswith(("/sse", "/messages")) else current)(
        scope, receive, send
    )


uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([listener])
