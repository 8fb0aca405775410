import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import chi as package
from tests.support.model_server import call


def test_the_public_surface():
    """Scripts depend on these. Add to them freely; never change or remove one."""
    assert all(getattr(package, name) for name in package.__all__)
    assert package.__all__ == [
        *("ChiError", "Client", "ConfigError", "EventStream", "Mapped", "Outcome", "Sent"),
        *("SessionBusyError", "SessionError", "SessionInfo", "SessionNotFoundError"),
        *("StorageError", "UsageError", "__version__", "events"),
    ]
    methods = {
        name: " ".join(list(inspect.signature(method).parameters)[1:])
        for name, method in vars(package.Client).items()
        if not name.startswith("_")
    }
    assert methods == {
        "new": "dir model thinking memories mutes llm_context llm_context_apply "
        "llm_context_budget read_only system append_system tools approve scaffold sandbox "
        "check attempts escalate worktree",
        "send": "session_id text queue key images schema",
        "wait": "sent timeout",
        "answer": "session_id question_id options text",
        "map": "prompt items schema output progress dir model thinking system append_system "
        "tools read_only approve sandbox",
        "events": "session_id",
        "cancel": "session_id",
        "stop": "session_id",
        "fork": "session_id turn",
        "list": "all_projects archived limit",
    }


def test_refusals_raise(chi):
    session_id = chi.new()

    with pytest.raises(package.SessionNotFoundError):
        chi.client.send("missing", "hi")
    with pytest.raises(package.UsageError):
        chi.client.send(session_id, "  ")
    with pytest.raises(package.UsageError, match="not a valid JSON Schema"):
        chi.client.send(session_id, "hi", schema={"type": "thing"})
    with pytest.raises(package.UsageError, match="not a valid JSON Schema"):
        chi.client.send(session_id, "hi", schema={"$schema": []})
    with pytest.raises(package.ChiError, match="no message"):
        chi.client.wait(package.Sent(session_id, "never-sent"))


def test_an_outcome_outlives_its_worker(chi):
    session_id = chi.new()
    chi.server.script = [
        call("ask_user_question", question="?", options=["a", "b"]),
        "One.",
        "Two.",
    ]
    first = chi.client.send(session_id, "one")
    question = chi.client.wait(first).question

    answered = chi.client.answer(session_id, question["id"], 2)
    assert chi.say(session_id, "two", queue=True) == "Two."
    assert chi.client.wait(answered).text == "One."
    chi.client.stop(session_id)

    assert chi.client.wait(first).text == "One." and not chi.pid(session_id)


def test_the_documented_examples_run(chi):
    page = (Path(__file__).parents[2] / "docs/scripting.md").read_text()
    script = "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    chi.server.script = ["An answer."]

    output = subprocess.check_output([sys.executable, "-c", script], cwd=chi.workspace, text=True)

    assert output.count("An answer.") == 2
