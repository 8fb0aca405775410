"""`chi mcp`, driven by the official SDK through real workers."""

import asyncio
import json
import os
import sys
import threading
from contextlib import asynccontextmanager

import pytest
from mcp import Client, StdioServerParameters

from chi.client.creation import SessionOptions
from chi.client.folder_scope import FolderScope
from chi.frontends.mcp import jobs, tools
from tests.support import rlm
from tests.support.editor import Wire, asynchronous
from tests.support.harness import CHI, eventually
from tests.support.model_server import Reply, call, run


@asynccontextmanager
async def caller(chi, *arguments, mode="auto"):
    launch = StdioServerParameters(
        command=CHI, args=["mcp", *arguments], env=dict(os.environ), cwd=chi.workspace
    )
    async with Client(launch, mode=mode) as client:

        async def use(tool, /, progress=None, **arguments):
            result = await client.call_tool(tool, arguments, progress_callback=progress)
            assert json.loads(result.content[0].text) == result.structured_content
            return result.structured_content | {"is_error": result.is_error}

        use.client = client
        yield use


@pytest.mark.parametrize(("mode", "version"), [("legacy", "2025-11-25"), ("auto", "2026-07-28")])
@asynchronous
async def test_a_conversation_in_each_era(chi, server, workspace, mode, version):
    (workspace / "a.txt").write_text("apples\n")
    server.script = ["Fruit.", '{"n": 1}', Reply("no such key", status=401)]
    async with caller(chi, mode=mode) as use:
        names = [tool.name for tool in (await use.client.list_tools()).tools]
        assert names == ["send", "wait", "answer", "cancel", "rlm", "map"]
        assert use.client.protocol_version == version
        first = await use("send", message="What is it?", files=["*.txt"])
        assert (first["status"], first["text"], first["is_error"]) == ("answered", "Fruit.", False)
        assert first["usage"]["requests"] == 1 and "apples" in server.requests[0].last
        session = first["session_id"]
        second = await use("send", message="Count", session=session, schema={"type": "object"})
        assert second["data"] == {"n": 1} and b"Fruit." in server.requests[1].body
        failed = await use("send", message="More", session=session)
        assert (failed["status"], failed["error_kind"], failed["is_error"]) == (
            "failed",
            "auth",
            True,
        )


@asynchronous
async def test_long_work_reports_progress_and_gives_a_handle(chi, server):
    server.script = [
        Reply("Late.", hold=(release := threading.Event())),
        Reply(hold=threading.Event()),
    ]
    heard = []

    async def hear(progress, total, message):
        heard.append(message)

    async with caller(chi) as use:
        running = await use("send", message="Slowly", timeout=0)
        assert (running["status"], running["is_error"]) == ("running", False)
        assert (await use("wait", hear, handle=running["handle"], timeout=0.3))[
            "status"
        ] == "running"
        assert heard
    release.set()
    async with caller(chi) as use:
        assert (await use("wait", handle=running["handle"]))["text"] == "Late."
        await use("send", message="Again", session=running["session_id"], timeout=0)
        assert (await use("cancel", handle=running["handle"]))["status"] == "canceled"

        abandoned = asyncio.create_task(
            use("send", message="Never mind", session=running["handle"])
        )
        await asyncio.to_thread(eventually, lambda: b"Never mind" in server.requests[-1].body)
        abandoned.cancel()
        assert (await use("wait", handle=running["handle"]))["status"] == "canceled"


