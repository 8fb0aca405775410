"""Pipes, and terminals that can't draw."""

import subprocess

from tests.support.model_server import Reply, call, run
from tests.support.terminal import ctrl

QUESTION = call("ask_user_question", question="Which?", options=["red", "green"])


def test_piped_lines_are_messages_and_stdout_gets_the_answers_alone(chi):
    chi.server.script = [run("echo hi"), "**One**", QUESTION, "Two"]
    result = chi.run(stdin="\ufefffirst\r\n\r\nsecond\r\n2\r\n!echo three")
    assert result.code == 0 and result.out.startswith("**One**\nTwo\n") and "three" in result.out
    assert "✓ execute echo hi" in result.err and "2. green" in result.err
    assert "\x1b" not in result.err
    assert chi.server.requests[0].last == "first" and "green" in chi.server.requests[-1].last


def test_the_exit_code_tells_of_a_failure_or_a_waiting_question(chi):
    chi.server.script = [Reply("no such model", status=400), QUESTION]
    failed, asked = chi.run("-p", "one"), chi.run("-p", "two")
    assert (failed.code, failed.out) == (1, "") and "no such model" in failed.err
    assert asked.code == 3 and "A question waits; chi --attach" in asked.err


def test_a_piped_answer_continues_past_the_step_limit(chi):
    chi.configure(turn={"max_iterations": 1})
    chi.server.script = [run("true"), "Finished"]
    assert chi.run(stdin="work\ny\n")[:2] == (0, "Finished\n")


def test_a_piped_continue_waits_for_its_turn_after_the_question_was_lost(chi):
    chi.configure(turn={"max_iterations": 1})
    chi.server.script = [run("true"), Reply("Finished", delay=0.2)]
    session = chi.new()
    assert chi.ask(session, "work").status == "question"
    chi.client.stop(session)
    assert chi.run("--resume", session, stdin="/queue /continue\n")[:2] == (0, "Finished\n")


def test_a_piped_retry_waits_for_its_turn(chi):
    chi.server.script = [Reply("busy", status=400), Reply("At last", delay=0.2)]
    result = chi.run(stdin="hello\n/retry\n")
    assert result.out.endswith("At last\n") and "/retry sends it again" in result.err


def test_endless_input_is_refused(chi):
    with open("/dev/zero") as zeros:
        result = chi.finish(chi.start(stdin=zeros))
    assert result.code == 1 and "chi rlm" in result.err and not chi.server.requests


def test_a_closed_pipe_ends_the_repl_quietly(chi):
    chi.server.script = ["An answer"]
    process = chi.start(stdin=subprocess.PIPE)
    process.stdout.close()
    process.stdin.write(b"hello\n")
    process.stdin.flush()
    assert process.stderr.read() == b""
    assert process.wait() != 0


def test_a_dumb_terminal_gets_no_escape_sequence(chi, terminal):
    chi.server.script = ["- **bold** \x1b[31mmove", run("sleep 600"), QUESTION, "Green it is."]
    screen = terminal(env={"TERM": "dumb"}).sees("\n>")
    screen.send("hello")
    screen.sees("> hello\n\n• bold move\n\n>").send("wait")
    screen.until(lambda: len(chi.server.requests) == 2).type(ctrl("c"))
    screen.sees("turn canceled").sees("\n>", 3).send("ask")
    screen.sees("2. green\n\n>").send("green")
    screen.sees("Green it is.\n\n>").type(ctrl("d"))
    assert screen.exit_code() == 0
    assert b"\x1b" not in screen.raw
