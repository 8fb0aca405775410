import pytest

from chi.core.paths import bundled
from chi.plugin.testing import load
from tests.support.agent import git
from tests.support.model_server import run
from tests.support.plugins import install, results

NAMES = {"names": ["mkowalski", "payments-service"], "derive": [], "ignore": ["mkowalska"]}


def checked(tool, params, answers=(), **settings):
    folder = bundled("plugins") / "known_names"
    with load(folder, settings=NAMES | settings, answers=answers) as plugin:
        return plugin.fire("before_tool_call", tool=tool, params=params)


@pytest.mark.parametrize(
    ("command", "fixed"),
    [
        ("ls /home/mkowalsky/src", "ls /home/mkowalski/src"),
        ("ls /home/mkowlaski /tmp/mkowalsk.log", "ls /home/mkowalski /tmp/mkowalski.log"),
        ("cd '../paymets-servise' && ls", "cd '../payments-service' && ls"),
        ("ls /home/mkovalsky", None),
        ("ls /home/MKowalski /home/mkowalska", None),
        ("ls /home/mkowalsk* /home/?kowalski $mkowalsky", None),
        ("cat > a <<EOF\nmkowalsky\nEOF", None),
    ],
)
def test_only_near_misses_are_corrected(command, fixed):
    event = checked("execute", {"command": command}, mode="correct")

    assert (event.params["command"], event.guardrail) == (fixed or command, "allow")


def test_paths_and_folders_count_but_not_content_or_what_exists(workspace, monkeypatch):
    monkeypatch.chdir(workspace)
    (workspace / "mkowalskis").mkdir()

    assert checked("write", {"path": "/mkowalsky/a", "content": "x"}).guardrail == "deny"
    assert checked("execute", {"command": "ls", "cwd": "/mkowalsky"}).guardrail == "deny"
    assert checked("write", {"path": "a", "content": "mkowalsky"}).guardrail == "allow"
    assert checked("write", {"path": "mkowalskis/a", "content": "x"}).guardrail == "allow"
    assert checked("read", {"path": "/mkovalsky"}, max_distance=2).guardrail == "deny"
    assert checked("read", {"path": "/mkowalsky"}, min_length=10).guardrail == "allow"


@pytest.mark.parametrize(
    ("answers", "path", "verdict"),
    [
        (["Correct it"], "/mkowalski", "allow"),
        (["Run it as is"], "/mkowalsky", "allow"),
        (["Deny"], "/mkowalsky", "deny"),
        ([], "/mkowalsky", "deny"),
    ],
)
def test_the_user_may_choose(answers, path, verdict):
    event = checked("read", {"path": "/mkowalsky"}, answers, mode="ask")

    assert (event.params["path"], event.guardrail) == (path, verdict)


def test_the_model_learns_the_spelling_of_names_from_git(chi):
    git(chi.workspace, "init")
    git(chi.workspace, "config", "user.email", "mkowalski@example.invalid")
    install("known-names")
    session = chi.new()

    [refused] = results(chi, session, run("echo mkowalsky"))
    chi.configure(bundles={"known-names": {"mode": "correct"}})
    [ran] = results(chi, session, run("echo mkowalsky"))

    assert '"mkowalsky" looks like "mkowalski"' in refused
    assert ran.startswith("ran as: echo mkowalski\n")
    assert "mkowalsky" not in ran
