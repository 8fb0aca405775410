import re
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from chi.memory.scopes import Scope
from tests.support.harness import CHI
from tests.support.memories import put
from tests.support.model_server import Reply, run

KEY = "sk-a-key-that-must-not-show"


def table(text):
    return dict(re.split("  +", line, maxsplit=1) for line in text.strip().split("\n"))


def problems(result):
    """Detail and fix by check."""
    found = {}
    for check in result.json["checks"]:
        if not check["ok"]:
            assert check["fix"]
            found[check["check"]] = (
                found.get(check["check"], "") + f"{check['detail']} => {check['fix']}\n"
            )
    assert (result.code, result.json["ok"]) == ((1, False) if found else (0, True))
    return found


def check(chi, **options):
    return chi.run("self", "--check", "--format", "json", **options)


@pytest.fixture
def silent_port():
    """It accepts connections, and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


def test_the_rows(chi, server, workspace):
    chi.configure(
        default={"model": "fast"},
        model_aliases={"fast": "test:Mock-8B"},
        hosts={"test": {"api_key_env": "TEST_KEY", "thinking": "low"}},
        memory={"index_warn_tokens": 50},
    )
    server.pages["/props"] = {
        "model_alias": "served-8b",
        "build_info": "b1",
        "default_generation_settings": {"n_ctx": 8192},
    }
    env = {"TEST_KEY": KEY}

    result, as_json = chi.run("self", env=env), chi.run("self", "--format", "json", env=env)

    rows = table(result.out)
    assert list(rows)[:3] == ["version", "source", "config"]
    assert [label.replace(" ", "_") for label in rows] == list(as_json.json)
    assert re.fullmatch(
        r"system ~\d+ tokens \(\d lines, over 50\), project ~6 tokens \(1 line\)",
        rows["memory index"],
    )
    assert rows.items() >= {
        ("config", f"{chi.config_dir}/config.yml"),
        ("hooks dir", f"{chi.config_dir}/hooks"),
        ("project memories", str(Scope.project(workspace).folder)),
        ("sessions", str(chi.sessions_dir)),
        ("model", "test:Mock-8B (default)"),
        ("model key", "mock-8b"),
        ("model notes", "system/model_notes_small"),
        ("host", f"test {server.url} as Mock-8B"),
        ("api key", "TEST_KEY (set)"),
        ("loop", "chat (api: openai)"),
        ("thinking", "low (hosts.test)"),
        ("served model", "served-8b"),
        ("context window", "8192 (server)"),
    }
    assert "guardrails " in rows["bundles"]
    assert as_json.json["context_window"] == {"tokens": 8192, "source": "server"}
    assert KEY not in result.out + as_json.out
    assert chi.run("self", "--model").out == "test:Mock-8B\n"
    assert server.requests == []


def test_without_a_config(chi):
    (chi.config_dir / "config.yml").unlink()
    rows = table(chi.run("self").out)
    assert rows["config"].endswith(" (missing)")
    assert (rows["model"], rows["host"]) == ("(not configured)", "-")
    assert chi.run("self", "--model")[:2] == (1, "")
    assert list(problems(check(chi))) == ["model"]


def test_inside_a_session_it_describes_that_session(chi, server):
    chi.configure(sandbox=False)
    server.script = [run(f"{CHI} self"), "done"]
    session = chi.new(model="test:other")
    chi.say(session, "Which model are you?")
    assert f"test:other (this session {session[:8]}; default test:mock)" in server.requests[1].last


def test_a_sound_setup_has_no_problems(chi):
    chi.say(chi.new(), "Hi")
    result = chi.run("self", "--check")
    assert (result.code, result.out.split("\n")[-2]) == (0, "No problems found.")


def test_settings_that_fail_only_in_use_are_found(chi, workspace):
    (workspace / "file").touch()
    servers = {"a": {"command": "sh", "cwd": "nowhere"}, "b": {"command": "python3 gone.py"}}
    chi.configure(
        hosts={"box": {"port": 1, "enabled": False}},
        recap={"host_ref": "nosuch"},
        model_aliases={"big": "gone:org/m", "resting": "box:m"},
        broadcast={"ticket_pattern": "("},
        log={"file": str(workspace / "file/x.log")},
        bundles={"mcp": {"servers": servers}},
    )
    result = chi.here("self", "--check")
    causes = ("'nosuch'", "alias big", "ticket_pattern", "log.file", "no folder", "no file")
    assert result.code == 1 and [cause for cause in causes if cause not in result.out] == []
    assert "resting" not in result.out


@pytest.mark.parametrize(
    ("reply", "code"),
    [(Reply(status=404), 1), (Reply(raw="<html>"), 1), (Reply("no messages", status=400), 0)],
)
def test_a_server_without_a_list_must_have_the_api(chi, server, reply, code):
    server.pages["/v1/models"], server.script = {}, [reply]
    result = chi.here("self", "--check")
    assert (result.code, "has no model API" in result.out) == (code, bool(code))
    assert server.requests[-1].json == {"model": "mock"}


def test_each_problem_comes_with_its_fix(chi, workspace):
    project = Scope.project(workspace)
    chi.configure(
        default={"model": "test:mokc", "modle": "x"},
        context={"window_tokens": 1000},
        memory={"index_warn_tokens": 200},
        memories=["absent"],
        guardrails={"rules": [{"id": "r", "command": "(", "verdict": "ask"}]},
    )
    put(project, "model_notes_bad", "Be brief")
    put(project, "model_notes_long", "models: *\n" + "x" * 1501)
    put(project, "latin", b"caf\xe9")
    put(project, "skills/bare/SKILL", "Steps")
    put(project, "index", "x" * 1000)
    chi.sessions_dir.mkdir(parents=True)
    chi.sessions_dir.chmod(0o755)
    (chi.sessions_dir / "torn.json").write_text("{")

    found = problems(check(chi))

    expected = {
        "config": ["did you mean 'default.model'", "every tool call is denied"],
        "model": ["did you mean 'mock'?"],
        "context window": ["1000 tokens", "larger window"],
        "permissions": [f"chmod 700 {chi.sessions_dir}"],
        "model notes": ["=> start it with a line like", "1501 characters"],
        "memories": ["=> save it as UTF-8", "has no description", "'absent' not found"],
        "index sizes": ["the project index", "over 200"],
        "sessions": ["torn.json is corrupt", "chi sessions delete torn"],
    }
    assert list(found) == list(expected)
    assert [text for name in found for text in expected[name] if text not in found[name]] == []


def test_a_broken_config_is_one_problem(chi):
    (chi.config_dir / "config.yml").write_text("default:\n\tmodel: x\n")
    found = problems(check(chi))
    assert list(found) == ["config"]
    assert "line 2" in found["config"]
    assert chi.run("self")[:2] == (1, "")


def test_a_dead_host_and_a_missing_key(chi, silent_port):
    url = f"http://127.0.0.1:{silent_port}/v1"
    chi.configure(hosts={"test": {"url": f"{url}?key={KEY}", "api_key_env": "TEST_KEY"}})

    silent = check(chi, env={"TEST_KEY": KEY})

    assert "gave no answer" in problems(silent)["host"]
    assert KEY not in silent.out + silent.err
    assert problems(check(chi)) == {
        "key": "TEST_KEY is not set => export TEST_KEY with the key of 'test'\n"
    }


class RefusingHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(401)
        self.end_headers()
        self.wfile.write(f"bad key: {self.headers['Authorization']}".encode())


def test_a_refused_key_is_not_repeated(chi):
    with HTTPServer(("127.0.0.1", 0), RefusingHandler) as refusing:
        url = f"http://127.0.0.1:{refusing.server_port}/v1"
        chi.configure(hosts={"test": {"url": url, "api_key_env": "TEST_KEY"}})
        threading.Thread(target=refusing.serve_forever, args=(0.02,), daemon=True).start()
        try:
            result = check(chi, env={"TEST_KEY": KEY})
        finally:
            refusing.shutdown()

    assert problems(result)["key"].endswith("=> put a valid key in TEST_KEY\n")
    assert KEY not in result.out + result.err


def test_a_remote_host_is_not_asked_without_check(chi, silent_port):
    chi.configure(hosts={"test": {"url": f"http://127.0.0.1:{silent_port}/v1", "remote": True}})
    rows = table(chi.run("self").out)
    assert rows["served model"] == "reported per turn (remote host)"
    assert rows["context window"] == "128000 (default; the server's n_ctx wins at runtime)"
