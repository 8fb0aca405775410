import random

import pytest

from chi.core import paths
from chi.plugin import ToolCall
from chi.plugin.testing import load
from plugins.loop_guard.plugin import ends_in_a_loop
from tests.support.model_server import Reply, call, run
from tests.support.plugins import script

CIRCLE = "Maybe it is the cache. No, wait, let me think about this once more. "


@pytest.fixture
def guard():
    with load(paths.bundled("plugins") / "loop_guard") as plugin:
        yield plugin


def attempt(guard, tool, output, **arguments):
    call = ToolCall("id", tool, arguments)
    verdict = guard.fire("before_tool_call", call=call).guardrail
    status = "ok" if verdict == "allow" else "blocked"
    guard.fire("after_tool_call", call=call, output=output, status=status)
    return verdict


def test_only_the_same_call_with_the_same_result_counts(guard):
    assert {attempt(guard, "execute", str(n), command="date") for n in range(5)} == {"allow"}
    assert {attempt(guard, "task_wait", "running", task_id="1") for _ in range(5)} == {"allow"}
    reworded = [attempt(guard, "execute", "red", command="make", description=d) for d in "abc"]
    assert reworded == ["allow", "allow", "deny"]

    attempt(guard, "edit", "Edited", path="Makefile")
    assert attempt(guard, "execute", "red", command="make") == "allow"
    attempt(guard, "execute", "red", command="make")
    attempt(guard, "edit", "Edited", path="Makefile")
    assert attempt(guard, "execute", "red", command="make") == "deny"

    guard.fire("before_turn")
    assert attempt(guard, "execute", "red", command="make") == "allow"


def test_long_reasoning_is_not_a_loop():
    words = random.Random(1).choices(CIRCLE.split(), k=3000)
    steps = "".join(f"Step {n}: check the file, then go on to the next one.\n" for n in range(200))
    assert not any(
        map(ends_in_a_loop, ("", " ".join(words), steps, CIRCLE * 5, CIRCLE * 40 + steps))
    )
    assert ends_in_a_loop(steps + CIRCLE * 20) and ends_in_a_loop(" ".join(words[:300]) * 4)


def test_a_turn_that_goes_in_circles_is_stopped(chi):
    session = chi.new()
    chi.server.script = [run("echo x >> runs")]

    outcome = chi.ask(session, "go")

    assert outcome.status == "canceled" and "keeps repeating execute" in outcome.warnings[0]
    assert (chi.workspace / "runs").read_text() == "x\nx\n"
    assert len(chi.server.requests) == 6
    assert chi.saved(session)["last_turn"]["stopped_by"] == "loop-guard"

    chi.server.script = [call("no_such_tool")]
    assert chi.ask(session, "go").status == "canceled"
    assert len(chi.server.requests) == 12

    endless = Reply(thinking=CIRCLE * 100, chunk=500, stall=60, after=12)
    script(chi.server, endless, "recovered")
    assert chi.say(session, "think") == "recovered"
    assert "went in circles" in chi.server.requests[-1].last
    script(chi.server, endless, endless)
    assert chi.ask(session, "think again").status == "canceled"


def test_a_check_runs_again_after_a_command_changed_a_file(chi):
    (chi.workspace / "n.txt").write_text("1\n")
    check = run("grep -c 3 n.txt")
    first, second = run("sed -i s/1/2/ n.txt"), run("sed -i s/2/3/ n.txt")
    chi.server.script = [check, first, check, second, check, "Done."]

    chi.ask(chi.new(), "go")

    assert "stdout:\n1" in chi.server.requests[5].last
