import json

import pytest

from chi.features.work.check import brief, own_files
from tests.support.agent import git
from tests.support.model_server import ModelServer, Reply, call, run

CHECK = 'grep -qx 3 n.txt || { echo "FAILED: n is $(cat n.txt)"; exit 1; }'


@pytest.fixture(autouse=True)
def number(workspace):
    (workspace / "n.txt").write_text("1\n")
    return workspace / "n.txt"


def put(value):
    return run(f"echo {value} > n.txt")


def test_a_failure_goes_back_to_the_model_until_the_check_passes(chi, server, number):
    server.script = [put(2), "Done", put(3), "Now it is 3"]
    result = chi.run("-p", "Make it 3", "--non-interactive", "--check", CHECK)

    assert (result.code, result.out) == (0, "Now it is 3\n")
    assert result.err.endswith("1 file changed, check passed\n")
    assert "FAILED: n is 2" in server.requests[2].last


def test_the_outcome_names_the_files_and_the_check(chi, server):
    chi.configure(check=CHECK)
    server.script = ["Hello", put(3), "Done"]
    session = chi.new()

    talk = chi.ask(session, "Hi").to_json()
    assert talk["changed"] == [] and "check" not in talk and "work" not in talk
    work = chi.ask(session, "Make it 3")
    assert (work.changed, work.check) == (["n.txt"], {"command": CHECK, "passed": True})


def test_edits_that_never_applied_are_named_whatever_the_model_says(chi, server):
    server.script = [call("edit", path="n.txt", old_text="7", new_text="3"), "I changed it."]
    outcome = chi.ask(chi.new(), "Make it 3")
    assert outcome.work == "no file changed: 1 edit tried and none applied"


def test_without_attempts_a_failed_check_fails_the_turn_and_keeps_the_files(chi, server, number):
    server.script = [put(2), "Done", "It is fine as it is"]
    outcome = chi.ask(chi.new(check=CHECK), "Make it 3")

    assert (outcome.status, outcome.work) == ("failed", "1 file changed, check failed")
    assert "FAILED: n is 2" in outcome.detail and number.read_text() == "2\n"


def test_a_stalled_attempt_is_undone_and_the_next_starts_afresh(chi, server, workspace):
    stray = run("echo 2 > n.txt; echo x > stray.txt")
    server.script = [stray, "Done", "No idea", put(3), "Done"]
    session = chi.new(check=CHECK, attempts=3)
    outcome = chi.ask(session, "Make it 3")

    assert outcome.work == "1 file changed, check passed on attempt 2"
    assert not (workspace / "stray.txt").exists()
    first, fresh = server.requests[0], server.requests[3]
    assert "temperature" not in first.json and fresh.json["temperature"] == 0.8
    assert [message["role"] for message in fresh.messages] == ["system", "user"]
    assert "n.txt, stray.txt was undone" in fresh.last and "FAILED: n is 2" in fresh.last
    chi.say(session, "/undo")
    assert (workspace / "n.txt").read_text() == "1\n"


def test_restore_says_that_a_new_attempt_replaced_the_last_ones_file(chi, server):
    def edit(value):
        return call("edit", path="n.txt", old_text="1", new_text=value)

    server.script = [edit("2"), "Done", "No idea", edit("3"), "Done"]
    chi.ask(chi.new(check=CHECK, attempts=2), "Make it 3")

    versions = chi.here("restore", "n.txt", "--format", "json").json
    assert [version["replaced_by"] for version in versions] == ["edit", "a new attempt"]


def test_if_no_attempt_passes_the_files_are_as_they_were(chi, server, number):
    server.script = [put(2), "Done", "No idea", put(4), "Done", "No idea"]
    session = chi.new(check=CHECK, attempts=2)
    outcome = chi.ask(session, "Make it 3")

    assert (outcome.status, outcome.changed, number.read_text()) == ("failed", [], "1\n")
    assert outcome.work == "files put back as they were, check failed in 2 attempts"
    chi.say(session, "/redo attempt")
    assert number.read_text() == "4\n"