@asynchronous
async def test_the_caller_answers_questions_but_allows_nothing(chi, server, workspace, tmp_path):
    chi.configure(guardrails={"parent_approvals": "once"})
    (tmp_path / "private.txt").write_text("swordfish")
    server.script = [
        call("ask_user_question", question="Which?", options=["Tea", "Jam"]),
        call("write", path="x", content="x"),
        call("read", path="../private.txt"),
        call("write", path="../private.txt", content="x"),
        call("edit", path="../private.txt", old_text="sword fish", new_text="x"),
        "Done.",
    ]
    async with caller(chi, "--approve", "ask") as use:

        def answer(asked, *options):
            ids = {"session": asked["session_id"], "question": asked["question"]["id"]}
            return use("answer", options=list(options), **ids)

        asked = await answer(await use("send", message="Go"), "Jam")
        assert asked["question"]["kind"] == "approval" and "Jam" in server.requests[1].last
        assert await use("wait", handle=asked["session_id"]) == asked
        for allowing in ("Allow once", "1", "y"):
            assert "may only answer Deny" in (await answer(asked, allowing))["detail"]
        for _ in range(3):
            asked = await answer(asked, "Deny")
            assert asked["question"]["approval"]["rule"] == "outside-folders"
            assert "swordfish" not in json.dumps(asked)
        done = await answer(asked, "Deny")
    assert (done["text"], len(done["denied"])) == ("Done.", 4)
    assert not (workspace / "x").exists() and b"swordfish" not in server.requests[-1].body


@asynchronous
async def test_the_caller_keeps_to_the_folders_and_modes(chi, server, workspace, tmp_path):
    (tmp_path / "private.txt").write_text("swordfish")
    (workspace / "link.txt").symlink_to(tmp_path / "private.txt")
    users_own = chi.new()
    async with caller(chi, "--read-only") as use:
        for tool, arguments, why in [
            ("send", {"message": "x", "dir": ".."}, "outside the folders"),
            ("send", {"message": "x", "files": ["link.txt"]}, "outside the folders"),
            ("send", {"message": "x", "session": users_own}, "not started by chi mcp"),
            ("send", {"message": "x", "sandbox": False}, "'sandbox' was unexpected"),
            ("send", {"message": " "}, "the message is empty"),
            ("send", {"message": "x" * 5_000_000}, "chi rlm"),
            ("wait", {"handle": users_own}, "not started by chi mcp"),
            ("wait", {"handle": "map-1"}, "there is no map-1"),
            ("cancel", {"handle": users_own}, "not started by chi mcp"),
            ("rlm", {"question": "x", "sources": [str(tmp_path)]}, "outside the folders"),
            ("rlm", {"question": "x", "sources": ["https://a.invalid/b"]}, "reads no URL"),
            ("map", {"prompt": "x", "files": ["*.txt"]}, "outside the folders"),
            ("map", {"prompt": "x @../private.txt", "items": ["a"]}, "outside the folders"),
            ("map", {"prompt": "x", "files": ["none.md"]}, "there is no file none.md"),
            ("map", {"prompt": "x", "items": "a"}, "`items`: 'a' is not of type 'array'"),
        ]:
            refused = await use(tool, **arguments)
            assert refused["is_error"] and why in refused["detail"], refused
        assert not server.requests

        server.script = ["No.", "No.", call("write", path="x", content="x"), "I can't."]
        session = (await use("send", message="/read-only off", read_only=False))["session_id"]
        await use("send", message="!touch x @../private.txt", session=session)
        assert server.requests[1].last == "!touch x @../private.txt"
        assert (await use("send", message="Write", session=session))["denied"]
    assert not (workspace / "x").exists()


@asynchronous
async def test_rlm_and_map(chi, server, workspace):
    rlm.write(workspace, {"a.md": "alpha", "b.md": "beta"})
    async with caller(chi) as use:
        server.script = rlm.scripted([rlm.submit('"Two files."')])
        found = await use("rlm", question="-What is here?")
        assert (found["status"], found["text"]) == ("answered", "Two files.")

        server.script = lambda request: "A" if "alpha" in request.last else "z" * 20_000
        first = await use("map", prompt="Sort", files=["*.md"], items=["gamma", "delta"])
        assert first["results"][0] == {"item": "a.md", "status": "answered", "text": "A"}
        rest = await use("wait", handle=first["handle"])
        assert (first["status"], rest["status"]) == ("running", "answered")
        named = [one["item"] for one in first["results"] + rest["results"]]
        assert named == ["a.md", "b.md", "gamma", "delta"]

        server.script = [Reply(hold=threading.Event())]
        for tool, arguments in ("map", {"prompt": "x", "items": ["a"]}), ("rlm", {"question": "y"}):
            running = await use(tool, timeout=0.1, **arguments)
            assert (await use("cancel", handle=running["handle"]))["status"] == "canceled"


