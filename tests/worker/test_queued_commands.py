"""A queued command waits on disk, in one queue with the messages."""

import os
import signal
import threading

import pytest

from chi.client.session import SessionClient
from chi.sessions.inbox import input_files, waiting_inputs
from chi.sessions.sidecar import Sidecar
from tests.support.editor import Wire
from tests.support.harness import eventually
from tests.support.model_server import Reply, call, run


@pytest.fixture
def gate():
    return threading.Event()


@pytest.fixture
def person(chi):
    return SessionClient(Sidecar(chi.new()), "tui:1", attended=True)


def start_turn(chi, person, *replies):
    count = len(chi.server.requests)
    chi.server.script = list(replies)
    sent = person.submit("Go")
    chi.server.wait_for(count + 1)
    return sent


def result_of(events, command_id):
    return next(one for one in events if getattr(one, "command_id", None) == command_id)


def test_stopping_runs_nothing_and_what_waits_can_be_taken_back(chi, person, gate, workspace):
    start_turn(chi, person, Reply(hold=gate))
    person.submit("/queue !touch ran", id="command")
    person.submit("/queue More", id="message")

    chi.client.stop(person.sidecar.id)

    assert [person.withdraw(one).prompt for one in ("command", "message")] == ["!touch ran", "More"]
    assert person.withdraw("command") is None
    assert not (person.sidecar.owner() or (workspace / "ran").exists())


def test_a_steer_passes_a_queued_command(chi, person, gate):
    sent = start_turn(chi, person, Reply(tools=run("true").tools, hold=gate), "Done.")
    person.submit("/queue /read-only on")
    person.submit("with tabs")

    gate.set()

    assert chi.client.wait(sent, timeout=100).text == "Done."
    assert "with tabs" in chi.server.requests[1].last


def test_undo_behind_a_failed_turn_leaves_the_turn_before(chi, person, gate, workspace):
    chi.server.script = [call("write", path="keep.txt", content="x"), "Written."]
    chi.say(person.sidecar.id, "Write")
    start_turn(chi, person, Reply("No", status=400, hold=gate))
    with person.follow() as events:
        person.submit("/queue !sleep 600")
        person.submit("/queue /undo", id="undo")
        gate.set()
        assert result_of(events, "undo").text.startswith("not run")
        eventually(lambda: not input_files(person.sidecar))
    chi.client.stop(person.sidecar.id)
    assert (workspace / "keep.txt").exists()

    chi.say(person.sidecar.id, "/undo", queue=True)
    assert not (workspace / "keep.txt").exists()


@pytest.mark.parametrize(("attended", "mode"), [(True, "edits"), (False, "ask")])
def test_the_next_worker_knows_who_gave_a_command(chi, person, gate, attended, mode):
    person.command_output("/approve ask")
    start_turn(chi, person, Reply(hold=gate), "Done.")
    SessionClient(person.sidecar, "tui:2", attended=attended).submit("/queue /approve next")
    assert person.sidecar.approval_mode == "ask"

    chi.kill(person.sidecar.id)
    chi.say(person.sidecar.id, "More", queue=True)

    assert person.sidecar.approval_mode == mode


@pytest.mark.parametrize("is_taken_back", [False, True])
def test_a_script_hears_how_its_queued_command_ended(chi, person, gate, is_taken_back):
    start_turn(chi, person, Reply("Done.", hold=gate))
    script = chi.start("send", person.sidecar.id, "--queue", "--wait", "-m", "!echo $((6 * 7))")
    (waiting,) = eventually(lambda: waiting_inputs(person.sidecar))

    person.withdraw(waiting.id) if is_taken_back else gate.set()

    result = chi.finish(script)
    assert ("taken back" in result.err, "42" in result.out) == (is_taken_back, not is_taken_back)


def test_commands_with_keys_all_wait_in_the_queue_and_run_once(chi, person, gate, workspace):
    start_turn(chi, person, Reply("Done.", hold=gate))
    scripts = []
    for key, waiting in (("a", 1), ("a", 1), ("b", 2)):
        line = f"!echo {key} >> log"
        scripts.append(chi.start("send", person.sidecar.id, "--key", key, "--wait", "-m", line))
        eventually(lambda waiting=waiting: len(input_files(person.sidecar)) == waiting)

    gate.set()

    assert [chi.finish(script).code for script in scripts] == [0, 0, 0]
    assert (workspace / "log").read_text() == "a\nb\n"


def test_an_editor_hears_that_its_setting_was_taken_back(chi, person, gate, workspace):
    wire, session = Wire(chi, "acp"), person.sidecar.id
    wire.call("session/resume", sessionId=session, cwd=str(workspace))
    start_turn(chi, person, Reply(hold=gate))
    wire.start(99, "session/set_config_option", sessionId=session, configId="model", value="test:b")
    eventually(lambda: input_files(person.sidecar))

    person.withdraw(waiting_inputs(person.sidecar)[0].id)

    assert "taken back" in wire.until(lambda one: one.get("id") == 99)["error"]["message"]


