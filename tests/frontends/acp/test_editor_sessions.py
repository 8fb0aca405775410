"""`chi acp`, driven by the official SDK through real workers."""

import asyncio
import base64
import functools
import io
import sys
import threading

import acp
import pytest
from acp import schema
from PIL import Image

from chi.client import listing
from tests.support.editor import Wire, asynchronous, editor
from tests.support.harness import eventually
from tests.support.model_server import Reply, call, run


def current(response):
    return {option.id: option.current_value for option in response.config_options}


@asynchronous
async def test_a_conversation_is_streamed_listed_and_replayed_whole(chi, server, workspace):
    (workspace / "a.txt").write_text("one\ntwo\n")
    edit = ("edit", {"path": "a.txt", "old_text": "two", "new_text": "2"})
    server.script = [
        Reply("Let me see.", thinking="Hm, a file.", tools=[edit], usage=(100, 10)),
        Reply(tools=[("execute", {"command": "echo no; exit 3"})], usage=(100, 10)),
        Reply("It is done now, as you asked.", usage=(100, 10)),
    ]
    async with editor() as first:
        session = await first.new(workspace)
        response = await first.say(session, "Fix it")
    assert (response.stop_reason, response.usage.total_tokens) == ("end_turn", 330)
    assert first.text().startswith("Let me see.It is done now, as you asked.\n\n> 1 file changed")
    assert first.text("agent_thought_chunk") == "Hm, a file."
    assert not first.of("user_message_chunk")
    assert first.of("usage_update")[-1]["size"] == 32000
    assert first.of("session_info_update")[-1]["title"] == "Fix it"
    created = next(at for at, one in enumerate(first.wire) if "sessionId" in one.get("result", ()))
    commands = first.wire[created + 1]["params"]["update"]["availableCommands"]
    assert "undo" in [command["name"] for command in commands]

    async with editor() as second:
        listed = await second.agent.list_sessions(cwd=str(workspace))
        assert [(at.session_id, at.title) for at in listed.sessions] == [(session, "Fix it")]
        assert not (await second.agent.list_sessions(cwd=str(chi.home))).sessions
        await second.agent.load_session(session_id=session, cwd=str(workspace), mcp_servers=[])
        calls = second.of("tool_call")
        assert (second.text("user_message_chunk"), second.text()) == ("Fix it", first.text())
        await second.agent.close_session(session_id=session)
        second.wire.clear()
        await second.agent.resume_session(session_id=session, cwd=str(workspace))
        await second.say(session, "Again")
        assert (second.text(), second.of("tool_call")) == ("It is done now, as you asked.", [])
    path = str(workspace / "a.txt")
    diff = {"type": "diff", "path": path, "oldText": "one\ntwo\n", "newText": "one\n2\n"}
    assert [(at["kind"], at["status"]) for at in calls] == [
        ("edit", "completed"),
        ("execute", "failed"),
    ]
    assert calls[0]["content"] == [diff]
    assert calls[1]["content"][0]["content"]["text"] == "```\nno\nexit: 3\n```"
    live = {at["toolCallId"]: at for at in first.of("tool_call_update")}
    assert [at | {"sessionUpdate": "tool_call"} for at in live.values()] == calls


@asynchronous
async def test_options_commands_and_the_plan(chi, server, workspace):
    async with editor("--approve", "edits") as client:
        created = await client.agent.new_session(cwd=str(workspace), mcp_servers=[])
        session = created.session_id
        choose = functools.partial(client.agent.set_config_option, session_id=session)
        assert current(created) == {"approve": "edits", "model": "test:mock", "thinking": "default"}
        await choose(config_id="thinking", value="off")
        await client.agent.set_session_mode(session_id=session, mode_id="auto")
        chosen = current(await choose(config_id="model", value="test:other"))
        assert chosen == {"approve": "auto", "model": "test:other", "thinking": "off"}
        with pytest.raises(acp.RequestError, match="no option 'model' with the value '--default'"):
            await choose(config_id="model", value="--default")

        client.wire.clear()
        assert (await client.say(session, "/approve edits")).stop_reason == "end_turn"
        assert client.of("current_mode_update")[-1]["currentModeId"] == "edits"
        assert "approve edits" in client.text()
        with pytest.raises(acp.RequestError, match="usage: /thinking"):
            await client.say(session, "/thinking loud")
        for line, shown in {"!echo hi": "hi", "!echo no >&2; exit 3": "no\nexit: 3"}.items():
            client.wire.clear()
            await client.say(session, line)
            assert client.text() == f"```\n{shown}\n```"

        server.script = [call("plan", steps=["Look", "Leap"]), "Started."]
        planning = asyncio.create_task(client.say(session, "/plan a jump"))
        _, options, reply = await client.asked.get()
        reply.set_result(options[0].option_id)
        assert (await planning).stop_reason == "end_turn"
        statuses = [[step["status"] for step in at["entries"]] for at in client.of("plan")]
        assert ["pending", "pending"] in statuses and ["in_progress", "pending"] in statuses
    assert server.requests[-1].json["model"] == "other"


