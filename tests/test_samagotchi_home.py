"""A home folder as samagotchi 0.41.0 leaves it."""

import json
import shutil
from hashlib import sha256

import pytest

from chi.bundles import catalog
from chi.client.view.typed import TypedHistory
from chi.config.load import Config, load_config
from chi.memory.scopes import Scope
from tests.support.agent import Agent, git
from tests.support.harness import CASES, eventually
from tests.support.model_server import call, run
from tests.support.plugins import results, write_files

THEN = "2026-03-01T10:00:00Z"
PULL = "https://github.com/team/app/pull/12"
RULES = "rules:\n- {id: greet, tool: shell, command: '^echo', verdict: ask, reason: it greets}\n"
RULES += "- {id: notes, tool: write, path: '**/*.txt', verdict: ask, reason: it is a note}\n"


def digest(text):
    return sha256(text.encode()).hexdigest()


def put(path, value):
    write_files(path.parent, {path.name: json.dumps(value)})


def installed(chi, name, memories=None, code=None, **keys):
    folder, memories = chi.config_dir / "memories/.bundles" / name, memories or {}
    write_files(chi.config_dir / "memories", memories)
    write_files(folder / "bases", memories)
    write_files(folder, code or {})
    record = {"name": name, "version": "0.3.0", "scope": "system", "installed_at": THEN}
    record["source"] = f"/gems/samagotchi-0.41.0/lib/samagotchi/bundles/{name}"
    record["files"] = {file: {"checksum": digest(text)} for file, text in memories.items()}
    for path, text in (code or {}).items():
        kind, file = path.split("/")
        entry = {"sha256": f"sha256:{digest(text)}"}
        plugin = {"file": file, **entry}
        record[kind] = plugin if kind == "plugin" else {file: entry}
    put(folder / "manifest.json", record | keys)


@pytest.fixture
def session(chi):
    """The home, and the id of a session in it."""
    git(chi.workspace, "init")
    stock = {f"{name}.md": f"Ruby {name}\n" for name in ("identity", "self_map", "memory_guide")}
    installed(chi, "samagotchi-system", stock)
    write_files(chi.config_dir / "memories", {"memory_guide.md": "My own guide\n"})
    ruby = {"plugin/plugin.rb": "class Plugin; end\n"}
    installed(chi, "core", includes=["loop-guard", "check-in", "guardrails"])
    installed(chi, "dev", includes=["known-names", "github-pr", "btw"])
    installed(chi, "loop-guard", code=ruby)
    installed(chi, "guardrails", code={"guardrails/rules.yml": "rules: []\n"})
    installed(chi, "known-names", {"known_names.md": "Old advice\n"}, ruby)
    installed(chi, "github-pr", code=ruby | {"scripts/pr.rb": "puts 1\n"})
    provider = {"match": r"wiki\.test/(\w+)/(\d+)", "name": r"page-\2"}
    provider["cmd"] = "sh {bundle_dir}/scripts/page.sh {url}"
    code = {"guardrails/team.yml": RULES, "scripts/page.sh": 'echo "text of $1"\n'}
    installed(chi, "team", {"team.md": "Be kind\n"}, code, context_providers=[provider])

    old = json.loads(min((CASES / "ruby-sessions").glob("*.json")).read_bytes())
    old |= {"working_directory": str(chi.workspace), "model_name": "test:mock"}
    old["last_turn"] = {"outcome": "completed", "ended_at": THEN}
    put(chi.sessions_dir / f"{old['id']}.json", old | {"project_root": str(chi.workspace)})

    own = chi.state_dir / "context/sessions" / old["id"]
    shared = chi.state_dir / "context/projects" / Scope.project(chi.workspace).folder.name
    sources = {own / "rota": {}, own / "log": {}, shared / "noise": {}}
    sources[shared / "where"] = {"cmd": "pwd", "every_seconds": 600}
    for path, more in sources.items():
        about = {"name": path.name, "why": "it matters", "added_by": "user", "created_at": THEN}
        put(path.with_suffix(".json"), about | more)
        text = f"old {path.name}"
        snapshot = {"text": text, "revision": digest(text), "serial": 3}
        put(path.with_suffix(".snapshot.json"), snapshot | {"fetched_at": THEN, "checked_at": THEN})
    put(own / "subscriptions.json", {"rota": {"seen_serial": 3}, "log": {"seen_serial": 2}})
    write_files(own, {"muted/noise": "", "declined/pr-9": PULL})
    put(chi.state_dir / "history.json", ["first", "two\nlines"])
    return old["id"]


