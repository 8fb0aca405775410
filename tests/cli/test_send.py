import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading

import pytest

from chi.core.text import quoted_above
from tests.support.harness import eventually
from tests.support.model_server import Reply, run
from tests.support.records import check_schema, transcript

JSON = ("--format", "json")
UUID = r"[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}"


def test_a_new_session_runs_a_tool_and_is_continued_on_one_connection(chi):
    chi.server.script = [run("echo hi"), "First.", Reply("Second.", usage=(90, 2))]

    first = chi.run("send", "--new", "--wait", "-m", "Say hi")
    session_id = re.fullmatch(f"({UUID})  started\n", first.err)[1]
    second = chi.run("send", "--wait", *JSON, "-m", "Again", session_id[:6])

    assert (first.code, first.out) == (0, "First.\n")
    assert second.out == (
        f'{{"status":"answered","session_id":"{session_id}","text":"Second.","model":"test:mock",'
        '"usage":{"requests":1,"prompt_tokens":90,"completion_tokens":2},"denied":[],'
        '"changed":[]}\n'
    )
    record = chi.saved(session_id)
    check_schema(record)
    assert transcript(record) == [
        ("user", "Say hi"),
        ("model", ""),
        ("tool_response", "[execute]\nstdout:\nhi\nexit: 0"),
        ("model", "First."),
        ("user", "Again"),
        ("model", "Second."),
    ]
    assert len({request.peer for request in chi.server.requests}) == 1
    outputs = sorted((chi.sessions_dir / session_id / "output").iterdir())
    assert [path.read_text() for path in outputs] == ["First.", "Second."]
    # The sandbox's caches hold links and the kernel's own folders, below a private one.
    caches = chi.state_dir / "sandbox-caches"
    for path in (one for one in chi.state_dir.rglob("*") if caches not in one.parents):
        assert path.stat().st_mode & 0o777 == (0o700 if path.is_dir() else 0o600), path
    assert not list(chi.workspace.iterdir())


def test_sending_to_a_live_worker_loads_nothing_heavy(chi):
    session_id = chi.new()
    chi.say(session_id, "wake up")
    script = (
        "import sys; from chi.cli.main import run;"
        f"code = run(['send', '--wait', '-m', 'hi', '{session_id}']); print(code, *sys.modules)"
    )

    output = subprocess.check_output([sys.executable, "-c", script], stdin=subprocess.DEVNULL)

    answer, code, *modules = output.decode().split()
    assert (answer, code) == ("ok", "0")
    before = subprocess.check_output([sys.executable, "-c", "import sys; print(*sys.modules)"])
    loaded = {name.split(".")[0] for name in set(modules) - set(before.decode().split())}
    assert loaded - sys.stdlib_module_names == {"chi", "click"}
    assert not loaded & {"asyncio", "sqlite3", "ssl", "subprocess", "logging", "dataclasses"}


@pytest.mark.parametrize(
    ("piped", "message", "expected"),
    [
        ("\n a  \n\nb\n\n", " Why? ", ">  a\n>\n> b\n\nWhy?"),
        (" alone\n", "", "alone"),
        ("\n", "alone", "alone"),
    ],
)
def test_quoting(piped, message, expected):
    assert quoted_above(piped, message) == expected


def test_stdin_is_utf8_whatever_the_locale_and_odd_bytes_break_nothing(chi):
    session_id = chi.new()
    piped = b"\xef\xbb\xbfcaf\xc3\xa9\r\n\xff\x00"
    chi.server.script = [
        Reply(raw='{"choices":[{"message":{"content":"\\ud83d é\\u0000"}}]}'),
        "ok",
    ]

    result = chi.run(
        "send", "--wait", "-m", "a\udcffb", session_id, stdin=piped, env={"LC_ALL": "C"}
    )

    assert result.out == "\ufffd é\0\n"
    assert chi.server.requests[0].last == "> café\n> \ufffd\0\n\na\ufffdb"
    assert chi.say(session_id, "lone \ud800 half") == "ok"
    assert chi.saved(session_id)["last_prompt"] == "lone \ufffd half"


def test_an_idle_pipe_is_named_bounded_by_the_timeout_and_skipped_on_request(chi):
    session_id = chi.new()
    reading, writing = os.pipe()
    arguments = ("send", "--wait", "-m", "hi", session_id)

    timed_out = chi.finish(chi.start(*arguments, "--timeout", "1.2", stdin=reading))
    skipped = chi.finish(chi.start(*arguments, "--no-stdin", stdin=reading))
    os.close(reading)
    os.close(writing)

    assert timed_out.code == 1
    assert "waiting for stdin to end; --no-stdin" in timed_out.err
    assert "nothing was sent" in timed_out.err
    assert (skipped.out, len(chi.server.requests)) == ("ok\n", 1)


