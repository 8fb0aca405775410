import re
import sys
import threading

import pytest

from chi.cli import samagotchi_shapes
from chi.client.listing import info
from chi.sessions import store
from chi.sessions.sidecar import Sidecar
from tests.support.agent import answer_as_person, git, last_results
from tests.support.harness import eventually
from tests.support.model_server import Reply, call, run


class Team:
    """A script for each session, found by its first prompt. An entry may be a function."""

    def __init__(self, chi):
        self.chi, self.scripts, self.heard = chi, {}, {}
        chi.server.script = self._reply
        self.parent = chi.new()

    def _reply(self, request):
        name = request.messages[1]["content"].split("what is left.\n\n")[-1].split("\n")[0]
        self.heard[name] = request
        reply = self.scripts[name].pop(0)
        return reply(request) if callable(reply) else reply

    def child(self, task):
        def find():
            ids = (path.stem for path in self.chi.sessions_dir.glob("*.json"))
            return next((one for one in ids if self.record(one).first_preview == task), None)

        return eventually(find)

    def record(self, session_id=None):
        return store.load(Sidecar(session_id or self.parent))

    def results(self):
        return last_results(self.heard["lead"])

    def reports(self):
        return [one.content for one in self.record().messages if one.source == "delegate_report"]

    def wait_for_answer(self, text):
        def answered():
            record = self.record()
            return "turn" not in record.chi and record.messages[-1].content == text

        eventually(answered)

    def rings(self):
        return list(Sidecar(self.parent).children.glob("*.json"))


@pytest.fixture
def team(chi):
    return Team(chi)


def delegates(*tasks, **options):
    return Reply(tools=[("delegate", {"task": task, **options}) for task in tasks])


def test_two_delegates_and_one_approval_fix_a_failing_test(team, chi, workspace):
    (workspace / "calc.py").write_text("def add(a, b):\n    return a - b\n")
    (workspace / "check.py").write_text("from calc import add\n\nassert add(2, 2) == 4\n")
    git(workspace, "init", "-q")
    git(workspace, "add", ".")
    git(workspace, "commit", "-q", "-m", "start")
    (workspace / "junk").touch()
    chi.configure(guardrails={"parent_approvals": "once"})
    check, both_running = f"{sys.executable} -B check.py", threading.Barrier(2, timeout=30)

    def together(reply):
        return lambda _: (both_running.wait(), reply)[1]

    team.scripts = {
        "lead": [run(check), delegates("fix add", "tidy up"), run(check), "The test passes."],
        "fix add": [
            together(call("read", path="calc.py")),
            call("edit", path="calc.py", old_text="a - b", new_text="a + b"),
            "Fixed add.",
        ],
        "tidy up": [together(run("git clean -f junk")), "Removed junk."],
    }

    asked = chi.run("send", "--wait", "--format", "json", "-m", "lead", team.parent)
    question, tidier = asked.json["question"], team.child("tidy up")
    assert asked.code == 3 and question["approval"]["rule"] == "git-clean-force"
    assert team.record().pending_question["relay"]["child_id"] == tidier
    assert team.record(tidier).pending_question["relayed_to"]["parent_id"] == team.parent
    assert samagotchi_shapes.session(info(tidier))["relayed_to"] == team.parent[:8]
    assert re.search(f"{tidier[:8]}  waiting .* tidy up", chi.say(team.parent, "/children"))
    done = chi.run("answer", team.parent, "--question", question["id"], "--option", "Allow once")

    assert (done.code, done.out) == (0, "The test passes.\n")
    results = [one.content for one in team.record().messages if one.role == "tool_response"]
    assert "AssertionError" in results[0]
    assert results[1:] == [
        f"[delegate]\nsession: {team.child('fix add')}\nstatus: answered\n---\nFixed add.",
        f"[delegate]\nsession: {tidier}\nstatus: answered\n---\nRemoved junk.",
        "[execute]\nexit: 0 (no output)",
    ]
    assert git(workspace, "status", "--short") == " M calc.py\n"
    assert team.reports() == team.rings() == []
    child = chi.saved(tidier)
    assert (child["delegate"], child["parent_id"]) == (True, team.parent)
    assert child["preloaded_memory_names"] == ["system/delegated"]

    chi.say(team.parent, "/undo")
    assert git(workspace, "status", "--short") == "?? junk\n"


def test_a_parent_undoes_what_its_delegate_did_in_another_worktree(team, chi, workspace, tmp_path):
    git(workspace, "init", "-q")
    git(workspace, "commit", "-q", "--allow-empty", "-m", "start")
    git(workspace, "worktree", "add", "-q", linked := tmp_path / "linked")
    team.scripts = {
        "lead": [delegates("work", cwd=str(linked)), "done"],
        "work": [call("write", path="a", content="a"), run("mv a b"), "made"],
    }
    Sidecar(team.parent).set_sandbox_mode("off")
    chi.say(team.parent, "lead")
    assert Sidecar(team.child("work")).sandbox_mode == "off"

    assert f"removed {linked}/b" in chi.say(team.parent, "/undo")
    assert [path.name for path in linked.iterdir()] == [".git"]


