import os
import re
from pathlib import Path

from chi.workspace.tasks.runner import LOG_BYTES
from tests.support.agent import Agent, has_ended, written_pid


def facts(result):
    return dict(re.findall(r"(?m)^(\w+): (.*)$", result))


def test_a_task_runs_to_its_end(agent, chi, workspace):
    env = '{"GREETING": "hi", "SAMAGOTCHI_PARENT_SESSION": "forged"}'
    command = "seq 30; echo $GREETING $SAMAGOTCHI_PARENT_SESSION >&2; exit 2"
    made = facts(
        agent.use("more_tools", name="task_create", arguments={"command": command, "env": env})
    )

    assert re.fullmatch(r"\d{14}-[0-9a-f]{8}", made["task_id"])
    assert Path(made["output_path"]).is_relative_to(chi.state_dir) and not os.listdir(workspace)
    assert agent.use("task_wait", task_id=made["task_id"], tail_lines=2) == (
        f"task_id: {made['task_id']}\nstatus: failed\nexit_code: 2\n"
        f"output_path: {made['output_path']}\noutput_tail:\n30\nhi {agent.id}"
    )
    assert facts(agent.use("task_get", id=made["task_id"]))["command"] == command

    loud = facts(agent.use("task_create", command="echo first; yes | head -c 50000000; echo last"))
    assert facts(agent.use("task_wait", task_id=loud["task_id"]))["status"] == "completed"
    log = Path(loud["output_path"]).read_bytes()
    assert len(log) <= LOG_BYTES and log.startswith(b"first\n") and log.endswith(b"last\n")
    listed = [line.split()[:2] for line in agent.use("task_list").split("\n")]
    assert listed == [[loud["task_id"], "completed"], [made["task_id"], "failed"]]

    assert agent.use("task_get", id="../x").startswith("Error: task not found")
    assert "env must be a JSON object" in agent.use("task_create", command="true", env="A=1")
    assert "not a valid regular" in agent.use(
        "task_wait", task_id=made["task_id"], done_pattern="("
    )


def test_a_task_outlives_its_turn_and_worker_until_it_is_stopped(agent, chi, workspace):
    command = f"echo $$ >pid; echo {'a' * 50}b; echo ready; exec sleep 60"
    task = facts(agent.use("task_create", command=command))["task_id"]
    pid = written_pid(workspace / "pid")

    matched = agent.use("task_wait", task_id=task, done_pattern="^ready$")
    assert facts(matched)["wait_result"] == "pattern_matched" and matched.endswith("\nready")
    assert "takes too long" in agent.use("task_wait", task_id=task, done_pattern="^(a|a)+$")
    count = len(chi.server.requests)
    waiting = agent.start(("task_wait", {"task_id": task}))
    chi.server.wait_for(count + 1)
    chi.client.cancel(agent.id)
    assert chi.client.wait(waiting).status == "canceled"
    chi.kill(agent.id)

    other = Agent(chi)
    timed_out = facts(other.use("task_wait", task_id=task, timeout=0.05, done_pattern="^é$"))
    assert (timed_out["status"], timed_out["wait_result"]) == ("running", "timeout")
    stopped = facts(other.use("task_stop", id=task))
    assert (stopped["status"], stopped["stop_reason"]) == ("stopped", "task_stop")
    assert has_ended(pid)
