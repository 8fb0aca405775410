import threading

import pytest

from tests.support.model_server import Reply, run
from tests.support.records import check_schema, transcript
from tests.support.strict import check_strict

REFUSED = Reply("the tap is dry", status=400)


def test_finished_steps_stay_until_rolled_back(chi):
    session_id = chi.new()
    two_calls = Reply(tools=[*run("echo 1").tools, *run("echo 2").tools])
    chi.server.script = ["Hello.", two_calls, Reply("overloaded", status=503)]
    chi.say(session_id, "hi")

    outcome = chi.ask(session_id, "work")

    assert (outcome.status, outcome.exit_code) == ("failed", 1)
    assert (outcome.kept_steps, outcome.error_kind, outcome.retryable) == (2, "server", True)
    assert outcome.detail.startswith("the turn failed after 2 tool steps: ")
    assert outcome.detail.endswith(f"; its work so far stays; chi --attach {session_id} shows it")
    record = chi.saved(session_id)
    check_schema(record)
    assert list(record["last_turn"])[3:] == ["origin", "error_kind", "retryable", "kept_steps"]
    assert "overloaded" in record["chi"]["last_receipt"]["reason"]
    kinds = [kind for kind, _ in transcript(record)]
    assert kinds[2:] == ["user", "model", "tool_response", "tool_response", "turn_note"]
    assert chi.say(session_id, "/retry") == "nothing to retry"

    chi.here("note", "-m", "outlives it", session_id)
    assert chi.say(session_id, "!rollback").startswith("rolled back")
    assert [kind for kind, _ in transcript(chi.saved(session_id))] == ["user", "model", "note"]
    assert chi.say(session_id, "!rollback") == "nothing to rollback"


def test_a_turn_with_no_steps_rolls_back_and_retry_sends_it_again(chi):
    session_id = chi.new()
    chi.server.script = [REFUSED, REFUSED, "Watered."]

    with chi.client.events(session_id) as events:
        outcome = chi.ask(session_id, "water")
        ended = next(event for event in events if event.type == "turn_ended")

    assert outcome.to_json().keys() == {
        *("status", "session_id", "detail", "error_kind", "retryable", "model", "changed")
    }
    assert outcome.detail.startswith("the turn failed: ") and ended.returned == ["water"]
    assert chi.ask(session_id, "/retry").status == "failed"
    [(kind, note)] = transcript(chi.saved(session_id))
    assert kind == "turn_note" and note.endswith("to the user, who may send it again.]")

    chi.kill(session_id)
    assert chi.say(session_id, "/retry") == "Watered."
    check_strict(chi.server.requests[-1].messages)
    assert chi.say(session_id, "/retry") == "nothing to retry"


def test_each_rolled_back_message_is_kept_until_it_is_sent_again(chi):
    session_id = chi.new()
    chi.server.script = [REFUSED]
    for text in ("one", "two", "three", "two"):
        assert chi.ask(session_id, text).status == "failed"
    chi.server.script = ["ok"]

    chi.say(session_id, "three")
    answers = [chi.say(session_id, "/retry") for _ in range(3)]

    assert answers == ["ok", "ok", "nothing to retry"]
    said = [text for kind, text in transcript(chi.saved(session_id)) if kind == "user"]
    assert said == ["three", "two", "one"]

    chi.workspace.rmdir()
    assert f"is gone. To go on in another: chi --resume {session_id[:8]} --dir" in (
        chi.ask(session_id, "four").detail
    )


def test_an_overflow_rolls_back_its_steps_and_returns_merged_messages(chi):
    chi.configure(context={"compact": "off"})
    session_id, hold = chi.new(), threading.Event()
    overflow = Reply("the maximum context length was passed", status=400)
    chi.server.script = [Reply(tools=run("true").tools, hold=hold), overflow, "Fine."]
    sent = chi.client.send(session_id, "one")
    chi.server.wait_for(1)
    merged = chi.client.send(session_id, "two")
    hold.set()

    outcome = chi.client.wait(sent)

    assert outcome.to_json() == chi.client.wait(merged).to_json()
    assert (outcome.to_json()["overflow"], outcome.kept_steps) == (True, 0)
    chi.say(session_id, "/retry")
    assert chi.server.requests[-1].last.endswith("one\n\ntwo")