def test_a_report_wakes_the_parent_even_a_dead_one_within_the_limits(team, chi):
    chi.configure(session={"max_children": 1, "max_wakes": 2})
    gates = [threading.Event() for _ in range(3)]

    def follow_up(_):
        return delegates("more", session=team.child("work")[:8], wait=False)

    team.scripts = {
        "lead": [delegates("work", "too many", wait=False), "started"],
        "work": [Reply(f"part {n}", hold=gate) for n, gate in enumerate(gates)],
    }
    team.scripts["too many"] = team.scripts["work"]
    team.scripts["lead"] += [follow_up, "woke 0", follow_up, "woke 1", "asked"]
    chi.say(team.parent, "lead")
    assert "status: running" in team.results()[0]
    assert "session.max_children" in team.results()[1]

    gates[0].set()
    team.wait_for_answer("woke 0")
    assert team.reports() == [f"session: {team.child('work')}\nstatus: answered\n---\npart 0"]
    assert chi.saved(team.parent)["last_turn"]["origin"] == "delegate_report"
    eventually(lambda: len(team.scripts["work"]) == 1)
    chi.kill(team.parent)
    gates[1].set()
    team.wait_for_answer("woke 1")

    gates[2].set()
    eventually(lambda: team.rings() and not team.record().chi["delegates"]["running"])
    assert chi.say(team.parent, "any news?") == "asked"
    assert [report[-6:] for report in team.reports()] == ["part 0", "part 1", "part 2"]


def test_a_reply_that_a_tool_returned_is_not_reported_again(team, chi):
    gate = threading.Event()

    def once_the_child_has_rung(_):
        gate.set()
        eventually(team.rings)
        return call("delegate_result")

    team.scripts = {
        "lead": [delegates("work", timeout=0.01), once_the_child_has_rung, "got it", "no"],
        "work": [Reply("result", hold=gate)],
    }
    assert chi.say(team.parent, "lead") == "got it"
    assert team.results()[0].endswith("status: answered\n---\nresult")
    assert chi.say(team.parent, "any news?") == "no"
    assert team.reports() == []


def test_a_queued_report_outlasts_a_turn_that_is_rolled_back(team, chi):
    chi.configure(session={"delegate_reports": "queue"})
    gate = threading.Event()
    team.scripts = {
        "lead": [delegates("work", wait=False), "started", Reply(status=400), "read it"],
        "work": [Reply("result", hold=gate)],
    }
    chi.say(team.parent, "lead")
    gate.set()
    eventually(team.rings)

    assert chi.ask(team.parent, "news?").status == "failed"
    assert team.reports() == []
    assert chi.say(team.parent, "news?") == "read it"
    assert len(team.reports()) == 1 and team.rings() == []


def test_a_child_that_fails_or_dies_reports_its_kept_steps(team, chi):
    def die(_):
        chi.kill(team.child("die"))
        return "never heard"

    team.scripts = {
        "lead": [delegates("fail", "die"), "noted"],
        "fail": [call("write", path="half", content="x"), Reply("no quota", status=400)],
        "die": [run("echo found it"), die],
    }
    chi.say(team.parent, "lead")

    failed, died = team.results()
    assert "status: failed\n---\nthe turn failed after 1 tool step" in failed
    assert '1. write {"path":"half","content":"x"} -> Written 1 bytes to half' in failed
    assert "status: worker_gone" in died and "-> stdout: found it exit: 0" in died

    team.scripts["lead"] = [delegates("go on", session=team.child("die")), "noted"]
    team.scripts["die"] = ["finished"]
    chi.say(team.parent, "again")
    assert team.results()[0].endswith("answered\n---\nfinished") and team.reports() == []


def test_a_child_asks_its_parent_and_keeps_to_its_place(team, chi, workspace, tmp_path):
    git(workspace, "init", "-q")
    git(workspace, "commit", "-q", "--allow-empty", "-m", "start")
    git(workspace, "worktree", "add", "-q", tmp_path / "tree")
    team.scripts = {
        "lead": [
            delegates("work", cwd="~"),
            delegates("work", cwd="../tree", model="test:other"),
            lambda _: delegates("blue", session=team.child("work")),
            "done",
        ],
        "work": [
            delegates("deeper"),
            call("ask_user_question", question="Which?", options=["red", "blue"]),
            call("write", path=str(workspace / "outside"), content="x"),
            "painted",
        ],
    }
    sent = chi.client.send(team.parent, "lead")
    question = chi.client.wait(sent, timeout=60).question
    assert "rule child-boundary" in question["text"]

    # Answered in the child itself, it no longer waits in the parent.
    child = team.child("work")
    answer_as_person(child, team.record(child).pending_question["id"], "Deny")
    team.wait_for_answer("done")

    ours, its = (
        [one.content for one in team.record(who).messages if one.role == "tool_response"]
        for who in (team.parent, child)
    )
    assert "cwd must be in this repository" in ours[0]
    assert "status: question\n---\nWhich?\n  1. red\n  2. blue" in ours[1]
    assert ours[2].endswith("painted") and team.record().pending_question is None
    assert "can't delegate" in its[0] and '"selected":["blue"]' in its[1] and "declined" in its[2]
    assert team.heard["work"].json["model"] == "other" and not (workspace / "outside").exists()