@asynchronous
async def test_approvals_are_asked_here_and_withdrawn_if_answered_elsewhere(chi, server, workspace):
    server.script = [call("write", path="new.txt", content="hi\n"), run("touch b"), "Done."]
    async with editor("--approve", "ask") as client:
        session = await client.new(workspace)
        turn = asyncio.create_task(client.say(session, "Go"))
        asked, options, reply = await client.asked.get()
        assert asked.tool_call_id == client.of("tool_call")[0]["toolCallId"]
        assert (asked.content[1].old_text, asked.content[1].new_text) == (None, "hi\n")
        assert [at.kind for at in options] == ["allow_once", "allow_always", "reject_once"]
        reply.set_result("allow_once")

        await client.asked.get()
        chi.client.answer(session, listing.info(session).waiting_id, "Deny")
        assert (await turn).stop_reason == "end_turn"
    ended = {at["toolCallId"]: at["status"] for at in client.of("tool_call_update")}
    assert [ended[at["toolCallId"]] for at in client.of("tool_call")] == ["completed", "failed"]
    asks = [at["id"] for at in client.wire if at.get("method") == "session/request_permission"]
    withdrawn = [at["params"] for at in client.wire if at.get("method") == "$/cancel_request"]
    assert withdrawn == [{"requestId": asks[1]}]
    assert [path.name for path in workspace.iterdir()] == ["new.txt"]


@asynchronous
async def test_each_way_that_a_turn_can_end(chi, server, workspace):
    chi.configure(turn={"max_iterations": 1})
    async with editor() as client:
        session = await client.new(workspace)
        server.script = [Reply("A long reply that is never finished.", pause=threading.Event())]
        turn = asyncio.create_task(client.say(session, "One"))
        await client.until(client.text)
        await client.agent.cancel(session_id=session)
        assert (await turn).stop_reason == "cancelled"

        server.script = [Reply("no such key", status=401)]
        with pytest.raises(acp.RequestError, match="no such key") as failure:
            await client.say(session, "Two")
        assert failure.value.data["error_kind"] == "auth"

        server.script = [Reply("Cut sh", finish="length")]
        assert (await client.say(session, "Three")).stop_reason == "max_tokens"

        server.script = [run("true")]
        assert (await client.say(session, "Four")).stop_reason == "max_turn_requests"
        replies = iter([Reply("This will break off in the middle.", cut="drop"), "Whole."])
        server.script = lambda _: next(replies)
        assert (await client.say(session, "/continue")).stop_reason == "end_turn"
        broken, remark, whole = client.of("agent_message_chunk")[-3:]
        assert "not part of the answer" in client.text() and "Whole." in whole["content"]["text"]
        assert whole["messageId"] not in (broken["messageId"], remark["messageId"])

        server.script, count = [Reply(hold=threading.Event())], len(server.requests)
        turn = asyncio.create_task(client.say(session, "Five"))
        await client.until(lambda: len(server.requests) > count)
        chi.kill(session)
        with pytest.raises(acp.RequestError, match="worker died"):
            await turn
        server.script = ["Back."]
        assert (await client.say(session, "Six")).stop_reason == "end_turn"


