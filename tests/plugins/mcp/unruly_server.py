"""A stdio MCP server that misbehaves as it is told, and ignores methods that it doesn't know."""

import json
import os
import sys
import time

NEW_PROTOCOL_ONLY = "--new" in sys.argv
TOOLS = [
    {"name": "do", "inputSchema": {"type": "object"}},
    {"name": "hidden", "inputSchema": {"type": "object"}},
]
FAULTY = [
    {"name": "bare", "inputSchema": {}},
    {"name": "odd", "description": 7, "inputSchema": {"properties": {"a": 1}, "required": "a"}},
    {"inputSchema": None},
    "junk",
]


def act(how):
    if how == "die":
        sys.exit("out of cheese")
    if how == "hang":
        open("hanging", "w").close()
        time.sleep(600)
    while how == "flood":
        sys.stdout.write("x" * 65536)
    if how == "chatter":
        sys.stdout.buffer.write(b"debug: \xff\xfe working\n{}\n[1\n")
    return {"content": 7} if how == "junk" else {"content": [{"type": "text", "text": how}]}


def send(request, **outcome):
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **outcome}), flush=True)


def answer(request, **result):
    if NEW_PROTOCOL_ONLY:
        result |= {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
    send(request, result=result)


with open("starts", "a") as starts:
    print(os.getpid(), file=starts)
for line in sys.stdin:
    request = json.loads(line)
    method, params = request["method"], request.get("params", {})
    if method == "initialize" and NEW_PROTOCOL_ONLY:
        send(request, error={"code": -32601, "message": "no handshake here"})
    elif method == "server/discover" and NEW_PROTOCOL_ONLY:
        answer(request, supportedVersions=["2026-07-28"], capabilities={"tools": {}})
    elif method == "initialize":
        about = {"name": "unruly", "version": "1"}
        answer(request, protocolVersion="2024-11-05", capabilities={"tools": {}}, serverInfo=about)
    elif method == "tools/list" and "cursor" in params and "--sloppy" in sys.argv:
        answer(request, tools=[TOOLS[0], *FAULTY], nextCursor="next")
    elif method == "tools/list" and "cursor" in params:
        answer(request, tools=TOOLS[:1])
    elif method == "tools/list":
        answer(request, tools=TOOLS[1:], nextCursor="next")
    elif method == "tools/call":
        answer(request, **act(params["arguments"]["how"]))
