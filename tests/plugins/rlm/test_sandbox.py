"""Every file, socket and process that these cells reach for is one that the test made."""

import asyncio
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from chi.plugin import ChiError
from plugins.rlm.sandbox.confinement import best_level
from plugins.rlm.sandbox.fork_server import ForkServer
from tests.plugins.rlm.sandboxes import sandbox_pids
from tests.support.harness import eventually
from tests.support.model_server import Reply
from tests.support.rlm import write

REFUSED = """
def refused(action, *args):
    try:
        action(*args)
    except (OSError, ValueError):
        return True
    return False
"""


@pytest.fixture(params=["landlock", "bubblewrap"])
def confined(request, rlm):
    if best_level(request.param) != request.param:
        pytest.skip(f"this machine has no {request.param}")
    rlm.configure(sandbox=request.param, memory_mb=256)
    return rlm


def test_code_reaches_no_outside_file(confined, workspace, tmp_path):
    write(workspace, {"a.txt": "packed", ".env": "KEY=1"})
    write(tmp_path, {"outside.txt": "private"})
    outside = tmp_path / "outside.txt"
    before = outside.stat()

    confined(REFUSED)
    confined(f"""
        import os, pathlib, tempfile
        outside, workspace = {str(outside)!r}, {str(workspace)!r}
        assert context[0]["content"] == "packed"
        for path in (outside, workspace + "/.env", workspace + "/a.txt"):
            assert refused(open, path) and refused(open, path, "a")
        assert refused(open, workspace + "/new.txt", "w") and refused(os.listdir, workspace)
        assert refused(os.unlink, outside) and refused(os.truncate, outside, 0)
        assert refused(os.chmod, outside, 0o777) and refused(os.utime, outside)
        assert refused(os.rename, outside, "mine") and refused(os.link, outside, "mine")
        (pack,) = pathlib.Path("../packs").iterdir()
        assert refused(open, pack, "a") and refused(os.unlink, pack)

        os.mkdir("notes")
        pathlib.Path("notes/mine.txt").write_text("kept")
        assert open("notes/mine.txt").read() == "kept" and tempfile.mkstemp()
        import asyncio, collections, csv, decimal, hashlib, sqlite3, statistics, zlib
        assert asyncio.run(asyncio.sleep(0, 1))
        assert sqlite3.connect("a.db").execute("create table t(a)")
    """)

    assert outside.stat() == before and sorted(os.listdir(workspace)) == [".env", "a.txt"]


def test_code_reaches_no_socket_process_or_key(confined, tmp_path, monkeypatch):
    monkeypatch.setenv("INNOCENT_NAME", "a-key")
    monkeypatch.chdir(tmp_path)
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.socket(socket.AF_UNIX) as unix,
        subprocess.Popen([sys.executable, "-S", "-c", "input()"], stdin=subprocess.PIPE) as other,
    ):
        udp.bind(("127.0.0.1", 0))
        unix.bind("s")
        unix.listen()
        confined(REFUSED)
        confined(f"""
            import os, resource, socket
            assert refused(socket.create_connection, {tcp.getsockname()})
            udp = {udp.getsockname()}
            assert refused(lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", udp))
            assert refused(lambda: socket.socket(socket.AF_UNIX).connect({str(tmp_path / "s")!r}))
            assert refused(os.kill, {other.pid}, 15) and refused(os.fork)
            assert refused(open, "/proc/{other.pid}/environ")
            assert "a-key" not in os.environ.values()
            assert refused(resource.setrlimit, resource.RLIMIT_AS, (-1, -1))
        """)
        assert other.poll() is None
        other.communicate(b"\n")

    assert "MemoryError" in confined.cell("bytearray(300 << 20)").text
    confined("assert len(bytearray(50 << 20))")


def test_a_dead_sandbox_is_reported_and_rebuilt_with_its_context(confined, workspace):
    write(workspace, {"a.txt": "one", "node_modules/b.txt": "two"})
    confined('add_context("node_modules/b.txt")\nkept = 1')

    exited = confined.cell('import os\nos.write(2, b"last words")\nos._exit(3)').text
    assert "exited with code 3" in exited and "last words" in exited
    assert "signal 11" in confined.cell("import os\nos.kill(os.getpid(), 11)").text
    assert confined("print(len(context), SHOW_VARS())") == "2 No variables yet."