def test_a_message_over_the_limit_is_refused_and_leaves_nothing(chi):
    result = chi.run("send", "--new", "--wait", *JSON, stdin="x" * (4 * 1024 * 1024 + 1))

    assert result.code == 1
    assert result.json == {
        "status": "error",
        "session_id": None,
        "detail": result.err.strip().removeprefix("chi send: "),
    }
    assert "4 MiB" in result.err and "chi rlm" in result.err
    assert not chi.sessions_dir.exists()


@pytest.mark.parametrize(
    "arguments",
    [
        "-m hi",
        "--new abc -m hi",
        "abc",
        "abc --model m -m hi",
        "abc --timeout 1 -m hi",
        "abc def --wait -m hi",
        "abc --wait --timeout nan",
        "abc --wait --format xml",
        "--new --wait --format json --dir /no/such/folder -m hi",
        "--new --llm-context sometimes -m hi",
        "--new --wait --schema /no/such/file -m hi",
        "--new --no_stdin -m hi",
    ],
)
def test_usage_errors(chi, arguments, capsys):
    from chi.cli.main import run as run_command

    assert run_command(["send", "--no-stdin", *arguments.split()]) == 2

    out, err = capsys.readouterr()
    assert out == ""
    assert err.startswith("chi send: ") and "\nUsage: chi send" in err
    assert not chi.sessions_dir.exists()


def test_several_targets_each_get_a_line(chi):
    one, two = chi.new(), chi.new()
    chi.say(one, "first")

    result = chi.here("send", "-m", "hello", one, "../../etc", two, one[:8], "ffffffff")

    assert result.code == 1
    assert result.out == f"{one[:8]}  sent\n{two[:8]}  sent (started its worker)\n"
    assert result.err.count("chi send: no session") == 2
    chi.server.wait_for(3)


def test_a_running_turn_refuses_a_waiter_and_picks_up_a_plain_message(chi):
    session_id, hold = chi.new(), threading.Event()
    chi.server.script = [Reply(tools=run("true").tools, hold=hold), "Both done."]
    waiter = chi.start("send", "--wait", "-m", "one", session_id)
    chi.server.wait_for(1)

    busy = chi.here("send", "--wait", *JSON, "-m", "refused", session_id)
    merged = chi.here("send", "-m", "two", session_id)
    command = chi.ask(session_id, "/model")
    timed_out = chi.here("send", "--wait", "--timeout", "0.2", *JSON, session_id)
    hold.set()

    assert (busy.code, busy.json["status"]) == (1, "error")
    assert busy.json["detail"].startswith(f"{session_id[:8]}  busy: a turn is running")
    assert merged.out == f"{session_id[:8]}  sent (the running turn picks it up)\n"
    assert command.detail == "busy: wait for the turn to end"
    assert timed_out.code == 4
    assert timed_out.json["detail"] == f"still running after 0.2 s: chi --attach {session_id}"
    assert chi.finish(waiter).out == "Both done.\n"
    assert chi.saved(session_id)["messages"][4] == {
        "role": "user",
        "content": "two",
        "kind": "input",
        "source": "chi_send",
    }


def test_ctrl_c_leaves_the_turn_running(chi):
    session_id, hold = chi.new(), threading.Event()
    chi.server.script = [Reply("Late.", hold=hold)]
    waiter = chi.start("send", "--wait", *JSON, "-m", "one", session_id)
    chi.server.wait_for(1)

    waiter.send_signal(signal.SIGINT)
    result = chi.finish(waiter)
    hold.set()

    assert (result.code, result.json["status"]) == (130, "running")
    eventually(lambda: ("model", "Late.") in transcript(chi.saved(session_id)))


def test_a_key_runs_once_and_old_outcomes_stay_even_across_workers(chi):
    session_id = chi.new()
    chi.server.script = ["First.", "Early.", "Other."]
    keyed = ("send", "--wait", *JSON, "--key", "deploy/1", "-m", "go", session_id)

    racers = [chi.start(*keyed) for _ in range(2)]
    results = [chi.finish(racer) for racer in racers]
    early = chi.client.send(session_id, "early")
    assert chi.client.wait(early).text == "Early."
    for number in range(35):
        chi.say(session_id, f"filler {number}")
    assert early.input_id not in chi.saved(session_id)["chi"]["receipts"]
    assert chi.client.wait(early).text == "Early."
    chi.kill(session_id)
    assert chi.client.wait(early).text == "Early."
    results.append(chi.here(*keyed))
    texts = [chi.say(session_id, "!echo x | tee -a ran", key="k") for _ in range(2)]

    assert [result.json["text"] for result in results] == ["First."] * 3
    assert texts[0] == texts[1] == chi.say(session_id, "a message", key="k")
    assert (chi.workspace / "ran").read_text() == "x\n" and len(chi.server.requests) == 37
    check_schema(chi.saved(session_id))