def editor_with_a_queue(chi, person, gate, *lines):
    """In a held turn, queue each line with itself as the request's id, and then a setting."""
    wire, session = Wire(chi, "acp"), person.sidecar.id
    wire.call("session/resume", sessionId=session, cwd=str(chi.workspace))
    chi.server.script = [Reply(hold=gate), "Later."]
    for text in ("Go", *lines):
        blocks = [{"type": "text", "text": text if text == "Go" else f"/queue {text}"}]
        wire.start(text, "session/prompt", sessionId=session, prompt=blocks)
        chi.server.wait_for(1)
    option = {"configId": "thinking", "value": "off"}
    wire.start("mode", "session/set_config_option", sessionId=session, **option)
    eventually(lambda: len(input_files(person.sidecar)) == len(lines) + 1)
    person.command_output("/turns")  # The worker has now told the editor of all that waits.
    return wire


def responses_of(wire, count):
    """The next responses by id, and the text of all that came with them."""
    responses, heard = {}, ""
    while len(responses) < count:
        message = wire.until(lambda _: True)
        heard += str(message)
        if "method" not in message:
            responses[message["id"]] = message
    return responses, heard


@pytest.mark.parametrize("is_late", [False, True])
def test_an_editors_queued_requests_are_answered_by_the_next_worker(
    chi, person, gate, workspace, is_late
):
    shell, failing = "!echo $((6 * 7)) | tee -a log", "/thinking nonsense"
    wire = editor_with_a_queue(chi, person, gate, shell, failing, "More")

    if is_late:
        wire.process.send_signal(signal.SIGSTOP)
    os.kill(chi.pid(person.sidecar.id), signal.SIGKILL)
    if is_late:
        eventually(lambda: not person.sidecar.owner())
        chi.say(person.sidecar.id, "!true", queue=True)  # It runs after all that waited.
        wire.process.send_signal(signal.SIGCONT)

    responses, heard = responses_of(wire, 5)
    assert "worker died" in responses["Go"]["error"]["message"]
    assert responses[shell]["result"]["stopReason"] == "end_turn"
    assert "usage: /thinking" in responses[failing]["error"]["message"]
    assert responses["More"]["result"]["stopReason"] == "end_turn"
    assert "'currentValue': 'off'" in str(responses["mode"]["result"])
    assert heard.count("\\n42") == heard.count("Later.") == 1
    assert len(chi.server.requests) == 2 and (workspace / "log").read_text() == "42\n"


def test_an_editor_that_attaches_late_waits_for_its_running_command(chi, person, gate, workspace):
    slow = "!touch begun; until [ -e go ]; do sleep 0.02; done; echo $((6 * 7))"
    wire = editor_with_a_queue(chi, person, gate, slow)
    wire.process.send_signal(signal.SIGSTOP)
    chi.kill(person.sidecar.id)
    person.start()
    eventually((workspace / "begun").exists)

    wire.process.send_signal(signal.SIGCONT)
    wire.until(lambda one: one.get("id") == "Go")
    wire.until(lambda one: "available_commands_update" in str(one))
    (workspace / "go").touch()

    assert "\\n42" in responses_of(wire, 1)[1]


def test_an_editors_queued_requests_fail_if_no_worker_starts(chi, person, gate, workspace):
    wire = editor_with_a_queue(chi, person, gate, "More")
    workspace.rename(workspace.with_name("moved"))

    os.kill(chi.pid(person.sidecar.id), signal.SIGKILL)

    responses, _ = responses_of(wire, 3)
    assert all("is gone" in responses[id]["error"]["message"] for id in ("More", "mode"))


def prompts(chi, person):
    messages = chi.saved(person.sidecar.id)["messages"]
    return [one["content"] for one in messages if one["role"] == "user" and one.get("turn_id")]


def test_a_commands_message_takes_its_place_in_line(chi, person, gate):
    start_turn(chi, person, Reply("Done.", hold=gate), "One.", "Two.")
    person.submit("/queue /plan design the cache")
    last = person.submit("/queue and eviction")

    gate.set()

    chi.client.wait(last, timeout=100)
    assert prompts(chi, person) == ["Go", "design the cache", "and eviction"]


def test_a_queued_continue_goes_on_before_the_next_message(chi, person, gate):
    chi.configure(turn={"max_iterations": 1})
    start_turn(chi, person, Reply(tools=run("true").tools, hold=gate), "Went on.", "Second.")
    person.submit("/queue /continue")
    last = person.submit("/queue second")

    gate.set()

    eventually(lambda: len(chi.server.requests) == 3)
    assert chi.client.wait(last, timeout=100).text == "Second."


def test_a_fork_does_not_move_its_sender_away_from_what_is_queued(chi, person, gate):
    start_turn(chi, person, Reply("Done.", hold=gate), "Second.")
    with person.follow() as events:
        person.submit("/queue /fork", id="fork")
        person.submit("/queue second")
        gate.set()
        forked = result_of(events, "fork")
    assert "forked" in forked.text and forked.switch_to is None


def test_a_key_finds_the_outcome_of_a_command_that_outlasted_its_worker(chi, person, gate):
    start_turn(chi, person, Reply(hold=gate))
    line = (
        "send",
        person.sidecar.id,
        "--key",
        "a",
        "--wait",
        "-m",
        "!echo a >> log; echo $((6*7))",
    )
    first = chi.start(*line)
    eventually(lambda: input_files(person.sidecar))
    chi.kill(person.sidecar.id)
    assert "may still take effect" in chi.finish(first).err

    assert ["42" in chi.run(*line).out for _ in range(2)] == [True, True]
    assert (chi.workspace / "log").read_text() == "a\n"