def test_only_the_last_attempt_goes_to_the_model_that_was_named(chi, server, number):
    with ModelServer() as other:
        chi.configure(hosts={"big": {"url": other.url, "api": "openai"}})
        server.script, other.script = [put(2), "Done", "No idea", "Hello"], [put(3), "Done"]
        session = chi.new(check=CHECK, escalate="big:wise")

        assert chi.ask(session, "Make it 3").check["passed"]
        assert chi.say(session, "Hi") == "Hello"
        assert [request.json["model"] for request in other.requests] == ["wise", "wise"]


def test_a_change_to_the_check_itself_is_pointed_out(chi, server, workspace):
    (workspace / "check.sh").write_text("exit 1\n")
    server.script = [run("echo true > check.sh"), "Done"]
    outcome = chi.ask(chi.new(check="sh check.sh"), "Make it pass")
    assert outcome.work.endswith("check passed, the check's own files changed: check.sh")


def test_a_check_that_cannot_run_costs_no_repairs_and_no_work(chi, server, number):
    server.script = [put(3), "Done"]
    outcome = chi.ask(chi.new(check="pytset -q", attempts=5), "Make it 3")

    assert "could not be run" in outcome.detail and "pytset" in outcome.detail
    assert "exit: 127" not in outcome.detail
    assert (len(server.requests), number.read_text()) == (2, "3\n")


def test_the_command_sets_runs_and_turns_off_the_check(agent, chi, server):
    assert "there is no check yet" in agent.command("/check")
    assert "FAILED: n is 1" in agent.command(f"/check {CHECK}")
    server.script = [put(3), "Done"]
    assert chi.ask(agent.id, "Make it 3").check["passed"]
    assert agent.command("/check").startswith("check passed")
    agent.command("/check off")
    server.script = lambda request: "Done" if request.messages[-1]["role"] == "tool" else put(5)
    assert chi.ask(agent.id, "Make it 5").check is None


def test_send_gives_a_check_to_a_session_that_exists(chi, server):
    server.script = ["Hello", put(3), "Done"]
    chi.say(session := chi.new(), "Hi")
    result = chi.run("send", session, "--wait", "--format", "json", "--check", CHECK, "-m", "Go")
    assert result.json["check"] == {"command": CHECK, "passed": True}


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        (["--attempts", "3"], "need a check"),
        (["--check", "true", "--attempts", "0"], "from 1 to 100"),
        (["--check", "true", "--attempts", "1", "--escalate", "test:big"], "from 2 to 100"),
    ],
)
def test_attempts_that_cannot_be_made_are_refused(chi, flags, problem):
    result = chi.here("send", "--new", "-m", "Go", *flags)
    assert result.code == 2 and problem in result.err


def test_the_model_gets_the_record_after_a_resume_and_a_compaction(chi, server, workspace):
    git(workspace, "init", "-b", "main")
    server.script = [put(3), "Done", Reply("Long. " * 400), Reply("Long. " * 400), "Notes", "Ok"]
    session = chi.new(check=CHECK)
    chi.say(session, "Make it 3")
    chi.kill(session)
    git(workspace, "switch", "-c", "other")

    chi.say(session, "And now?")
    told = server.requests[-1].last
    assert "files changed in this session: n.txt" in told and "`, passed" in told
    assert "is now: branch other" in told
    chi.say(session, "More")
    chi.say(session, "/compact")
    chi.say(session, "Go on")
    assert "files changed in this session: n.txt" in json.dumps(server.requests[-1].messages[-2:])


def test_a_long_failure_is_cut_to_what_went_wrong_and_its_summary():
    output = "\n".join([*["ok fine"] * 500, "E   assert 2 == 3", *["ok fine"] * 500, "1 failed"])
    assert brief(output).split("\n") == ["E   assert 2 == 3", "…", *["ok fine"] * 3, "1 failed"]


def test_what_a_linter_is_given_is_not_the_check_itself():
    changed = ["app.py", "package.json", "tests/test_app.py"]
    assert own_files("ruff app.py", changed) == ("tests/test_app.py",)
    assert own_files("npm test", changed) == ("package.json", "tests/test_app.py")