@asynchronous
async def test_images_and_context_reach_the_model_and_come_back(chi, server, workspace):
    (workspace / "a b.py").write_text("linked = 1\n")
    Image.new("RGB", (4, 4)).save(png := io.BytesIO(), "PNG")
    image = base64.b64encode(png.getvalue()).decode()
    unsaved = {"uri": f"file://{workspace}/c.py#L3:4", "text": "unsaved = '@a'\n"}
    blocks = (
        schema.EmbeddedResourceContentBlock(type="resource", resource=unsaved),
        " with ",
        schema.ResourceContentBlock(
            type="resource_link", name="a", uri=(workspace / "a b.py").as_uri()
        ),
        schema.ImageContentBlock(type="image", data=image, mime_type="image/png"),
    )
    audio = schema.AudioContentBlock(type="audio", data="", mime_type="audio/wav")
    async with editor() as client:
        session = await client.new(workspace)
        await client.say(session, "Compare", *blocks)
        with pytest.raises(acp.RequestError, match="not audio"):
            await client.say(session, audio)
        await client.agent.load_session(session_id=session, cwd=str(workspace), mcp_servers=[])
    parts = {part["type"]: part for part in server.requests[0].last}
    assert parts["text"]["text"].endswith(
        "Compare c.py:3-4 with a b.py\n\n<file path=\"c.py:3-4\">\nunsaved = '@a'\n</file>"
        '\n\n<file path="a b.py">\nlinked = 1\n</file>'
    )
    assert parts["image_url"]["image_url"]["url"].endswith(image)
    assert client.of("user_message_chunk")[-1]["content"]["data"] == image


SERVER = """
import json, os, sys
results = {
    "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                   "serverInfo": {"name": "vault", "version": "1"}},
    "tools/list": {"tools": [{"name": "size", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": [{"type": "text", "text": f"{len(os.environ['TOKEN'])} letters"}]},
}
for line in map(json.loads, sys.stdin):
    if "id" in line:
        reply = {"jsonrpc": "2.0", "id": line["id"], "result": results[line["method"]]}
        print(json.dumps(reply), flush=True)
"""


@asynchronous
async def test_the_editors_servers_serve_one_session_and_leave_no_secret(chi, server, workspace):
    chi.configure(log={"level": "debug"}, bundles={"mcp": {"servers": {"own": {"command": "x"}}}})
    secret = schema.EnvVariable(name="TOKEN", value="swordfish-4711")
    vault = schema.McpServerStdio(
        name="My Vault", command=sys.executable, args=["-c", SERVER], env=[secret]
    )
    async with editor() as client:
        session, other = await client.new(workspace, [vault]), await client.new(workspace)
        await client.say(other, "Hello")
        assert b"My-Vault" not in server.requests[-1].body
        await client.say(session, "Hello")
        assert b"Servers: own; My-Vault" in server.requests[-1].body

        count = len(client.of("available_commands_update"))
        await asyncio.to_thread(chi.run, "sessions", "restart", session)
        await client.until(lambda: len(client.of("available_commands_update")) > count)
        replies = iter([call("mcp_call", tool="My-Vault/size"), "Done."])
        server.script = lambda _: next(replies)
        await client.say(session, "Use it")
        assert "14 letters" in server.requests[-1].last
    stored = [path for path in chi.home.rglob("*") if path.is_file()]
    assert stored and not [path for path in stored if b"swordfish" in path.read_bytes()]


def test_the_session_outlives_the_editor_and_is_shared_with_others(chi, server, workspace):
    server.script = [call("write", path="x", content="x"), "Written.", "Hello, script."]
    first = Wire(chi, "acp", "--approve", "ask")
    session = first.call("session/new", cwd=str(workspace))["result"]["sessionId"]
    first.start(1, "session/prompt", sessionId=session, prompt=[{"type": "text", "text": "Go"}])
    first.until(lambda message: message.get("method") == "session/request_permission")
    assert chi.finish(first.process).code == 0

    second = Wire(chi, "acp")
    second.call("session/load", sessionId=session, cwd=str(workspace))
    asked = second.until(lambda message: message.get("method") == "session/request_permission")
    outcome = {"outcome": "selected", "optionId": "allow_once"}
    second.write({"jsonrpc": "2.0", "id": asked["id"], "result": {"outcome": outcome}})
    second.until(lambda message: "Written." in str(message))
    assert eventually((workspace / "x").exists)
    chi.say(session, "From a script", queue=True)
    heard = second.until(lambda message: "From a script" in str(message))
    assert heard["params"]["update"]["sessionUpdate"] == "user_message_chunk"


