import threading

from tests.support.model_server import Reply, call, run
from tests.support.records import check_schema, transcript

JSON = ("--format", "json")


def test_a_question_is_reported_checked_and_answered(chi):
    session_id, hold = chi.new(), threading.Event()
    asks = call("ask_user_question", question="Which?", options=["2", "1"], header="Pick")
    chi.server.script = [asks, Reply("Thanks.", hold=hold)]

    asked = chi.here("send", "--wait", *JSON, "-m", "go", session_id)
    question = asked.json["question"]
    answer = ("answer", session_id, "--question", question["id"])
    unnamed = chi.here("answer", session_id, "--option", "1")
    assert unnamed.code == 2 and f"--question {question['id']}" in unnamed.err

    assert asked.code == 3
    assert question == {
        "id": question["id"],
        "kind": "question",
        "header": "Pick",
        "text": "Which?",
        "options": ["2", "1"],
        "multi_select": False,
        "allow_freeform": False,
    }
    assert asked.json["answer_with"] == f"chi {' '.join(answer)} --option N"
    check_schema(chi.saved(session_id))
    assert chi.saved(session_id)["pending_question"]["question"] == "Which?"
    [listed] = chi.client.list(all_projects=True)
    assert (listed.status, listed.waiting, listed.waiting_id) == (
        "waiting",
        "question",
        question["id"],
    )
    assert "waiting for an answer: Pick" in chi.here("send", "--wait", "-m", "x", session_id).err
    for wrong in (["--option", "7"], ["--option", "1", "--option", "2"], ["--text", "hm"], []):
        assert chi.here(*answer, *wrong, *JSON)[:2] == (2, "")

    first = chi.start(*answer, "--option", "1")
    assert '"1"' in chi.server.wait_for(2).last  # The label, not the first option.
    late = chi.start(*answer, "--option", "2", *JSON)
    assert "waiting for the turn anyway" in late.stderr.readline().decode()
    hold.set()

    assert chi.finish(first)[:2] == (0, "Thanks.\n")
    assert chi.finish(late).json["answered_here"] is False
    stale = chi.here(*answer, "--dismiss")
    assert stale.code == 1 and "nothing to answer" in stale.err
    assert chi.saved(session_id)["pending_question"] is None


def test_the_step_limit_asks_and_takes_continue_or_stop(chi):
    chi.configure(turn={"max_iterations": 1})
    session_id = chi.new()
    chi.server.script = [run("echo 1"), run("echo 2"), run("echo 3"), "Done."]

    asked = chi.here("send", "--wait", "-m", "go", session_id)
    record = chi.saved(session_id)
    answer = ("answer", session_id, "--question", record["pending_question"]["id"])

    assert (asked.code, asked.out) == (3, "")
    assert "waiting for an answer (continue): Step limit\n  The turn ran out" in asked.err
    assert "    1. Continue\n    2. Stop\n" in asked.err
    assert record["last_turn"] | {"ended_at": 0, "seconds": 0} == {
        "outcome": "completed",
        "ended_at": 0,
        "seconds": 0,
        "origin": "client",
        "exhausted": True,
        "limit": 1,
    }
    assert not (chi.sessions_dir / session_id / "output").exists()
    assert chi.here(*answer, "--dismiss").code == 1

    again = chi.here(*answer, "--option", "Continue", "--text", "be quick", *JSON)
    assert (again.code, again.json["question"]["limit"]) == (3, 1)
    assert ("steer", "be quick") in transcript(chi.saved(session_id))

    chi.configure(turn={"parent_continue": False})
    answer = (*answer[:-1], again.json["question"]["id"])
    assert "parent_continue" in chi.here(*answer, "--option", "Continue").err
    stopped = chi.here(*answer, "--option", "Stop", *JSON)
    assert (stopped.code, stopped.json["status"]) == (0, "not_continued")
    assert chi.saved(session_id)["last_turn"]["outcome"] == "not_continued"
    assert chi.say(session_id, "/continue") == "nothing to continue"


def test_continue_works_as_a_command_even_after_the_worker_left(chi):
    chi.configure(turn={"max_iterations": 1})
    session_id = chi.new()
    chi.server.script = [run("echo 1"), run("echo 2"), "Done.", run("echo 3"), "New."]

    assert chi.ask(session_id, "go").status == "question"
    assert chi.ask(session_id, "/continue").status == "question"
    chi.client.stop(session_id)
    assert chi.say(session_id, "/continue yes") == "Done."

    assert chi.ask(session_id, "more").status == "question"
    assert chi.say(session_id, "never mind") == "New."
    assert chi.saved(session_id)["pending_question"] is None


def test_a_schema_still_holds_past_the_step_limit(chi):
    chi.configure(turn={"max_iterations": 2})
    session_id = chi.new()
    chi.server.script = [run("true"), run("true"), "It is 3.", "3"]

    assert chi.ask(session_id, "count", schema={"type": "integer"}).status == "question"

    assert chi.say(session_id, "/continue") == "3"
