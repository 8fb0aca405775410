import pytest

from chi.client.session import SessionClient
from chi.core import events
from chi.core.errors import SessionError
from chi.sessions.sidecar import Sidecar
from tests.support.model_server import run


@pytest.mark.parametrize(
    ("attended", "variable", "may_allow"),
    [(True, "", True), (False, "", False), (True, "1", False)],
)
def test_only_a_front_end_with_a_person_may_allow(chi, monkeypatch, attended, variable, may_allow):
    monkeypatch.setenv("AI_AGENT", variable)
    rule = {"id": "ask-echo", "tool": "execute", "command": "echo", "verdict": "ask", "reason": "r"}
    chi.configure(guardrails={"rules": [rule]})
    chi.server.script = [run("echo hi"), "ok"]
    front = SessionClient(Sidecar(chi.new()), attended=attended)
    stream = front.follow()
    front.submit("Go")
    asked = next(one for one in stream if isinstance(one, events.QuestionAsked))

    if not may_allow:
        with pytest.raises(SessionError, match="a program may only deny"):
            front.answer(asked.question["id"], ["y"])
    front.answer(asked.question["id"], ["y" if may_allow else "n"])

    finished = next(one for one in stream if isinstance(one, events.ToolFinished))
    front.detach()
    assert finished.status == ("ok" if may_allow else "blocked")