def test_jsonl_streams_events_and_ends_with_the_json_object(chi):
    chi.server.script = [run("echo hi"), Reply("a\u2028b\x9b", chunk=1)]

    result = chi.run("send", "--new", "--wait", "--format", "jsonl", "-m", "go")

    *events, last = map(json.loads, result.out.splitlines())
    kinds = [event["type"] for event in events if event["type"] != "status_changed"]
    assert list(dict.fromkeys(kinds)) == [
        "turn_started",
        "generation_started",
        "generation_finished",
        "tool_started",
        "tool_finished",
        "text_delta",
        "turn_ended",
    ]
    streamed = "".join(event["text"] for event in events if event["type"] == "text_delta")
    assert (last["status"], last["text"], streamed) == ("answered", "a\u2028b\x9b", "a\u2028b\x9b")


def test_a_schema_is_met_by_asking_again_or_the_send_fails(chi):
    session_id, file = chi.new(), chi.workspace / "schema.json"
    schema = {"type": "object", "required": ["n"], "properties": {"n": {"type": "integer"}}}
    file.write_text("\ufeff" + json.dumps(schema))
    chi.server.script = ["It is 3.", '{"n": "3"}', '```json\n{"n": 3}\n```', '{"n": NaN}']

    good = chi.here("send", "--wait", "--schema", file, "-m", "count", session_id)
    bad = chi.ask(session_id, "again", schema=schema)

    assert (good.code, good.json) == (0, {"n": 3})
    assert '"required":["n"]' in chi.server.requests[0].last
    assert "'3' is not of type 'integer'" in chi.server.requests[2].last
    assert (bad.status, len(chi.server.requests)) == ("failed", 6)
    assert "no answer was valid under the schema in 3 tries" in bad.detail

    # A reference is never fetched.
    chi.server.script = ["{}"]
    chi.server.pages["/other.json"] = {"type": "object"}
    reference = {"$ref": f"http://127.0.0.1:{chi.server.port}/other.json"}
    outcome = chi.ask(session_id, "go", schema=reference)
    assert outcome.status == "failed" and "is not in the schema" in outcome.detail


def test_commands_give_their_output_and_unknown_ones_reach_the_model(chi):
    session_id = chi.new()

    shell = chi.here("send", "--wait", *JSON, "-m", "!seq 3000", session_id)
    unwaited = chi.here("send", "-m", "/help", session_id)
    misused = chi.here("send", "-m", "/fork many", session_id)

    assert (shell.code, shell.json["status"]) == (0, "command")
    assert "\n2999\n" in shell.json["text"]
    assert unwaited.out == f"{session_id[:8]}  sent as a session command\n"
    assert misused.code == 1 and "usage: /fork" in misused.out
    assert chi.say(session_id, "/help").startswith("commands:\n  /")
    assert not chi.server.requests
    assert chi.say(session_id, "/usr/bin is what?") == "ok"
    assert chi.server.requests[0].last.startswith("!(seq 3000)\n")

    # Documents that happen to start with `!` are not run.
    assert chi.say(session_id, "![logo](logo.png)\ntouch ran") == "ok"
    assert chi.run("send", "--wait", session_id, stdin="! Fortran\ntouch ran\n").out == "ok\n"
    assert not (chi.workspace / "ran").exists()


def test_last_is_this_projects_newest_session(chi, tmp_path):
    (chi.workspace / ".git").mkdir()
    assert chi.here("send", "--last", "-m", "hi").code == 1
    chi.new()
    newest = chi.new()
    chi.new(dir=tmp_path)

    assert chi.here("send", "--last", "--wait", *JSON, "-m", "hi").json["session_id"] == newest
    assert chi.run("--continue", "-p", "more", "--non-interactive").out == "ok\n"
    assert chi.saved(newest)["last_prompt"] == "more"


def test_an_unlisted_model_warns_and_a_tiny_timeout_still_sends(chi):
    chi.server.script = [Reply(hold=threading.Event())]

    started = chi.here("send", "--new", "--model", "mokc", "-m", "hi")
    hasty = ("--wait", "--queue", "--timeout", "0.00001", "-m", "more")

    assert started.code == 0
    assert started.err == "chi send: warning: host 'test' lists no 'mokc'; did you mean 'mock'?\n"
    assert chi.here("send", *hasty, started.out.split()[0]).code == 4


def test_a_server_that_is_down_is_named(chi):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        chi.configure(hosts={"test": {"url": f"http://{address}/v1"}})

        result = chi.run("send", "--new", "--wait", *JSON, "-m", "hi")

    assert result.code == 1 and address in result.err
    assert (result.json["error_kind"], result.json["retryable"]) == ("connection", False)


def test_nothing_in_the_project_folder_is_loaded_as_code(chi):
    for name in ("asyncio.py", "yaml.py", "chi.py", "sitecustomize.py"):
        (chi.workspace / name).write_text("raise SystemExit('loaded from the project')")

    assert chi.run("send", "--new", "--wait", "-m", "hi").out == "ok\n"