def test_the_host_survives_the_loss_of_every_sandbox_process(rlm):
    rlm("kept = 1")
    for pid in sandbox_pids():
        os.kill(pid, signal.SIGKILL)
    rlm.until(lambda: not sandbox_pids())

    # The host learns of the deaths before the next cell or during it.
    assert "variables are lost" in rlm.cell("pass").text
    assert rlm('print("alive")') == "alive"


def test_junk_on_any_descriptor_is_skipped(rlm):
    rlm(r"""
        import os
        os.write(1, b'{"type": "result", "id": 1}\n')
        link = memory._channel
        for junk in (b"\xff\n", b"[]\n", b'{"type": "result"}\n', b'{"type": "llm"}\n'):
            link._outbox.put(junk)
        assert link.call("nonsense").startswith("Error:")
        assert llm_query("still here") == "STILL HERE"
    """)


def test_a_cell_past_its_time_is_interrupted_and_killed_only_if_need_be(rlm):
    rlm("kept = 1")
    rlm.configure(exec_timeout_s=0.2)

    assert "time limit of 0.2 s" in rlm.cell("while True: pass").text
    assert "time limit" in rlm.cell("import time\ntime.sleep(60)").text
    rlm.configure(exec_timeout_s=60)
    assert rlm("import signal, time\nsignal.signal(2, signal.SIG_IGN)\nprint(kept)") == "1"
    rlm.configure(request_timeout_ms=200)
    shown = rlm.cell("time.sleep(60)").text
    assert "was killed" in shown and "without progress" in shown


def test_a_long_healthy_call_trips_no_limit(rlm, server):
    rlm('await_task(llm_query("warm up"))')
    rlm.configure(exec_timeout_s=1, request_timeout_ms=1000)
    server.script = [Reply("slow but sure", delay=2.2)]

    assert rlm('print(llm_query("x"))') == "slow but sure"


def test_cancel_ends_the_calls_and_keeps_the_variables(rlm, server):
    server.script = [Reply(hold=threading.Event())]
    cell = rlm.start(rlm.native.repl("kept = 1\nt = llm_batch(range(1500))\nawait_task(t)"))
    rlm.until(lambda: len(server.requests) == 8)

    cell.cancel()

    assert rlm.wait(cell).cancelled()
    rlm('assert kept == 1 and set(t) == {"Error: canceled"}')
    assert len(server.requests) == 8


def test_threads_left_behind_run_only_during_cells(rlm):
    def stopped():
        states = (Path(f"/proc/{pid}/status").read_text() for pid in sandbox_pids())
        return any("T (stopped)" in state for state in states)

    rlm("import threading\ngo = threading.Event()\nt = threading.Thread(target=go.wait)\nt.start()")
    rlm.until(stopped)

    rlm("go.set()\nt.join()")
    assert not stopped()


@pytest.mark.parametrize("approved", [True, False, None])
def test_without_confinement_code_runs_only_with_consent(rlm, home, monkeypatch, approved):
    asked = []

    async def approve(question):
        asked.append(question)
        return approved

    rlm.configure(sandbox="bubblewrap")
    monkeypatch.setenv("PATH", str(home))
    monkeypatch.setattr(rlm.ctx, "approve", approve)
    assert not shutil.which("bwrap")

    if approved:
        rlm("pass")
        assert rlm("print(1)") == "1" and "unconfined" in rlm.run(rlm.native.status())
    else:
        with pytest.raises(ChiError, match="--no-sandbox"):
            rlm("pass")
        eventually(lambda: not sandbox_pids())
    assert len(asked) == 1 and "can't confine" in asked[0]


def test_a_passed_socket_stays_open_until_the_other_side_has_it(rlm, monkeypatch):
    fork, links, in_transit = ForkServer.fork, [], []

    def watched(nursery, snapshot, link, *rest, **jail):
        links.append(link)
        asyncio.get_running_loop().call_soon(lambda: in_transit.append(link.fileno()))
        return fork(nursery, snapshot, link, *rest, **jail)

    monkeypatch.setattr(ForkServer, "fork", watched)
    rlm("pass")
    assert in_transit[0] >= 0 and links[0].fileno() == -1


def test_macos_is_told_that_the_memory_limit_does_nothing(rlm, monkeypatch):
    said = []
    monkeypatch.setattr("plugins.rlm.engine.sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(type(rlm.ctx), "notify", lambda ctx, text, level: said.append(text))
    rlm.configure(memory_mb=256)
    assert rlm.engine.settings.memory_mb == 256 and "no effect" in said[0]
