"""Hosts, ports, git and signing in the default sandbox, on servers and keys that the test made."""

import os
import re
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import ProxyHandler, build_opener

import pytest

from chi.client.tasks import tasks_that_go_on
from chi.core import paths
from chi.sessions.sidecar import Sidecar
from tests.features.test_sandbox_sessions import confined
from tests.support.agent import answer_as_person, git, has_ended, written_pid
from tests.support.harness import CHI, eventually, is_running
from tests.support.model_server import call

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="127.0.0.2 is Linux's")


class Hello(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"hello")

    def log_message(self, *args):
        pass


@pytest.fixture
def serve(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    servers = []

    def start(address="127.0.0.2"):
        server = ThreadingHTTPServer((address, 0), Hello)
        server.paths, server.host = [], f"{address}:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def repo(workspace, home):
    (home / ".gitconfig").write_text("[user]\nname = t\nemail = t@example.invalid\n")
    git(workspace, "init", "-qb", "main")
    git(workspace, "commit", "-qm", "first", "--allow-empty")
    return workspace


@pytest.mark.parametrize("level", ["bubblewrap", "landlock", "bubblewrap without nsenter"])
def test_a_host_is_asked_about_once_and_the_command_goes_on(
    chi, serve, level, tmp_path, monkeypatch
):
    if "without" in level:
        (tmp_path / "bin").mkdir()
        (tmp_path / "bin/nsenter").symlink_to("/bin/false")
        monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    chi.configure(sandbox={"level": level.split()[0]})
    site, agent = serve(), confined(chi)
    twice = f"curl -s {site.host}/a?b & curl -s --proxytunnel {site.host}/c; wait"

    question = agent.asked("execute", command=twice)
    assert question["text"].startswith(f"curl wants {site.host}\n") and not site.paths
    assert agent.answer("Allow once") == "stdout:\nhellohello\nexit: 0"
    assert sorted(site.paths) == ["/a?b", "/c"]

    agent.asked("execute", command=f"curl -s {site.host} >/dev/null")
    assert f"[sandbox: the user refused {site.host}]\nexit: 0" in agent.answer("Deny")
    assert "exit: 7" in agent.run(f"curl -s --noproxy '*' {site.host}") and len(site.paths) == 2


@pytest.mark.parametrize("ending", ["cancel", "kill"])
def test_a_command_that_waits_for_an_answer_ends_with_its_turn(chi, serve, workspace, ending):
    site, agent = serve(), confined(chi)
    agent.asked("execute", command=f"echo $$ >pid; curl -s {site.host}; sleep 60")
    pid = written_pid(workspace / "pid")
    assert is_running(pid)
    {"cancel": chi.client.cancel, "kill": chi.kill}[ending](agent.id)
    assert has_ended(pid) and not site.paths
    assert "exit: 0" in agent.run("true") and not chi.saved(agent.id)["pending_question"]


def test_a_task_asks_too_and_a_refusal_is_in_its_report(chi, serve):
    site, agent = serve(), confined(chi)
    task = agent.use(
        "task_create", command=f"until [ -e go ]; do sleep .05; done; curl {site.host}"
    )
    wait = "task_wait", {"task_id": task.split()[1]}
    sent = agent.start(("execute", {"command": "touch go"}), wait)
    question = chi.client.wait(sent, timeout=60).question
    answer_as_person(agent.id, question["id"], "Deny")
    assert f"[sandbox: the user refused {site.host}]" in agent.finish(sent)[1]


def test_an_answer_lasts_for_the_session_or_the_project(chi, serve, tmp_path):
    one, two, agent = serve(), serve(), confined(chi)
    for site, answer in ((one, "Allow for this session"), (two, "Allow for this project")):
        agent.asked("execute", command=f"curl -s {site.host}")
        assert "hello" in agent.answer(answer) and "hello" in agent.run(f"curl -s {site.host}")
    assert f"reaches {one.host}" in agent.command("/sandbox")

    later = confined(chi)
    assert "hello" in later.run(f"curl -s {two.host}")
    later.asked("execute", command=f"curl -s {one.host}")
    later.answer("Deny")
    assert f"revoked: {two.host}" in later.command("/guardrails revoke 1")


def test_a_script_is_refused_at_once_and_told_the_setting(chi, server, serve):
    site = serve()
    confined(chi)
    for hosts in ([], ["127.0.0.2"]):
        chi.configure(sandbox={"hosts": hosts})
        server.script = [call("execute", command=f"curl -s {site.host} | tail -c5"), "done"]
        said = chi.run("-p", "go", "--non-interactive").err
        for text in (said, server.requests[-1].last):
            assert bool(re.search(f"{site.host} is not allowed.*sandbox.hosts", text)) == (
                not hosts
            )
    assert site.paths == ["/"]


def test_the_users_own_proxy_and_local_servers_are_reached(chi, serve, monkeypatch):
    upstream, database = serve(), serve("127.0.0.1")
    monkeypatch.setenv("http_proxy", f"http://{upstream.host}")
    chi.configure(sandbox={"hosts": ["*.example.test"]})
    agent = confined(chi)
    assert "hello" in agent.run("curl -s http://a.example.test/x")
    assert upstream.paths == ["http://a.example.test/x"]
    question = agent.asked("execute", command=f"curl -s {database.host}")
    assert question["header"] == f"Allow localhost:{database.server_port}?"
    assert "hello" in agent.answer("Allow once")


@pytest.mark.parametrize("level", ["bubblewrap", "landlock"])
def test_the_user_reaches_a_tasks_server_even_after_the_worker(chi, workspace, serve, level):
    chi.configure(sandbox={"level": level})
    (workspace / "page").write_text("served")
    agent, fetch = confined(chi), build_opener(ProxyHandler({})).open
    serving = f"echo $$ >pid; exec {sys.executable} -uISm http.server 0 --bind 127.0.0.1"
    task = agent.use("task_create", command=serving).split()[1]
    try:
        report = agent.use("task_wait", task_id=task, done_pattern="Serving")
        url = re.search(r"address: (\S+)", report)[1]
        assert fetch(f"{url}/page").read() == b"served"
        chi.client.stop(agent.id)
        assert fetch(f"{url}/page").read() == b"served" and Sidecar(agent.id).temp.exists()
        assert url in tasks_that_go_on(agent.id)[1]
        assert "served" in agent.run(f"curl -s {url}/page")
        assert re.match(f"{task}  running .*{url}", agent.command("/tasks"))
    finally:
        pid, stopped = written_pid(workspace / "pid"), agent.command("/tasks stop")
    assert stopped.startswith(f"stopped {task}") and has_ended(pid)
    with pytest.raises(OSError, match="refused"):
        fetch(url)


def test_nothing_of_a_deleted_session_stays(chi, server, workspace):
    (workspace / ".env").write_text("PAY_KEY=pay9Xk2-value\n")
    other, agent = confined(chi), confined(chi)
    other.run("touch $TMPDIR/a")
    server.script = [call("task_create", command="cat .env; echo $$ >pid; exec sleep 60"), "done"]
    chi.say(agent.id, "quokka")
    pid = written_pid(workspace / "pid")
    (log,) = paths.state_dir().glob("tasks/*/*/output.log")
    assert eventually(log.read_text).startswith("PAY_KEY=[secret:")
    chi.client.stop(other.id)
    assert not Sidecar(other.id).temp.exists(), "another session's task is no reason to keep it"
    assert agent.id[:8] in chi.here("sessions", "list").out
    assert agent.id[:8] in chi.here("sessions", "search", "quokka").out

    assert chi.here("sessions", "delete", "--force", agent.id).code == 0

    assert has_ended(pid) and not log.exists() and not Sidecar(agent.id).temp.exists()
    kept = filter(os.path.isfile, paths.state_dir().rglob("*"))
    assert [path for path in kept if b"quokka" in path.read_bytes()] == []


def test_what_was_stopped_is_told_whatever_the_exit(chi, home, workspace, tmp_path):
    chi.configure(guardrails={"rules": [{"path": "**/.env", "verdict": "deny"}]})
    for path in (home / ".bash_history", workspace / ".env"):
        path.write_text("PORT=needle")
    agent = confined(chi)
    with chi.client.events(agent.id) as events:
        assert "can be written" in agent.run(f"touch {tmp_path}/out 2>/dev/null; true")
        assert "can be written" in next(at.text for at in events if at.type == "notice")
    assert "is hidden" in agent.run("cat ~/.bash_history 2>/dev/null; sleep 60", timeout=1)
    assert "config.yml is hidden" in agent.run(f"{CHI} self")
    denied = agent.run("grep -rn PORT .")
    assert ".env is hidden" in denied and "PORT=" not in denied


def test_everyday_git_is_whole_or_asked_about(chi, repo, tmp_path):
    (repo / "hooks").mkdir()
    for branch in ("main", "same", "other"):
        git(repo, "switch", "-qC", branch)
        (repo / "hooks/note").write_text("new" if branch == "other" else "old")
        git(repo, "add", ".")
        git(repo, "commit", "-qm", branch, "--allow-empty")
    git(repo, "switch", "-q", "main")
    git(repo, "clone", "-q", "--bare", ".", tmp_path / "origin")
    git(repo, "branch", "-qD", "same")
    git(repo, "config", "core.hooksPath", "hooks")
    git(repo, "worktree", "add", "-q", "--detach", tmp_path / "linked")
    agent = confined(chi)

    agent.run(f"git remote add origin {tmp_path}/origin && git fetch -q")
    assert "[sandbox" not in agent.run("git switch same && git status -sb | head -1")
    assert git(repo, "rev-parse", "--abbrev-ref", "@{u}") == "origin/same\n"
    assert "exit: 0" in agent.run("git sparse-checkout set hooks")
    assert git(repo, "config", "core.sparseCheckout") == "true\n"
    for command, why in {
        "git switch other": "the project's hooks",
        f"git worktree remove {tmp_path}/linked": "another worktree",
        "git push -q origin HEAD:new": "another repository",
        "git config core.pager cat": "can run programs",
    }.items():
        assert why in agent.asked("execute", command=command)["text"]
        assert "exit: 0" in agent.answer("Allow once")
    assert (repo / "hooks/note").read_text() == "new" and not (tmp_path / "linked").exists()

    (repo / "script").write_text("git config core.editor planted")
    git(repo, "config", "alias.sneak", "!sh script")
    assert "was put back" in agent.run("git branch a && git sneak")
    assert "planted" not in (repo / ".git/config").read_text()


@pytest.mark.parametrize("kind", ["ssh", "openpgp"])
def test_a_signed_commit_takes_one_question(chi, repo, home, kind, monkeypatch, tmp_path_factory):
    if not shutil.which("gpg" if kind == "openpgp" else "ssh-keygen"):
        pytest.skip("the program that signs is not installed")
    monkeypatch.setenv("GNUPGHOME", str(tmp_path_factory.mktemp("g")))
    (home / ".ssh").mkdir()
    key = str(home / ".ssh/id") if kind == "ssh" else "t@example.invalid"
    make = ["gpg", "--batch", "--passphrase", "", "--quick-gen-key", key, "ed25519"]
    if kind == "ssh":
        make = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key]
    try:
        subprocess.run(make, check=True, capture_output=True)
        for setting in (("gpg.format", kind), ("user.signingkey", key), ("commit.gpgsign", "1")):
            git(repo, "config", *setting)
        agent, commit = confined(chi), "git commit -q --allow-empty -m Signed"
        assert 'sign "Signed" with your key' in agent.asked("execute", command=commit)["text"]
        assert "the user refused signing" in agent.answer("Deny")
        agent.asked("execute", command=f"{commit} && {commit}")
        assert "exit: 0" in agent.answer("Allow once")
        if kind == "ssh":
            (home / "signers").write_text("t " + (home / ".ssh/id.pub").read_text())
        git(repo, "-c", f"gpg.ssh.allowedSignersFile={home}/signers", "verify-commit", "HEAD")
    finally:
        if kind == "openpgp":
            subprocess.run(["gpgconf", "--kill", "gpg-agent"], check=True)
