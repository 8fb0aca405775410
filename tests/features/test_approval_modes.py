import pytest

from chi.guardrails.prefixes import prefixes, starts_with
from chi.guardrails.readers import is_reader
from chi.sessions.sidecar import Sidecar
from tests.support.agent import Agent


def test_ask_asks_before_edits_and_commands_until_they_are_allowed(chi):
    agent = Agent(chi, approve="ask")
    assert "exit: 0" in agent.run("ls | wc -l")

    question = agent.asked("write", path="a.txt", content="one")
    assert question["options"] == ["Allow once", "Allow all edits this session", "Deny"]
    assert "declined" in agent.answer("Deny") and not (chi.workspace / "a.txt").exists()
    agent.asked("write", path="a.txt", content="one")
    assert agent.answer("2").startswith("Written")
    assert agent.use("write", path="b.txt", content="two").startswith("Written")
    assert agent.command("/approve").startswith("approve edits")

    question = agent.asked("execute", command="touch c.txt")
    assert question["options"][1] == "Allow commands that start with `touch` this session"
    agent.answer("2")
    assert "d.txt" in agent.run("touch d.txt && ls")
    assert "commands that start with `touch`" in agent.command("/guardrails")
    agent.asked("execute", command="touch e.txt; mkdir f")
    agent.answer("Deny")

    assert "only make the approval mode stricter" in agent.command("/approve auto")
    assert "ask, edits or auto" in agent.command("/approve never")
    assert Sidecar(chi.client.fork(agent.id)).approval_mode == "edits"
    other = Agent(chi, approve="edits")
    assert other.asked("execute", command="touch g.txt")["kind"] == "approval"


def test_the_setting_is_the_default_and_a_wrong_flag_makes_no_session(chi):
    refused = chi.here("send", "--new", "--approve", "always", "-m", "hi")
    assert refused.code == 2 and "ask, edits or auto" in refused.err
    assert chi.client.list(all_projects=True) == []
    chi.configure(approve="ask", guardrails={"enabled": False})
    assert Agent(chi).asked("write", path="a", content="")["kind"] == "approval"


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("pytest -q tests/a.py", ["pytest"]),
        ("cd api && python3 -m pytest -q 2>&1 | tail", ["python3 -m pytest"]),
        ("git add . && git commit -m 'a b'", ["git add", "git commit"]),
        ("npm run test -- -u", ["npm run test"]),
        ("python tool.py x", ["python tool.py"]),
        ("python -c 'print(1)'", []),
        ("uv run python -c 1", []),
        ("bash -c make", []),
        ("git -C .. push", []),
        ("sudo make", []),
        ("CC=evil make", []),
        ("make > out", []),
        ("make $(ls)", []),
    ],
)
def test_a_prefix_is_never_a_way_to_run_anything(line, offered):
    assert prefixes(line) == offered


def test_a_prefix_covers_whole_words_of_plain_lines():
    lines = ["git add -A", "git addx", "git add `id`", "git add . | sh", "git push", "git add >f"]
    assert [line for line in lines if starts_with(line, ["git add"])] == ["git add -A"]


def test_a_test_that_bash_would_evaluate_is_no_reader():
    assert is_reader("test -f a && [ -d b ]")
    assert not is_reader("test -v 'a[$(touch b)]'") and not is_reader("[ -v 'a[$(touch b)]' ]")
