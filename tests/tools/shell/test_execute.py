import asyncio
import os
import re
from pathlib import Path

import pytest

from chi.tools.capture import SAVED_BYTES
from chi.workspace import foreground
from chi.workspace.process import CommandSpec, shell
from tests.features.test_sandbox_sessions import confined
from tests.support.agent import Agent, has_ended, written_pid
from tests.support.harness import is_running


def test_streams_exit_code_folder_and_environment(agent, workspace, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-not-a-real-key")
    (workspace / "sub").mkdir()

    assert agent.run("echo out; echo err >&2; exit 3") == "stdout:\nout\nstderr:\nerr\nexit: 3"
    assert agent.run("true", description="nothing") == "exit: 0 (no output)"
    assert agent.run("kill -9 $$").startswith("exit: 137 ")
    assert agent.run("pwd", cwd="sub") == f"stdout:\n{workspace}/sub\nexit: 0"
    assert agent.run(
        "echo $SAMAGOTCHI_PARENT_SESSION $SAMAGOTCHI_SESSION_MODEL $OPENAI_API_KEY"
    ) == (f"stdout:\n{agent.id} test:mock\nexit: 0")
    assert agent.run(r"printf '\033[31mred\033[0m \377\n'") == "stdout:\nred \\xff\nexit: 0"
    assert agent.run("ls", cwd="nowhere") == f"Error: cwd {workspace}/nowhere is not a folder"
    assert agent.run(" ") == "Error: the command is empty"
    assert "NUL" in agent.run("echo \0")
    assert "too deeply nested" in agent.run("echo " + "$(echo " * 50 + ")" * 50)
    assert agent.use("execute", cmd="ls") == (
        "Error: unknown argument 'cmd'; 'command' is missing. "
        "Call it as execute(command, description?, cwd?, timeout?)"
    )


def test_a_command_that_prompts_returns(agent):
    result = agent.run("read name || echo no input; read secret </dev/tty || echo no terminal")
    assert result.startswith("stdout:\nno input\nno terminal\n")


def test_long_output_shows_both_ends_and_where_the_rest_is(agent, workspace, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-not-a-real-key")
    (workspace / "key").write_text("sk-not-a-real-key\n")

    def saved(result):
        assert len(result) <= 10000
        return Path(re.search(r"full_output=(.*)", result)[1])

    medium = agent.run("seq 5000; cat key; echo oops >&2; exit 1")
    assert "[TRUNCATED_PREVIEW_HEAD]\n1\n2\n" in medium
    shown, _, note = medium.rpartition("\n")
    assert shown.endswith("\n5000\n[key hidden]\nstderr:\noops\nexit: 1")
    assert note == f"[cut: {len(shown)} of 23934 chars; read it in parts]"
    assert saved(medium).read_text().split("\n")[2499:5001:2501] == ["2500", "[key hidden]"]

    huge = agent.run("echo first; yes | head -c 200000000; echo last")
    assert "total_bytes=200000011" in huge and "\nfirst\n" in huge and "\nlast\nexit: 0" in huge
    assert saved(huge).stat().st_size == SAVED_BYTES

    binary = agent.run("head -c 100000 /dev/zero")
    assert "binary=true" in binary and len(binary) < 1500
    assert saved(binary).read_bytes() == bytes(100000)


def test_a_command_that_never_ends_is_stopped_with_all_that_it_started(agent, chi, workspace):
    # `set -m` would need a terminal, so Python makes the second process group.
    apart = "import os, time; os.setpgid(0, 0); print(os.getpid(), flush=True); time.sleep(60)"

    command = f"trap '' TERM; echo so far; echo $$ >pid; python3 -S -c '{apart}' >apart"

    # On a busy machine, the time may run out before Python has started.
    for seconds in (0.5, 3, 20):
        chi.configure(execute={"timeout_sec": seconds})
        result = agent.run(command)
        if (workspace / "apart").exists() and (workspace / "apart").read_text():
            break

    assert result.startswith(f"Error: command timed out after {seconds}s. Use task_create")
    assert "stdout:\nso far" in result
    assert not any(is_running(written_pid(workspace / name)) for name in ("pid", "apart"))


def test_a_child_that_holds_the_pipe_is_stopped_and_a_detached_one_is_not(chi, workspace):
    agent = Agent(chi, sandbox=False)
    result = agent.run("sleep 60 & echo $! >holder; echo started")
    assert result.startswith("stdout:\nstarted\nexit: 0\nA background process kept the output open")
    assert not is_running(written_pid(workspace / "holder"))

    agent.run("mkfifo gate; cat gate >/dev/null 2>&1 & echo $! >detached")
    assert is_running(written_pid(workspace / "detached"))
    (workspace / "gate").write_text("ends it")


def test_in_the_sandbox_no_child_outlives_its_command(chi, workspace):
    result = confined(chi).run("sleep 60 >/dev/null 2>&1 & echo $! >detached")
    assert "was stopped. Use task_create" in result
    assert not is_running(written_pid(workspace / "detached"))


@pytest.mark.parametrize("ending", ["cancel", "stop", "kill"])
def test_no_command_outlives_its_turn(agent, chi, workspace, ending):
    agent.start(("execute", {"command": "sleep 60 & echo $! >pid; wait"}))
    pid = written_pid(workspace / "pid")

    {"cancel": chi.client.cancel, "stop": chi.client.stop, "kill": chi.kill}[ending](agent.id)

    assert has_ended(pid)


def test_readers_of_one_step_run_together_and_keep_their_order(agent, workspace):
    agent.run("mkfifo first second")
    sent = agent.start(*[("execute", {"command": f"cat {name}"}) for name in ("first", "second")])

    # Opening a FIFO waits for its reader: the second runs while the first is still waiting.
    (workspace / "second").write_text("2")
    (workspace / "first").write_text("1")

    assert agent.finish(sent) == ["stdout:\n1\nexit: 0", "stdout:\n2\nexit: 0"]
    in_turn = agent.start(("execute", {"command": "sleep 0.1; echo x >f"}), ("read", {"path": "f"}))
    assert agent.finish(in_turn)[1] == "1\tx\n"


def test_a_question_does_not_count_against_the_timeout(workspace):
    async def wait_out_the_timeout():
        pause, command = foreground.Pause(), CommandSpec(shell("sleep 60"), workspace, os.environ)
        running = asyncio.create_task(foreground.run(command, 0.05, print, print, pause))
        await asyncio.sleep(0)
        with pause.held():
            assert not (await asyncio.wait([running], timeout=0.3))[0]
        assert (await running).code is None

    asyncio.run(wait_out_the_timeout())
