import json

import pytest

from chi.config.hosts import resolve_model
from chi.config.load import Config
from chi.config.model_options import model_warnings
from chi.features.scaffold.choice import choose_scaffold
from chi.features.scaffold.printed_calls import is_failed_call
from chi.models.types import ModelInfo
from tests.support.model_server import call

FIND = {"name": "grep", "arguments": {"pattern": "POOL_SIZE"}}
EDIT = {"name": "edit", "arguments": {"path": "db/pool.py", "old_text": "7", "new_text": "14"}}


def runs_here(server, **can):
    server.pages["/props"] = {"n_ctx": 32768, "chat_template_caps": {"supports_tools": True} | can}


def seen(chi):
    return next(row for row in chi.here("self").out.split("\n") if row.startswith("scaffold"))


def made(one):
    return call(one["name"], **one["arguments"])


def test_a_model_that_does_the_probe_keeps_full_and_is_probed_once(chi, server):
    runs_here(server)
    assert "will probe it" in seen(chi)
    server.script = [made(FIND), made(EDIT), "Hello"]
    assert chi.say(chi.new(), "Hi") == chi.say(chi.new(), "Hi") == "Hello"
    assert chi.say(chi.new(scaffold="full"), "Hi") == "Hello"

    assert len(server.requests) == 5 and server.requests[3].body == server.requests[4].body
    assert "full (auto: it did a probe's task with tools)" in seen(chi)


def test_a_model_that_calls_only_when_held_to_it_gets_constrained_calls(chi, server):
    runs_here(server)
    answer = json.dumps({"name": "answer", "arguments": {"text": "Hello"}})
    server.script = ["I can't access files.", json.dumps(FIND), json.dumps(EDIT), answer]

    assert chi.say(chi.new(), "Hi") == "Hello"
    last = server.requests[-1].json
    assert "tools" not in last and "response_format" in last
    assert "full with constrained calls" in seen(chi)


def test_a_model_that_edits_the_wrong_file_is_led_whatever_its_name(chi, server):
    runs_here(server)
    chi.configure(default={"model": "test:giant-120b"})
    wrong = call("edit", path="NEWS.md", old_text="4", new_text="8")
    server.script = [made(FIND), wrong, "question", "Hello"]

    assert chi.say(chi.new(), "Hi") == "Hello"
    assert "lean (auto: in a probe it made a wrong edit)" in seen(chi)


def test_a_template_that_drops_calls_is_never_sent_any(chi, server):
    runs_here(server, supports_tool_calls=False)
    server.script = ["No.", "question", "Hello"]
    chi.say(chi.new(), "Hi")
    assert not any("tools" in request.json for request in server.requests)


def test_a_host_that_may_be_paid_is_never_probed(chi, server):
    server.script = ["Hello"]
    chi.say(chi.new(model="test:tiny-135m"), "Hi")
    assert len(server.requests) == 1 and server.requests[0].json["tools"]


def test_a_printed_call_is_asked_for_again_and_the_cure_is_remembered(chi, server, workspace):
    (workspace / "a.txt").write_text("plum\n")
    read = {"name": "read", "arguments": {"path": "a.txt"}}
    answer = json.dumps({"name": "answer", "arguments": {"text": "plum"}})
    server.script = [str(read | {"name": "read_file"}), json.dumps(read), answer]

    assert chi.say(chi.new(), "What is in a.txt?") == "plum"
    assert "plum" in server.requests[2].last
    assert "constrained calls (auto: it printed a call as its answer)" in seen(chi)


def test_a_model_that_only_ever_prints_calls_fails_the_turn(chi, server):
    server.script = ["<tool_response>read: 42 lines</tool_response>"]
    result = chi.run("-p", "Read a.txt", "--non-interactive")
    assert (result.code, result.out) == (1, "") and "prints tool calls" in result.err


@pytest.mark.parametrize(
    ("text", "failed"),
    [
        ("{'name': 'grep', 'arguments': {'pattern': 'x'}}", True),
        ('I will look.\n```json\n{"name": "read", "parameters": {}}\n```', True),
        ("[read]\n1\thello", True),
        ('{"name": "Ada", "age": 36}', False),
        ("Hermes models write:\n```\n<tool_call>\n```", False),
        ("[the docs](https://example.com) say so", False),
    ],
)
def test_a_failed_call_is_told_by_its_form(text, failed):
    assert is_failed_call(text, ["read"]) is failed


def test_the_session_outranks_the_model_the_host_and_the_setting():
    def scaffold(chosen=None, host=None, **data):
        config = Config({"hosts": {"h": {"url": "http://localhost:1"} | (host or {})}, **data})
        return choose_scaffold(config, resolve_model(config, "h:x"), ModelInfo(1, ""), chosen)[:2]

    host, models = {"scaffold": "lean"}, {"x": {"scaffold": "Full"}}
    assert scaffold(scaffold="lean") == ("lean", "file")
    assert scaffold(host=host, scaffold="full") == ("lean", "hosts.h")
    assert scaffold(host=host, models=models) == ("full", "models.x")
    assert scaffold(chosen="lean", models=models) == ("lean", "this session")
    assert list(model_warnings(Config({"models": {"x": {"scaffold": "thin"}}}))) == [
        "config: models.x.scaffold must be one of auto, lean, full; ignoring it"
    ]