@pytest.mark.parametrize("cut", ["drop", "end"])
def test_a_cut_stream_is_never_an_answer(chi, cut):
    chi.configure(retry={"max": 1})
    chi.server.script = [Reply("Half of an answer, " * 9, cut=cut)]

    result = chi.here("send", "--new", "--wait", "-m", "hi")

    assert (result.code, result.out, len(chi.server.requests)) == (1, "", 2)


def test_an_empty_answer_is_asked_for_once_more_and_a_cut_one_says_so(chi):
    session_id = chi.new()
    chi.server.script = [Reply(thinking="hm"), "", Reply("The first part", finish="length")]

    empty, cut = chi.ask(session_id, "hi"), chi.ask(session_id, "more")

    assert (empty.status, empty.exit_code) == ("no_answer", 1)
    assert [one.json.get("temperature") for one in chi.server.requests] == [None, 0.6, None]
    notes = chi.saved(session_id)["messages"][2:4]
    assert (notes[0]["retry_nudge"], notes[1]["empty_answer"]) == (True, {"retries": 1})
    assert (cut.text, cut.to_json()["truncated"]) == ("The first part", True)
    assert "was cut" in cut.warnings[0]


def test_cancel_gives_every_call_a_result(chi):
    session_id = chi.new()
    calls = [*run("echo done").tools, *run("sleep 60").tools, *run("touch never").tools]
    chi.server.script = [Reply(tools=calls), "Still here."]
    with chi.client.events(session_id) as events:
        sent = chi.client.send(session_id, "go")
        next(one for one in events if one.type == "tool_started" and "sleep" in one.label)

    assert chi.client.cancel(session_id)

    assert chi.client.wait(sent).status == "canceled"
    results = [text for kind, text in transcript(chi.saved(session_id)) if kind == "tool_response"]
    assert ["done" in results[0], "interrupted" in results[1], "not run" in results[2]] == [
        True
    ] * 3
    assert chi.say(session_id, "hello") == "Still here."
    check_strict(chi.server.requests[-1].messages)
    assert not (chi.workspace / "never").exists() and not chi.client.cancel(session_id)


def test_no_key_reaches_the_file_in_a_note_a_steer_or_a_canceled_reply(chi, monkeypatch):
    monkeypatch.setenv("TEST_KEY", key := "sk-0123456789abcdefghij")
    chi.configure(hosts={"test": {"api_key_env": "TEST_KEY"}}, turn={"max_iterations": 1})
    session_id = chi.new()
    leaking = Reply(f"it is {key} and more " * 9, chunk=40, pause=threading.Event(), after=2)
    chi.server.script = [run("true"), run("true"), leaking]

    chi.here("note", "-m", f"note {key}", session_id)
    for line in ("go", f"/continue yes, {key}", f"/continue no, {key}"):
        chi.ask(session_id, line)
    with chi.client.events(session_id) as events:
        chi.client.send(session_id, "again")
        next(event for event in events if event.type == "text_delta")
    chi.client.cancel(session_id)

    saved = str(chi.saved(session_id))
    assert key not in saved
    assert all(mark in saved for mark in ("END NOTE", "'steer'", "reason given", "[interrupted]"))


def test_a_new_message_cuts_into_long_thinking(chi):
    chi.configure(steer={"cut_after": 0.05})
    session_id = chi.new()
    chi.server.script = [Reply("Late.", thinking="hm " * 9000, chunk=3, pace=0.01), "At once."]
    sent = chi.client.send(session_id, "think")
    chi.server.wait_for(1)

    chi.client.send(session_id, "just answer")

    assert chi.client.wait(sent).text == "At once."
    assert "just answer" in chi.server.requests[1].last
