"""The sandbox as a session has it, through a real worker."""

import os
import re
import shutil
import socket
import sys

import pytest

from chi.config.load import load_config
from chi.sessions.sidecar import Sidecar
from chi.workspace.sandbox.confined import UnavailableError
from chi.workspace.sandbox.wording import facts
from tests.support.agent import Agent, git

ABSENT = "landlock" if sys.platform == "darwin" else "seatbelt"


def confined(chi, **options):
    try:
        return Agent(chi, sandbox=True, **options)
    except UnavailableError as error:
        pytest.skip(str(error))


def test_crossing_the_line_is_the_users_decision(chi, home, tmp_path):
    agent, outside = confined(chi), tmp_path / "outside"
    assert "CHI_SANDBOX=off COMMAND" in agent.run(f"touch {outside}")
    assert not outside.exists()

    question = agent.asked("execute", command=f"CHI_SANDBOX=off touch {outside}")
    assert question["approval"]["rule"] == "sandbox-escape"
    agent.answer("Allow once")
    assert outside.exists()

    (home / ".ssh").mkdir()
    (home / ".ssh/id").write_text("needle")
    for name, more in (("write", {"content": "x"}), ("read", {})):
        path = str(outside if more else home / ".ssh/id")
        assert agent.asked(name, path=path, **more)["approval"]["rule"] == "sandbox-files"
        assert "declined" in agent.answer("Deny")
    (home / "way").symlink_to(home / ".ssh/id")
    assert "needle" not in agent.use("grep", pattern="needle", path=str(home))

    assert agent.command(f"!rm {outside}") and not outside.exists()
    assert "only switch the sandbox on" in agent.command("/sandbox off")
    assert Sidecar(chi.client.fork(agent.id)).sandbox_mode == "on"


@pytest.mark.parametrize("level", ["bubblewrap", "landlock"])
def test_a_task_is_confined_and_its_server_is_reached(chi, level, tmp_path):
    chi.configure(sandbox={"level": level})
    agent = confined(chi)
    if any(
        "server" in gap or "loopback" in gap
        for gap in facts(load_config(), Sidecar(agent.id), chi.workspace)["lacks"]
    ):
        pytest.skip("this user may not make a network namespace")
    serve = "s = socket.create_server(('127.0.0.1', 0)); "
    serve += "print(s.getsockname()[1], file=open('port', 'w'), flush=True)"
    python = f'{sys.executable} -ISuc "import socket; '
    task = agent.use(
        "task_create", command=f"touch {tmp_path}/out; {python}{serve}; print('up'); s.accept()\""
    )
    task_id = task.split()[1]
    try:
        assert "pattern_matched" in agent.use("task_wait", task_id=task_id, done_pattern="^up")
        assert "exit: 0" in agent.run(
            f"{python}socket.create_connection(('127.0.0.1', $(cat port)))\""
        )
        assert "status: completed" in agent.use("task_wait", task_id=task_id)
    finally:
        agent.use("task_stop", task_id=task_id)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("level", ["bubblewrap", "landlock"])
def test_what_a_task_leaves_in_the_background_can_still_write(chi, workspace, level):
    chi.configure(sandbox={"level": level})
    agent = confined(chi)
    line = "(until [ -e go ]; do sleep 0.05; done; echo late >written) >/dev/null 2>&1 &"
    task_id = agent.use("task_create", command=line).split()[1]
    try:
        assert "status: running" in agent.use("task_wait", task_id=task_id, timeout=1)
    finally:
        (workspace / "go").touch()
    assert "status: completed" in agent.use("task_wait", task_id=task_id)
    assert (workspace / "written").read_text() == "late\n"


def test_a_tasks_variables_reach_only_what_is_inside(chi, workspace):
    agent = confined(chi)
    task = agent.use(
        "task_create", command="echo $A; tr '\\0' ' ' </proc/1/environ", env='{"A": "b"}'
    )
    tail = agent.use("task_wait", task_id=task.split()[1]).partition("output_tail:\n")[2]
    assert tail.startswith("b\n") and " A=b" not in tail


