"""Models as a session uses them: through the command line and real workers."""

import base64
from contextlib import closing

import pytest
import yaml
from PIL import Image

from chi.config.hosts import resolve_model, resolve_stored
from chi.config.load import Config
from chi.core.events import TurnEnded, Waiting
from tests.support.model_server import ModelServer, Reply, call, run
from tests.support.real_model import MODEL, REAL_MODELS, real_server
from tests.support.streams import chat, messages, piece

KEY = "sk-test-0123456789"


def test_a_session_switches_api_and_model_mid_conversation(chi, server):
    chi.configure(hosts={"claude": {"url": server.url, "api": "anthropic"}})
    config_file = chi.config_dir / "config.yml"
    config_file.write_text("# mine\n" + config_file.read_text())
    thinking = {"type": "thinking", "thinking": "hm", "signature": "sig"}
    signed = messages([thinking], [{"type": "text", "text": "two"}])
    server.script = [
        Reply(raw=chat(piece(0, "functions.execute:0", "execute", '{"command": "echo hi"}'))),
        "one",
        Reply(raw=signed),
        Reply(raw=signed),
        "three",
    ]
    session = chi.new()

    assert chi.say(session, "first") == "one"
    assert "set to claude:mock" in chi.say(session, "/model claude:mock --default --alias c")
    assert chi.say(session, "/thinking LOW") == "thinking: low (this session)"
    assert chi.say(session, "second") == "two"
    chi.client.stop(session)
    chi.say(session, "third")
    assert "default model: claude:mock" not in chi.say(session, "/model")
    assert "did you mean 'mock'" in chi.say(session, "/model test:mocc")
    assert chi.say(session, "fourth") == "three"
    assert "claude:mock" in chi.say(session, "/models CLAUDE")
    assert chi.say(session, "/model default") == "runtime model set to claude:mock"
    for misuse in ("/thinking on", "/model a b", "/model --alias", "/model nope:org/m"):
        assert chi.ask(session, misuse).status == "error"

    use, result = (turn["content"][0] for turn in server.requests[2].messages[1:3])
    assert use["id"] == result["tool_use_id"] and ":" not in use["id"]
    assert server.requests[3].messages[-2]["content"][0] == thinking
    assert server.requests[3].json["thinking"]["type"] == "enabled"
    assert b'"sig"' not in server.requests[4].body
    assert server.requests[4].json["reasoning_effort"] == "low"
    saved = yaml.safe_load(config_file.read_text())
    assert (saved["default"]["model"], saved["model_aliases"]) == (
        "claude:mock",
        {"c": "claude:mock"},
    )
    assert config_file.read_text().startswith("# mine\n")


def test_the_thinking_flag_and_the_empty_answer_retry(chi, server):
    server.script = [Reply(thinking="only thought"), "there"]

    result = chi.run("-p", "hi", "--non-interactive", "--thinking", "high")

    assert (result.code, result.out.strip()) == (0, "there")
    assert [request.json["reasoning_effort"] for request in server.requests] == ["high"] * 2
    assert [request.json.get("temperature") for request in server.requests] == [None, 0.6]


def test_a_429_parks_other_workers_and_a_cancel_ends_the_wait(chi, server):
    server.script = [Reply(status=429, headers={"Retry-After": 55})]
    for session in (chi.new(), chi.new()):
        sent = chi.client.send(session, "hi")
        with closing(chi.client.events(session)) as events:
            waits = (event for event in events if isinstance(event, Waiting | TurnEnded))
            event = next(event for event in waits if event.reason != "retrying")
        assert (event.reason, 0 < event.seconds <= 55) == ("queued", True)
        chi.client.cancel(session)
        assert chi.client.wait(sent).status == "canceled"

    assert len(server.requests) == 1


def test_a_key_reaches_the_server_and_nothing_else(chi, server, workspace, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    chi.configure(hosts={"test": {"api_key_env": "MY_KEY"}}, log={"level": "debug"})
    (workspace / "notes.txt").write_text(f"the key is {KEY}")
    server.script = [
        run("echo [$MY_KEY]; cat notes.txt; ps -o args= -p $PPID"),
        f"Your key is {KEY}.",
        Reply(f"bad key {KEY}", status=401),
    ]
    session = chi.new()
    chi.say(session, f"my key is {KEY}")
    chi.say(session, "!cat notes.txt")
    result = chi.run("send", "--wait", "-m", "again", session)

    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}"
    assert "[]" in server.requests[1].last
    assert (result.code, "MY_KEY" in result.err, KEY in result.err) == (1, True, False)
    files = [file for file in chi.home.rglob("*") if file.is_file()]
    holders = [file for file in files if KEY.encode() in file.read_bytes()]
    # /undo keeps a true copy of notes.txt, which only its owner can read.
    assert {(one.parent.name, one.stat().st_mode & 0o077) for one in holders} <= {
        ("checkpoints", 0)
    }


def test_images_by_flag_mention_and_read_are_stored_once(chi, server, workspace):
    Image.new("RGB", (3000, 1500), "red").save(workspace / "shot.png")
    server.script = [call("read", path="shot.png"), "red"]

    sent = chi.run("send", "--new", "--wait", "--format", "json", "--image", "shot.png", "-m", "?")
    chi.run("-p", "look at @shot.png", "--non-interactive")

    (file,) = (chi.sessions_dir / sent.json["session_id"] / "images").iterdir()
    with Image.open(file) as stored:
        assert stored.size == (1568, 784)
    encoded = base64.b64encode(file.read_bytes())
    assert [request.body.count(encoded) for request in server.requests] == [1, 2, 1]


