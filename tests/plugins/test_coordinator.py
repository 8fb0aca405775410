import threading

import pytest

from tests.support.agent import answer_as_person, git
from tests.support.harness import eventually
from tests.support.model_server import Reply, call, run
from tests.support.plugins import events_of, install, results, script

COMMIT = "git -c user.name=t -c user.email=t@example.invalid"


@pytest.fixture
def session(chi):
    git(chi.workspace, "init", "-b", "main")
    git(chi.workspace, "commit", "--allow-empty", "-m", "Start")
    install("coordinator")
    return chi.new()


def handoff(slug, description):
    name = f"handoff_{slug}"
    return call("memory_write", name=name, scope="project", content="a, b", description=description)


def card_of(chi, session, line):
    return next(event for event in events_of(chi, session, line) if event.type == "card")


def test_a_goal_is_split_among_worktrees_verified_and_merged(chi, session):
    chi.configure(session={"delegate_reports": "queue"}, guardrails={"enabled": False})
    chi.configure(
        sandbox={"enabled": False}
    )  # Else each worktree beside the project is a question.
    slow = threading.Event()
    parent = [
        call("memory_read", name="skill_coordinator"),
        handoff("letters", "OPEN: letters"),
        run("git worktree add ../work-a -b a && git worktree add ../work-b -b b"),
        *(
            call("delegate", task=f"task {name}", cwd=f"../work-{name}", wait=False)
            for name in "ab"
        ),
        "Both are running.",
    ]

    def model(request):
        first = next(one["content"] for one in request.messages if one["role"] == "user")
        if "task b" in first:
            return Reply("late", hold=slow)
        if "task a" not in first:
            return parent.pop(0)
        if request.messages[-1]["role"] == "tool":
            return "Committed a.txt"
        return run(f"echo a > a.txt && git add . && {COMMIT} commit -qm A")

    chi.server.script = model

    assert chi.say(session, "/coordinate add the letters") == "Both are running."
    assert chi.server.requests[0].last.endswith("add the letters")
    assert "git merge --ff-only" in chi.server.requests[1].last
    eventually(lambda: "idle · a · not reported · Committed" in chi.say(session, "/children all"))
    listing = chi.say(session, "/children").splitlines()
    assert listing[-1].startswith("2 delegates; chi --attach ID opens one")
    a, b = (line[:8] for line in listing[:2])
    actions = card_of(chi, session, "/children").actions
    assert [one["command"] for one in actions] == ["/children", f"/children stop {b}"]
    assert "not a child" in chi.ask(session, f"/children stop {session}").detail
    assert chi.say(session, f"/children stop {b}") == f"Stopped {b}."
    slow.set()

    parent += [
        run("git -C ../work-a diff --stat main...HEAD"),
        call("ask_user_question", question="Merge a?", options=["Yes", "No"]),
        run("git merge --ff-only a && git worktree remove ../work-a && git branch -d a"),
        handoff("letters", "DONE: letters"),
        "Merged a.",
    ]
    assert chi.ask(session, "/coordinate resume").status == "question"
    assert not (chi.workspace / "a.txt").exists()
    answer_as_person(session, chi.saved(session)["pending_question"]["id"], "Yes")
    eventually(lambda: chi.saved(session)["messages"][-1]["content"] == "Merged a.")

    assert (chi.workspace / "a.txt").read_text() == "a\n"
    assert git(chi.workspace, "branch", "--format=%(refname:short)").split() == ["b", "main"]
    rows = card_of(chi, session, "/children").body.splitlines()
    assert rows[0] == f"- {a} · idle · reported · Committed a.txt"
    assert rows[1].startswith(f"- {b} · stopped · b")
    assert "no handoff is open" in chi.ask(session, "/coordinate resume").detail


def test_one_of_several_handoffs_is_picked(chi, session):
    results(chi, session, *(handoff(slug, "OPEN: it") for slug in "xy"), handoff("z", "DONE: it"))

    actions = card_of(chi, session, "/coordinate resume").actions
    script(chi.server)
    chi.say(session, actions[1]["command"])

    assert [one["label"] for one in actions] == ["x", "y"]
    assert "handoff_y" in chi.server.requests[-1].last
    assert "there is no handoff w; open: x, y" in chi.ask(session, "/coordinate resume w").detail
    assert "usage" in chi.ask(session, "/coordinate").detail
    assert chi.say(session, "/children") == "no delegates"
