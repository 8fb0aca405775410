"""Questions, reminders, notes and web_fetch, through a worker."""

import json

from tests.support.agent import Agent
from tests.support.harness import eventually


def test_the_model_asks_the_user(agent):
    question = agent.asked(
        "ask_user_question",
        question="Which?",
        options=["red", "blue"],
        header="Colour",
        multi_select=True,
        allow_freeform=True,
    )
    assert (question["kind"], question["header"], question["text"]) == (
        "question",
        "Colour",
        "Which?",
    )
    assert json.loads(agent.answer("2", "red", text="both")) == {
        "selected": ["blue", "red"],
        "freeform": "both",
    }
    agent.asked("ask_user_question", question="Which?", options=["a", "b"])
    dismissal = json.loads(agent.answer())
    assert "end your turn" in dismissal.pop("note")
    assert dismissal == {"selected": [], "freeform": None, "dismissed": True}
    assert agent.use("ask_user_question", question="?", options=["a", "a"]) == (
        "Error: give 2 to 8 different options, not 1"
    )


def test_a_reminder_survives_its_worker_and_starts_a_turn(agent, chi):
    reminder = {"name": "build", "description": "check the build"}
    assert "from 1 to 1440" in agent.use("register_reminder", **reminder, interval_minutes=0)
    agent.use("register_reminder", **reminder, interval_minutes=5)
    assert "a reminder is set" in "".join(chi.run("sessions", "restart", agent.id)[1:])
    chi.kill(agent.id)
    saved = chi.saved(agent.id)
    saved["chi"]["reminders"]["build"]["due"] -= 300
    (chi.sessions_dir / f"{agent.id}.json").write_text(json.dumps(saved))

    assert agent.use("list_reminders") == "build: every 5 minutes: check the build"
    eventually(lambda: chi.saved(agent.id)["last_turn"]["origin"] == "reminder")

    assert "[SYSTEM: the reminder 'build' is due: check the build]" in chi.server.requests[-1].last
    assert agent.use("cancel_reminder", name="x") == "Error: no reminder 'x'; there are: build"
    agent.use("cancel_reminder", name="build")
    assert agent.use("list_reminders") == "No reminders."


def test_sessions_see_each_other_and_leave_notes(agent, chi, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    near, far = Agent(chi), chi.new(dir=tmp_path / "elsewhere")

    def listed(**arguments):
        return {line.split()[0] for line in agent.use("list_sessions", **arguments).split("\n")}

    assert listed() == {near.id}
    assert listed(cwd="/") == {near.id, far}
    assert "starts no turn" in agent.use("send_note", session=near.id[:8], text="the API moved")
    assert agent.use("send_note", session="nobody", text="x").startswith("Error: no session nobody")
    assert chi.pid(near.id) is None
    chi.say(near.id, "any news?")
    assert f"[CONTEXT NOTE from session {agent.id[:6]}" in chi.server.requests[-1].last
    assert "the API moved" in chi.server.requests[-1].last


def test_web_fetch_asks_before_this_tests_own_loopback_server(agent, chi):
    question = agent.asked("web_fetch", url=f"{chi.server.url}/models")
    assert question["header"].startswith("Allow localhost:")
    assert agent.answer("Deny").startswith("Error: ")
    assert len({json.dumps(request.json["tools"]) for request in chi.server.requests}) == 1