def test_its_bundles_work_before_and_after_an_update(chi, session):
    def on():
        return {bundle.name: bundle.kind for bundle in catalog.enabled()}

    names = ("self_map", "memory_guide", "team")
    own_map, guide, team = results(chi, session, *(call("memory_read", name=n) for n in names))

    assert "Ruby identity" not in chi.server.requests[0].messages[0]["content"]
    assert "Ruby self_map" not in own_map
    assert (guide.strip(), team.strip()) == ("My own guide", "Be kind")
    assert on()["known-names"] == on()["loop-guard"] == "shipped"
    assert not {"check-in", "btw"} & on().keys()
    assert chi.here("bundle", "list").code == chi.here("bundle", "status").code == 0
    assert chi.here("context", "add", "https://wiki.test/a/7", session).code == 0
    assert chi.here("context", "show", "page-7", session).out == "text of https://wiki.test/a/7\n"

    assert chi.here("update", "--no-chi").code == chi.here("update", "--no-chi").code == 0

    assert "coordinator" in on()
    assert not {"check-in", "btw"} & on().keys()
    assert "Old advice" not in (chi.config_dir / "memories/known_names.md").read_text()
    (chi.config_dir / "memories/.bundles/team/scripts/page.sh").write_text("echo changed")
    assert "checksum" in chi.here("context", "add", "https://wiki.test/a/8", session).err


def test_its_attached_context_is_read_and_kept_in_its_layout(chi, session):
    own = chi.state_dir / "context/sessions" / session
    listed = chi.here("context", "ls", session, "--format", "json").json
    assert [(one["name"], one["muted"]) for one in listed] == [
        *(("log", False), ("noise", True), ("rota", False), ("where", False))
    ]

    [text] = results(chi, session, call("context_read", name="rota"))

    notes = "".join(str(one["content"]) for one in chi.server.requests[0].messages)
    assert text.endswith("\nold rota")
    assert "Updated: log" in notes
    assert "rota" not in notes and "noise" not in notes
    eventually(lambda: chi.here("context", "show", "where").out == f"{chi.workspace}\n")

    chi.here("context", "push", "rota", session, "-m", "new")
    chi.here("context", "unmute", "noise", session)

    stored = json.loads((own / "rota.snapshot.json").read_bytes())
    assert stored.keys() == {"text", "revision", "serial", "fetched_at", "checked_at"}
    assert (stored["serial"], stored["revision"]) == (4, digest("new"))
    assert not (own / "muted/noise").exists()
    assert "reserved" in chi.here("context", "add", "subscriptions", "--push", session).err


def test_its_pull_request_is_followed_without_ruby(chi, session, tmp_path, monkeypatch):
    write_files(tmp_path / "bin", {"gh": "#!/bin/sh\nexit 1\n"}).joinpath("gh").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    path = chi.state_dir / "context/sessions" / session / "pr-12.json"
    put(path, {"cmd": f"ruby /x/scripts/pr.rb {PULL}", "provider": "github-pr", "created_at": THEN})

    chi.say(session, "hello")

    eventually(
        lambda: (
            f"pull_request.py {PULL}" in chi.here("context", "ls", session, "--format", "json").out
        )
    )


def test_its_approvals_answer_the_calls_that_they_were_given_for(chi, session):
    agent, root = Agent(chi), chi.workspace
    given = {"source": "bundle team", "created_at": THEN, "tool": "execute", "rule": "greet"}
    here = {"scope": "repo", "repo": f"{root}/.git", "repo_root": str(root)}
    entries = [
        given | here | {"key": "execute:echo one"},
        given | {"scope": "session", "session_id": agent.id, "key": "execute:echo two"},
        given | here | {"tool": "write", "rule": "notes", "key": f"write:{root}/a.txt"},
        given | {"scope": "rule", "repo": "/other/.git", "repo_root": "/other"},
    ]
    put(path := chi.state_dir / "guardrails/approvals.json", entries)

    results(
        chi, agent.id, run("echo  one"), run("echo two"), call("write", path="a.txt", content="a")
    )

    assert (root / "a.txt").read_text() == "a"
    assert "1. execute: echo one (rule greet)" in chi.say(agent.id, "/guardrails")
    assert agent.asked("execute", command="echo three")
    agent.answer("Deny")
    put(path, [given | here | {"scope": "rule"}])
    assert "three" in agent.run("echo three")


def test_its_prompt_history_comes_before_chis_and_is_never_written(chi, session):
    theirs, moved = chi.state_dir / "history.json", chi.home / "typed"
    shutil.copy(theirs, moved)

    for config in (load_config(), Config({"history": {"file": str(moved)}})):
        TypedHistory(config).add("third")
        assert list(TypedHistory(config).newest_first()) == ["third", "two\nlines", "first"]

    assert (
        json.loads(moved.read_bytes()) == json.loads(theirs.read_bytes()) == ["first", "two\nlines"]
    )