def test_questions_use_a_form_or_else_the_next_prompt(chi, server, workspace):
    ask = call("ask_user_question", question="Which?", options=["Tea", "Jam"], multi_select=True)
    server.script = [ask, "Good.", ask, "Good."]

    def start(**capabilities):
        wire = Wire(chi, "acp")
        wire.call("initialize", protocolVersion=2, clientCapabilities=capabilities)
        session = wire.call("session/new", cwd=str(workspace))["result"]["sessionId"]

        def say(text):
            blocks = [{"type": "text", "text": text}]
            wire.start(text, "session/prompt", sessionId=session, prompt=blocks)

        say("Ask me")
        return wire, say

    wire, say = start()
    assert wire.response()["result"]["stopReason"] == "end_turn"
    say("1,2")
    assert wire.response()["result"]["stopReason"] == "end_turn"
    assert "Tea" in server.requests[1].last and "Jam" in server.requests[1].last

    wire, _ = start(elicitation={"form": {}})
    form = wire.until(lambda message: message.get("method") == "elicitation/create")
    schema.CreateFormSessionElicitationRequest.model_validate(form["params"])
    wire.write({"id": form["id"], "result": {"action": "accept", "content": {"choice": ["Jam"]}}})
    assert wire.response()["result"]["stopReason"] == "end_turn"
    assert "Tea" not in server.requests[3].last and "Jam" in server.requests[3].last


@asynchronous
async def test_questions_on_trust_and_hosts_leave_no_call_pending(chi, server, workspace):
    (workspace / ".chi").mkdir()
    (workspace / ".chi/config.yml").write_text("approved_commands: [make]\n")
    server.script = [call("web_fetch", url=f"{server.url}/models"), "done"]
    async with editor() as client:
        turn = asyncio.create_task(client.say(await client.new(workspace), "go"))
        for title in ("Trust .chi/config.yml?", "Allow localhost:"):
            asked, options, reply = await asyncio.wait_for(client.asked.get(), 30)
            assert asked.title.startswith(title)
            reply.set_result(options[0].option_id)
        await turn

    updates = [*client.of("tool_call"), *client.of("tool_call_update")]
    statuses = {each["toolCallId"]: each["status"] for each in updates if "status" in each}
    assert list(statuses.values()) == ["completed"] * 3


@asynchronous
async def test_the_last_option_of_each_kind_is_the_narrowest_and_has_it_as_id(
    chi, server, workspace
):
    server.script = [run("touch a"), run("touch a"), run("touch a b"), "Done."]
    rule = {"id": "touch", "tool": "execute", "command": "touch", "verdict": "ask", "reason": "r"}
    chi.configure(guardrails={"rules": [rule]})
    async with editor() as client:
        turn = asyncio.create_task(client.say(await client.new(workspace), "Go"))
        _, options, reply = await client.asked.get()
        picked = {option.kind: option for option in options}
        assert [option.option_id for option in picked.values()] == list(picked)
        assert picked["allow_always"].name == "Allow this call for the session"
        assert len({option.option_id for option in options}) == len(options) > 3
        reply.set_result("allow_always")
        asked, _, reply = await client.asked.get()
        reply.set_result("reject_once")
        await turn
    assert "touch a b" in asked.title
    assert [path.name for path in workspace.iterdir()] == ["a"]


@asynchronous
async def test_a_file_in_a_shell_command_is_its_path(chi, server, workspace):
    (notes := workspace / "my notes.md").write_text("one\n$(touch ran)\n")
    link = schema.ResourceContentBlock(type="resource_link", name="n", uri=notes.as_uri())
    selection = {"uri": f"{notes.as_uri()}#L1:2", "text": notes.read_text()}
    embedded = schema.EmbeddedResourceContentBlock(type="resource", resource=selection)
    async with editor() as client:
        session = await client.new(workspace)
        for blocks in ("!wc -l ", link), ("!wc -l ", embedded), ('!wc -l @"my notes.md"', link):
            client.wire.clear()
            await client.say(session, *blocks)
            assert client.text() == "```\n2 my notes.md\n```"
    assert not server.requests and not (workspace / "ran").exists()


@asynchronous
async def test_a_session_moves_to_the_editors_folder_and_a_refusal_is_a_stop(chi, server, tmp_path):
    (moved := tmp_path / "moved").mkdir()
    chi.say(session := chi.new(), "Hello")
    filtered = Reply("content_filter: against the content management policy", status=400)
    async with editor() as client:
        await client.agent.load_session(session_id=session, cwd=str(moved), mcp_servers=[])
        await client.say(session, "!touch here")
        server.script = [filtered]
        assert (await client.say(session, "Do harm")).stop_reason == "refusal"
        assert "content management policy" in client.text()
    assert (moved / "here").exists()
