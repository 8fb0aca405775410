"""No secret reaches the model or the disk, and none is lost, through a real worker."""

import json
import re

import pytest

from chi.client.mentions import attach_files
from chi.client.templates import expand, templates
from chi.core import paths
from chi.core.errors import ChiError
from chi.sessions.sidecar import Sidecar
from tests.support.agent import Agent
from tests.support.model_server import call

PAY, DEEP, TOKEN = "pay9Xk2-value", "deep7Qw-value", "tok3n-of-mine"
ENV = f"PAY_KEY={PAY}\nDB_PASSWORD=tiger\nPORT=3000\n"
MASK = r"\[secret:[0-9a-f]{6}\]"


def plant(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def everything_sent_or_saved(server):
    saved = [path for path in paths.sessions_dir().rglob("*") if path.is_file()]
    saved += paths.state_dir().glob("tasks/*/*/*")
    texts = [path.read_text(errors="replace") for path in saved if "changes" not in path.parts]
    return "".join([*texts, *(json.dumps(request.json) for request in server.requests)])


def test_names_go_and_values_stay(chi, server, workspace, tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
    plant(workspace / ".env", ENV)
    plant(workspace / "AGENTS.md", f"Pay with {PAY}.")
    other = plant(tmp_path / "other/prod.env", f"OTHER_SECRET={DEEP}\n")
    agent = Agent(chi)

    assert re.search(f"PAY_KEY={MASK}\n.*DB_PASSWORD={MASK}\n", agent.use("read", path=".env"))
    assert re.search(f"GITHUB_TOKEN={MASK}", agent.run("env"))
    assert re.search(f"OTHER_SECRET={MASK}", agent.run(f"grep -rn OTHER {other.parent}"))
    assert re.search(f"PAY_KEY={MASK}", agent.use("grep", pattern="PAY_KEY", path=".env"))
    assert "full_output" in agent.run("cat .env; seq 20000; cat .env")
    assert f"stdout:\n{len(PAY + TOKEN)}" in agent.run(
        ". ./.env; printf %s $PAY_KEY$GITHUB_TOKEN | wc -c"
    )
    made = agent.run("echo NEW_TOKEN=fresh$((6 * 7))value >.env.new; cut -d= -f2 .env.n*")
    assert re.fullmatch(f"stdout:\n{MASK}\nexit: 0", made)
    server.script = ["seen"]
    assert chi.here("send", agent.id, "--wait", "-m", "see @.env").code == 0

    everything = everything_sent_or_saved(server)
    assert not [each for each in (PAY, DEEP, TOKEN, "tiger", "fresh42") if each in everything]


def test_a_mask_never_replaces_its_value(chi, server, workspace):
    env = plant(workspace / ".env", ENV)
    agent = Agent(chi)
    pay, password = re.findall(MASK, agent.use("read", path=".env"))

    agent.use("edit", path=".env", old_text=f"PAY_KEY={pay}", new_text=f"A=1\nPAY_TOKEN={pay}")
    assert env.read_text() == "A=1\n" + ENV.replace("PAY_KEY", "PAY_TOKEN")
    chi.kill(agent.id)
    agent.use("write", path=".env", content=f"DB_PASS={password}\nPAY_KEY={pay}\n")
    kept = f"DB_PASS=tiger\nPAY_KEY={PAY}\n"
    assert env.read_text() == kept
    agent.use("write", path=".env.test", content=f"PAY_KEY={pay}\n")
    assert (workspace / ".env.test").read_text() == f"PAY_KEY={PAY}\n"

    for path, mask in ((".env", "[secret:000000]"), (".env", pay[:-3] + "]"), ("app.py", pay)):
        assert "nothing was changed" in agent.use("write", path=path, content=f"KEY={mask}")
    assert "only a mask" in agent.run(f"echo 'PAY_KEY={pay}' >.env")
    assert env.read_text() == kept and not (workspace / "app.py").exists()
    assert not re.search(f"{PAY}|tiger", everything_sent_or_saved(server))


def test_rlm_has_the_same_policy(chi, server, workspace):
    for name in (".envrc", "prod.env", "secrets.yml", "terraform.tfstate"):
        plant(workspace / name, f"FILE_{len(name)}_KEY={PAY}\n")
    plant(workspace / "notes.txt", f"We pay with {PAY}.\n")
    server.script = [call("repl", code="print(grep('pay'))"), "Done."]
    chi.run("rlm", "-m", "How do we pay?", ".")
    sent = "".join(json.dumps(request.json) for request in server.requests)
    assert re.search(f"We pay with {MASK}", sent) and PAY not in sent and "FILE_" not in sent


def test_only_the_user_allows_one(chi, workspace):
    plant(workspace / ".env", ENV)
    agent = Agent(chi)
    assert re.search(rf"{MASK} +PAY_KEY  \(.env\)", agent.command("/secrets"))
    assert "only the user" in agent.command("/secrets allow PAY_KEY")
    assert "the model sees" in agent.command_as_person("/secrets allow PAY_KEY")
    shown = agent.run("cat .env")
    assert PAY in shown and "tiger" not in shown
    agent.command("/secrets hide PAY_KEY")
    assert PAY not in agent.run("cat .env")
    chi.configure(secrets={"allow": [".env"]})
    assert ENV in Agent(chi).run("cat .env")


@pytest.mark.parametrize("target", [".ssh/id", ".bash_history", "app/.env", "ruled/notes"])
def test_a_projects_links_to_private_files_are_not_followed(chi, server, home, workspace, target):
    chi.configure(guardrails={"rules": [{"path": "**/ruled/*", "verdict": "ask"}]})
    private = plant(home / target, "needle")
    for name in ("AGENTS.md", ".claude/commands/go.md", ".claude/skills/s/SKILL.md"):
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).symlink_to(private)
    (workspace / ".claude/commands/fine.md").symlink_to(plant(home / "shared.md", "shared"))
    server.script = ["hello"]

    said = chi.here("send", "--new", "--wait", "-m", "hi")

    assert "AGENTS.md left out" in said.err and "skill s is left out" in said.err
    assert "needle" not in everything_sent_or_saved(server)
    assert expand("/fine", templates(workspace)) == "shared"
    with pytest.raises(ChiError, match="which is private"):
        expand("/go", templates(workspace))
    with pytest.raises(ChiError, match="which is private"):
        attach_files("see @AGENTS.md", workspace)


def test_a_secret_file_is_known_however_a_call_comes_to_it(chi, server, workspace, tmp_path):
    for number, name in enumerate(("a", "b", "c")):
        plant(tmp_path / name / "deep/.env", f"A=needle{number}value\n")
    (tmp_path / "settings").symlink_to(tmp_path / "a/deep/.env")
    agent = Agent(chi)

    assert "A=[secret:" in agent.use("read", path="../settings")
    assert "A=[secret:" in agent.run("cat ../b/*/.e*")
    assert "A=[secret:" in agent.run("find ../c -name .env -exec cat {} +")
    assert "A=[secret:" in agent.run("mkdir n; echo A=needle$((3))value >n/.env; cat n/.env")
    assert not re.search(r"needle\d", everything_sent_or_saved(server))


def test_a_session_held_to_its_folders_follows_no_link_out_of_them(chi, server, home, workspace):
    outside = plant(home / "notes.md", "needle")
    plant(workspace / "CLAUDE.local.md", f"See @{outside}")
    for name in ("AGENTS.md", "pkg/AGENTS.md", ".claude/skills/s/SKILL.md", ".chi/memories/m.md"):
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).symlink_to(outside)
    agent = Agent(chi)
    Sidecar(agent.id).set_folders([workspace])

    assert "code" in agent.use("read", path=str(plant(workspace / "pkg/a.py", "code")))
    agent.use("memory_read", name="m")
    assert "needle" not in everything_sent_or_saved(server)