@pytest.mark.parametrize("asking", ["send --new --wait -m", "--non-interactive -p"])
def test_chi_may_not_call_itself(chi, server, asking):
    """The second server has lost the variable that names the session."""
    direct, bare = [CHI, "mcp"], ["env", "-u", "SAMAGOTCHI_PARENT_SESSION", CHI, "mcp"]
    servers = {"direct": direct} | ({"bare": bare} if sys.platform == "linux" else {})
    chi.configure(bundles={"mcp": {"servers": {k: {"command": v} for k, v in servers.items()}}})
    calls = [("mcp_call", {"tool": f"{name}/send", "args": {"message": "Hi"}}) for name in servers]
    server.script = [Reply(tools=calls), "Done."]
    chi.run(*asking.split(), "Ask yourself")
    assert server.requests[-1].body.count(b"may not call itself") == len(servers)
    assert len(server.requests) == 2


def test_a_turn_goes_on_when_its_caller_vanishes(chi, server, workspace):
    server.script = [
        Reply(tools=run("touch done").tools, hold=(release := threading.Event())),
        "Ok.",
    ]
    wire = Wire(chi, "mcp")
    wire.start(1, "tools/call", name="send", arguments={"message": "Go"})
    eventually(lambda: server.requests)
    assert chi.finish(wire.process) == (0, "", "")
    release.set()
    assert eventually((workspace / "done").exists)


def test_a_slow_setup_gives_a_handle_too(chi, server, workspace, monkeypatch):
    fence, downloaded = FolderScope([workspace], SessionOptions()), threading.Event()
    new = fence.new
    monkeypatch.setattr(fence, "new", lambda *given: downloaded.wait() and new(*given))
    monkeypatch.setattr(jobs, "_MIN_SETUP_SECONDS", 0)
    server.script = ["Here."]
    offered, waiter = tools.Tools(fence), jobs.Caller(lambda _: None, threading.Event())
    running = offered.call("send", {"message": "Hi", "timeout": 0}, waiter)
    downloaded.set()
    assert running["status"] == "running"
    assert offered.call("wait", {"handle": running["handle"]}, waiter)["text"] == "Here."


def test_long_answers_come_in_pages_and_no_call_outlasts_its_client(
    chi, server, workspace, monkeypatch
):
    monkeypatch.setattr(tools, "WAIT_SECONDS", 0.2)
    long = " ".join(f"word{number}" for number in range(8000))
    server.script = [Reply(long, chunk=8192, hold=(gate := threading.Event()))]
    offered = tools.Tools(FolderScope([workspace], SessionOptions()))
    waiter = jobs.Caller(lambda _: None, threading.Event())

    def all_results(tool, **arguments):
        results = [offered.call(tool, {**arguments, "timeout": 300}, waiter)]
        gate.set()
        while results[-1]["status"] == "running":
            results.append(offered.call("wait", {"handle": results[-1]["handle"]}, waiter))
        assert results[-1]["status"] == "answered"
        assert max(len(json.dumps(result)) for result in results) < 32_000
        return results

    assert "".join(one.get("text", "") for one in all_results("send", message="Go")) == long
    pages = all_results("map", prompt="Go", items=["a"])
    assert "".join(one["text"] for page in pages for one in page.get("results", ())) == long


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("**/*.js", ["a.js", "src/b.js"]),
        ("node_modules/**/*.js", ["node_modules/x/c.js"]),
        ("dist/*.js", ["dist/d.js"]),
        ("nowhere/**/*.js", []),
    ],
)
def test_a_deep_glob_skips_what_is_ignored_or_installed(workspace, pattern, expected):
    files = ("a.js", "src/b.js", "node_modules/x/c.js", "dist/d.js")
    rlm.write(workspace, dict.fromkeys(files, "x") | {".gitignore": "dist/\n"})

    assert tools._matches(pattern, workspace) == [workspace / name for name in expected]
