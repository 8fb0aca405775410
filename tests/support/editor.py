"""An editor, played by the Agent Client Protocol's official SDK, and a bare JSON-RPC client."""

import asyncio
import functools
import json
import os
import subprocess
from contextlib import asynccontextmanager

import acp
from acp import schema

from tests.support.harness import CHI


def asynchronous(test):
    @functools.wraps(test)
    def plain(**fixtures):
        asyncio.run(test(**fixtures))

    return plain


class Editor:
    """`wire` has every message from chi, as sent; the SDK has validated `updates`."""

    def __init__(self):
        self.wire, self.updates = [], []
        self.asked = asyncio.Queue()
        self.agent = self.process = None

    async def session_update(self, session_id, update, **_):
        self.updates.append(update.model_dump(mode="json", by_alias=True, exclude_none=True))

    async def request_permission(self, session_id, tool_call, options, **_):
        reply = asyncio.get_running_loop().create_future()
        self.asked.put_nowait((tool_call, options, reply))
        outcome = {"outcome": "selected", "optionId": await reply}
        return schema.RequestPermissionResponse.model_validate({"outcome": outcome})

    async def new(self, cwd, servers=()):
        return (await self.agent.new_session(cwd=str(cwd), mcp_servers=list(servers))).session_id

    async def say(self, session_id, *blocks):
        prompt = [
            schema.TextContentBlock(type="text", text=at) if isinstance(at, str) else at
            for at in blocks
        ]
        return await self.agent.prompt(session_id=session_id, prompt=prompt)

    def of(self, kind):
        sent = (at["params"]["update"] for at in self.wire if at.get("method") == "session/update")
        return [update for update in sent if update["sessionUpdate"] == kind]

    def text(self, kind="agent_message_chunk"):
        return "".join(update["content"].get("text", "") for update in self.of(kind))

    async def until(self, condition):
        async with asyncio.timeout(30):
            while not condition():
                await asyncio.sleep(0.01)


@asynccontextmanager
async def editor(*arguments, **capabilities):
    client = Editor()

    def note(event):
        if event.direction == "incoming":
            client.wire.append(event.message)

    spawned = acp.spawn_agent_process(
        client, CHI, "acp", *arguments, env=os.environ, observers=[note]
    )
    async with spawned as (client.agent, client.process):
        offered = schema.ClientCapabilities.model_validate(capabilities)
        await client.agent.initialize(protocol_version=1, client_capabilities=offered)
        yield client
    for message in client.wire:
        if message.get("method") == "session/update":
            schema.SessionNotification.model_validate(message["params"])


class Wire:
    """For what an SDK would refuse to send."""

    def __init__(self, chi, *arguments, env=None):
        self.process = chi.start(*arguments, stdin=subprocess.PIPE, env=env)

    def write(self, message):
        line = message if isinstance(message, bytes) else json.dumps(message).encode()
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()

    def start(self, number, method, **params):
        self.write({"jsonrpc": "2.0", "id": number, "method": method, "params": params})

    def until(self, condition):
        while not condition(message := json.loads(self.process.stdout.readline())):
            pass
        return message

    def response(self):
        return self.until(lambda message: "method" not in message)

    def call(self, method, **params):
        self.start(method, method, **params)
        return self.response()