def test_children_inherit_read_only_mode(team, chi, workspace):
    team.parent = chi.new(read_only=True)
    team.scripts = {
        "lead": [delegates("work"), "done"],
        "work": [call("write", path="a", content="x"), "could not"],
    }
    chi.say(team.parent, "lead")

    assert "read-only" in last_results(team.heard["work"])[0] and not (workspace / "a").exists()
    chi.say(team.parent, "/read-only off")
    assert not Sidecar(team.child("work")).read_only


def test_a_persons_approval_counts_in_a_delegate_of_a_session_that_an_agent_started(
    team, chi, workspace, monkeypatch
):
    git(workspace, "init", "-q")
    (workspace / "junk").touch()
    team.scripts = {"lead": [delegates("work"), "done"], "work": [run("git clean -f junk"), "ok"]}
    with monkeypatch.context() as agents_shell:
        agents_shell.setenv("AI_AGENT", "1")
        sent = chi.client.send(team.parent, "lead")
    question = chi.client.wait(sent, timeout=60).question

    answer_as_person(team.parent, question["id"], "Allow once")
    team.wait_for_answer("done")
    assert not (workspace / "junk").exists()


def test_a_child_at_its_step_limit_goes_on_when_the_parent_says_so(team, chi):
    chi.configure(turn={"max_iterations": 3})
    team.scripts = {
        "lead": [
            delegates("work"),
            lambda _: delegates("Continue", session=team.child("work")),
            "done",
        ],
        "work": [*(run(f"echo {n}") for n in range(3)), "finished"],
    }
    chi.say(team.parent, "lead")

    limit, finished = (one.content for one in team.record().messages if one.tool_call_id)
    assert "status: question" in limit and "1. Continue" in limit and "3. execute" in limit
    assert finished.endswith("answered\n---\nfinished")


def test_with_reports_off_only_a_tool_call_gets_them(team, chi):
    chi.configure(session={"delegate_reports": "off"})
    team.scripts = {
        "lead": [delegates("work", wait=False), "started", call("delegate_result"), "done"],
        "work": [Reply("never", hold=threading.Event()), "to a person"],
    }
    chi.say(team.parent, "lead")
    child = team.child("work")
    eventually(lambda: "work" in team.heard)
    chi.client.stop(child)
    eventually(lambda: not team.record().chi["delegates"]["running"])
    chi.say(child, "a person asks")

    chi.say(team.parent, "news?")

    assert "status: stopped" in team.results()[0]
    assert team.reports() == team.rings() == []


def test_a_parent_killed_between_two_replies_loses_neither(team, chi):
    gate = threading.Event()
    team.scripts = {
        "lead": [delegates("slow", "quick"), "got both"],
        "slow": [Reply("late", hold=gate)],
        "quick": ["early"],
    }
    chi.client.send(team.parent, "lead")
    slow = team.child("slow")
    eventually(lambda: team.rings() and team.record().chi["delegates"]["running"] == [slow])

    chi.kill(team.parent)
    # The next worker must outlast this to read them.
    chi.configure(session={"idle_exit_minutes": 0.005})
    gate.set()

    team.wait_for_answer("got both")
    assert [report.rpartition("\n")[2] for report in team.reports()] == ["early", "late"]


def test_delegates_that_edit_one_file_at_once_lose_no_edit(team, chi, workspace):
    marks = [f"{name}{n}" for name in "ab" for n in range(15)]
    (workspace / "shared").write_text("".join(f"{mark}: open\n" for mark in marks))
    both_running = threading.Barrier(2, timeout=30)

    def edits(name):
        changes = ({"old_text": f"{m}: open", "new_text": f"{m}: done"} for m in marks if name in m)
        calls = [("edit", {"path": "shared"} | change) for change in changes]
        return lambda _: (both_running.wait(), Reply(tools=calls))[1]

    team.scripts = {"lead": [delegates("a", "b"), "ok"]} | {n: [edits(n), "ok"] for n in "ab"}
    chi.say(team.parent, "lead")

    assert (workspace / "shared").read_text() == "".join(f"{mark}: done\n" for mark in marks)