def test_a_model_without_vision_says_so_and_one_without_tools_gets_them(chi, server, workspace):
    Image.new("RGB", (4, 4)).save(workspace / "shot.png")
    caps = {"modalities": {"vision": False}, "chat_template_caps": {"supports_tools": False}}
    server.pages["/props"] = {"n_ctx": 4096, **caps}
    chi.configure(scaffold="full")

    refused = chi.run("send", "--new", "--wait", "--image", "shot.png", "-m", "look")
    assert (refused.code, "can't see images" in refused.err, server.requests) == (1, True, [])

    (workspace / "a.txt").write_text("alpha")
    server.script = [
        '{"name": "read", "arguments": {"path": "a.txt"}}',
        '{"name": "answer", "arguments": {"text": "It says \\"alpha\\"."}}',
    ]
    done = chi.run("-p", "hi", "--non-interactive")
    assert done.out == 'It says "alpha".\n' and done.err.count("\n") == 1
    assert not any("tools" in request.json for request in server.requests)
    assert server.requests[1].last.startswith("Result: [read]\n1\talpha")


@pytest.mark.real_model
def test_send_runs_a_real_tool_call_and_a_follow_up(chi, workspace):
    (workspace / "marker.txt").touch()
    with real_server(window=8192, repeatable=True) as url:
        chi.configure(
            hosts={"real": {"url": url, "api": "openai"}},
            models=REAL_MODELS,
            default={"model": f"real:{MODEL}"},
            scaffold="full",
        )
        # A model this small is thrown by any change to chi's own prompt, which isn't the subject.
        new = ("--new", "--system", "You are a helpful assistant.")
        first = chi.run("send", *new, "--wait", "--format", "json", "-m", "Run the command ls.")
        session = first.json["session_id"]
        second = chi.run("send", "--wait", "-m", "Run the command true.", session)

    saved = chi.saved(session)["messages"]
    calls = [call["arguments"] for message in saved for call in message.get("tool_calls", ())]
    results = [message["content"] for message in saved if message["role"] == "tool_response"]
    assert calls == [{"command": "ls"}, {"command": "true"}]
    assert "marker.txt" in results[0] and "exit: 0" in results[1]
    assert (first.code, "marker" in first.json["text"]) == (0, True)
    assert (second.code, second.out.strip()) == (0, saved[-1]["content"])


def test_a_session_on_a_bare_id_stays_on_its_host(chi, server):
    with ModelServer() as cloud:
        box, other = {"url": server.url}, {"url": cloud.url}

        def set_hosts(**hosts):
            chi.config["hosts"] = hosts
            chi.configure(default={"model": "anything"})

        set_hosts(box=box)
        session = chi.new(model="anything")
        chi.say(session, "secret")
        fork = chi.here("sessions", "fork", session).out.split()[0]
        respelled = {"url": server.url.replace("127.0.0.1", "localhost")}
        for hosts in ({"cloud": other, "box": box}, {"cloud": other, "renamed": respelled}):
            set_hosts(**hosts)
            chi.say(session, "more")
        set_hosts(cloud=other, box=box | {"enabled": False})
        assert "host 'box' is disabled" in chi.ask(session, "more").detail
        set_hosts(cloud=other)
        assert "its host 'box'" in chi.here("send", fork, "--wait", "-m", "more").err
        flagged = chi.here("-p", "hi", "--model", "x", "--server-port", str(server.port))
        assert flagged.code == 1 and "only without `hosts:`" in flagged.err
        assert not cloud.requests and len(server.requests) == 3
        assert chi.saved(session)["model_name"] == "anything"


def test_server_flags_are_held_against_the_default_models_host(chi, server):
    with ModelServer() as cloud:
        chi.configure(hosts={"cloud": {"url": cloud.url}}, default={"model": "cloud:mock"})
        flagged = chi.here("-p", "hi", "--non-interactive", "--server-port", str(server.port))
        assert "would go to 'cloud'" in flagged.err and not cloud.requests


def test_the_name_default_takes_no_session_to_another_server():
    config = Config({"hosts": {"default": {"port": 2}, "local": {"host": "127.0.0.1", "port": 1}}})
    began = resolve_model(Config({"server": {"port": 1}}), "m")
    assert resolve_stored(config, "m", None, began.bare_host).name == "local:m"


def test_nothing_goes_to_another_host_once_the_named_one_is_off_or_mistyped(chi, server):
    chi.configure(hosts={"other": {"url": server.url}}, recap={"host": "elsewhere"})
    session = chi.new(model="other:mock")
    chi.say(session, "hi")
    assert "no host is named" in chi.ask(session, "/recap").detail

    chi.configure(recap={"host": "test", "model": "other:mock"})
    assert "is on host 'other'" in chi.ask(session, "/recap").detail

    chi.configure(hosts={"other": {"enabled": False}})
    assert "host 'other' is disabled" in chi.ask(session, "again").detail
    assert len(server.requests) == 1
