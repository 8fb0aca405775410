"""What `chi -p`, `chi scratch` and `chi send --new` share."""

import io
import json
import os
import subprocess
import threading

import pytest

from chi.cli.live import StreamedText
from tests.support.harness import CHI
from tests.support.model_server import Reply, call, run

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
COMMANDS = {
    "-p": ("--non-interactive", "--scratch", "-p"),
    "scratch": ("scratch", "--non-interactive", "-p"),
    "send": ("send", "--new", "--wait", "--scratch", "-m"),
}


def typed(request):
    return [one["content"] for one in request.messages if one["role"] == "user"]


def test_piped_text_is_data_in_one_message_and_none_of_it_runs(chi):
    (chi.workspace / "secret.txt").write_text("hunter2")

    result = chi.run("-p", "Review this", stdin="!touch made\n/help\nsee @secret.txt\n")

    [request] = chi.server.requests
    assert result == (0, "ok\n", "")
    assert request.last.endswith("> !touch made\n> /help\n> see @secret.txt\n\nReview this")
    assert not (chi.workspace / "made").exists()


def test_one_piped_line_is_no_command_either(chi):
    assert chi.run("--non-interactive", stdin="!touch made\n").out == "ok\n"
    assert not (chi.workspace / "made").exists()


def test_an_inherited_pipe_that_stays_silent_is_left_out_with_a_warning(chi):
    reading, writing = os.pipe()
    with open(reading), open(writing, "w"):
        result = chi.finish(chi.start("-p", "hi", "--non-interactive", stdin=reading))

    assert (result.code, result.out) == (0, "ok\n") and "stdin is silent" in result.err


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="needs /proc, or job control")
def test_a_slow_command_in_a_pipeline_is_waited_for(chi):
    # It writes only once chi has said that it waits, which is after an inherited pipe's grace.
    slow = "until grep -qs . err; do sleep 0.05; done; echo late"
    line = f"({slow}) | {CHI} -p Explain --non-interactive 2> err"

    subprocess.run(["sh", "-c", line], cwd=chi.workspace, check=True, capture_output=True)

    assert chi.server.requests[0].last.endswith("> late\n\nExplain")


@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
def test_each_command_takes_every_option_and_leaves_no_session(chi, command):
    (chi.workspace / "a.txt").write_text("apple\n")
    (chi.workspace / "b c.txt").write_bytes("banana\r\n".encode("utf-16"))
    chi.server.script = [run("touch made"), Reply('```json\n{"n": 2}\n```', usage=(50, 5))]
    options = ("--file", "b c.txt", "--schema", json.dumps(SCHEMA), "--format", "json")
    options += ("--tools", "read", "--system", "Count.", "--timeout", "60", "--progress")

    result = chi.run(*command, "Count @a.txt", *options, stdin="cherry\n")

    assert result.code == 0 and result.json["data"] == {"n": 2}
    assert result.json["usage"]["requests"] == 2
    refusal = "execute is not allowed in this session; use only read"
    assert result.json["denied"] == [{"tool": "execute", "label": "", "reason": refusal}]
    assert f"✕ execute blocked: {refusal}" in result.err
    assert (
        '> cherry\n\nCount @a.txt\n\n<file path="a.txt">\napple\n</file>'
        '\n\n<file path="b c.txt">\nbanana\n</file>'
    ) in "".join(typed(chi.server.requests[0]))
    assert not list(chi.sessions_dir.iterdir())


def test_a_call_that_a_guardrail_refuses_is_reported_now_and_later(chi):
    chi.server.script = [call("write", path="a.txt", content="x"), "I can't."]
    sent = chi.client.send(chi.new(read_only=True), "Write it")

    outcome = chi.client.wait(sent)
    chi.client.stop(sent.session_id)

    assert [(one["tool"], one["label"]) for one in outcome.denied] == [("write", "a.txt")]
    assert chi.client.wait(sent).to_json() == outcome.to_json()


def test_the_server_gets_the_schema_once_no_tool_call_can_be_lost_to_it(chi):
    chi.server.script = ['{"n": 1}', run("true"), "One.", '{"n": 1}']

    outcomes = [chi.ask(chi.new(tools=tools), "Count", schema=SCHEMA) for tools in ([], None)]

    held = ["response_format" in request.json for request in chi.server.requests]
    assert held == [True, False, False, True]
    assert chi.server.requests[0].json["response_format"]["json_schema"]["schema"] == SCHEMA
    assert [outcome.data for outcome in outcomes] == [{"n": 1}] * 2


def test_a_schema_may_be_piped(chi):
    chi.server.script = ['{"n": 3}']

    result = chi.run("-p", "Count", "--scratch", "--schema", "-", stdin=json.dumps(SCHEMA))

    assert result == (0, '{"n": 3}\n', "")


def test_text_streams_before_the_reply_ends_and_is_printed_once(chi):
    go_on = threading.Event()
    chi.server.script = [Reply("First half. Second half.\n", chunk=12, pause=go_on, after=2)]
    process = chi.start("-p", "Go", "--non-interactive", "--stream")

    early = os.read(process.stdout.fileno(), 100)
    go_on.set()

    assert (early, chi.finish(process).out) == (b"First half.", " Second half.\n")


def test_dropped_text_and_each_reply_end_their_line(capsys):
    out = io.StringIO()
    streamed = StreamedText(out)

    for frame in (
        {"type": "text_delta", "text": "\n Wro"},
        {"type": "text_discarded", "reason": "retry"},
        {"type": "text_delta", "text": "Right \n"},
        {"type": "generation_finished", "step": 1},
    ):
        streamed.hear(frame)

    assert out.getvalue() == "Wro\nRight\n" and streamed.has_shown("Right")
    assert "dropped: retry" in capsys.readouterr().err


def test_a_timeout_cancels_a_turn_that_lives_in_the_process(chi):
    chi.server.script = [Reply("never", hold=threading.Event())]

    result = chi.run("-p", "Go", "--non-interactive", "--timeout", "0.5", "--format", "json")

    assert (result.code, result.json["status"]) == (4, "canceled")
    assert chi.saved(result.json["session_id"])["last_turn"]["cancel_reason"] == "timeout"


@pytest.mark.parametrize(
    ("arguments", "code", "advice"),
    [
        (("send", "--new", "--wait", "hi"), 2, "-m hi"),
        (("send", "--wait", "3f2a", "how are you"), 2, "-m 'how are you'"),
        (("send", "--new", "-p", "hi"), 2, "goes after -m"),
        (("-m", "hi"), 1, "goes after -p"),
        (("scratch", "hi"), 1, "goes after -p"),
        (("--non-interactive", "hi there"), 1, "-p 'hi there'"),
        (("send", "--new", "--scratch", "-m", "hi"), 2, "--scratch goes only with --wait"),
        (("-p", "hi", "--stream", "--format", "json"), 1, "--format jsonl"),
        (("-p", "hi", "--schema", "{type"), 1, "--schema is not JSON"),
        (("-p", "hi", "--non-interactive", "--file", "gone"), 1, "could not read gone"),
        (("-c", "--scratch"), 1, "can't be used together"),
    ],
)
def test_a_slip_is_told_its_fix_and_starts_nothing(chi, arguments, code, advice):
    result = chi.here(*arguments)

    assert result.code == code and advice in result.err
    assert not chi.sessions_dir.exists()