def test_read_only_runs_any_command_unasked(chi, workspace):
    (workspace / "a").write_text("kept")
    agent = confined(chi, read_only=True)
    assert "only $TMPDIR can be written" in agent.run("echo x >a")
    assert (workspace / "a").read_text() == "kept"


def test_asked_for_and_unavailable_is_a_refusal(chi, workspace):
    chi.configure(sandbox={"enabled": "auto", "level": ABSENT})
    refused = chi.here("send", "--new", "--sandbox", "-m", "hi")
    assert refused.code == 1 and "--no-sandbox" in refused.err

    agent = Agent(chi)
    agent.asked("execute", command="touch a")
    assert "exit: 0" in agent.answer("Allow once")
    assert "commands are unconfined" in agent.command("/sandbox")
    chi.configure(sandbox={"enabled": True})
    chi.kill(agent.id)
    assert "no sandbox is available" in agent.run("touch b")
    assert not (workspace / "b").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="Landlock is Linux's")
def test_without_bubblewrap_commands_run_and_landlocks_gaps_are_covered(
    chi, workspace, tmp_path, monkeypatch
):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/bwrap").symlink_to("/bin/false")
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    git(workspace, "init", "-q")
    hook, config = workspace / ".git/hooks/pre-push", workspace / ".git/config"
    hook.write_text("mine")
    hook.chmod(0o755)
    agent = confined(chi)
    assert "It is a fallback, as bubblewrap" in agent.command("/sandbox")
    assert "It is a fallback, as bubblewrap" in chi.run("self", "--check").out

    for command in ("touch a && chmod +x a", "git config user.name A"):
        assert agent.run(command) == "exit: 0 (no output)"
    (workspace / "script").write_text(f"echo x | tee {hook} {hook}2; git config core.pager x")
    assert "[sandbox: " in agent.run("sh script")
    task = agent.use("task_create", command="sh script 2>/dev/null").split()[1]
    assert "[sandbox: " in agent.use("task_wait", task_id=task)
    assert hook.read_text() == "mine" and os.access(hook, os.X_OK)
    assert not os.path.exists(f"{hook}2") and "pager" not in config.read_text()
    assert "name = A" in config.read_text()
    (workspace / "payroll.csv").write_text("needle")
    chi.configure(guardrails={"rules": [{"path": "**/payroll.csv", "verdict": "deny"}]})
    searched = agent.run("grep -r 'need.e' . 2>/dev/null")
    assert "payroll.csv is hidden" in searched and "needle" not in searched


def test_with_no_mechanism_private_files_are_still_a_question(chi, home):
    chi.configure(sandbox={"level": ABSENT})
    (home / ".bash_history").write_text("mysql -pneedle")
    agent = Agent(chi)
    for command in ("cat ~/.bash_history", "grep -r needle ~", "cd; tail .bash_hist*"):
        assert "is private" in agent.asked("execute", command=command)["text"]
        assert "needle" not in agent.answer("Deny")
    assert agent.asked("read", path="~/.bash_history")["approval"]["rule"] == "sandbox-files"


@pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")
@pytest.mark.parametrize("tool", ["execute", "task_create"])
def test_a_command_runs_once_though_a_socket_vanishes_as_it_starts(
    chi, workspace, tmp_path_factory, monkeypatch, tool
):
    folder = tmp_path_factory.mktemp("s")
    address, wrapper = folder / "s", folder / "bwrap"
    wrapper.write_text(
        f'#!/bin/sh\ncase "$*" in *{address}*) rm {address};; esac\n'
        f'exec {shutil.which("bwrap")} "$@"'
    )
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    chi.configure(sandbox={"level": "bubblewrap"})
    agent = confined(chi)
    with socket.socket(socket.AF_UNIX) as other_program:
        other_program.bind(str(address))
        result = agent.use(tool, command="echo ran >>log; exit 3")
    if tool == "task_create":
        result = agent.use("task_wait", task_id=result.split()[1])
    assert not address.exists() and "bwrap" not in result
    assert re.search(r"exit(_code)?: 3", result) and (workspace / "log").read_text() == "ran\n"
