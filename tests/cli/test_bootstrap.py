"""`chi bootstrap` and `chi models`."""

import json
import socket
from contextlib import closing
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace

import pexpect
import pytest
import yaml

from chi.config.hosts import resolve_model
from chi.config.load import load_config
from chi.core import paths
from chi.core.files import write_atomic
from chi.models.setup.bootstrap import name_for, urls_for
from tests.support.harness import CHI, in_process
from tests.support.model_server import ModelServer, Reply
from tests.support.serving import serving


def run(*arguments, command="bootstrap"):
    """The exit code, and all that was said."""
    code, out, err = in_process(command, *arguments)
    return code, out + err


def saved():
    return yaml.safe_load(paths.config_file().read_text())


def test_a_scan_makes_a_config_that_works(chi, server):
    paths.config_file().unlink()
    server.pages["/props"] = {"build_info": "b1"}

    result = chi.run("bootstrap", env={"CHI_DISCOVERY_PORTS": str(server.port)})

    assert result.code == 0
    assert "llama.cpp" in result.out and "test: answered in " in result.out
    assert server.requests[0].json["max_tokens"] == 16 and server.requests[0].json["tools"]
    assert saved() == {
        "hosts": {"local": {"url": server.url, "api": "openai"}},
        "default": {"model": "local:mock"},
    }
    assert chi.say(chi.new(), "hi") == "ok"


def test_an_existing_config_keeps_its_lines_and_gets_a_backup(server):
    before = "# mine\ndefault: {model: a}  # keep\nhosts:\n  local: {port: 1}\n"
    write_atomic(paths.config_file(), before)

    code, said = run(f"127.0.0.1:{server.port}", "--dry-run", "--no-test")
    assert (code, server.url in said, paths.config_file().read_text()) == (0, True, before)

    assert run(f"localhost:{server.port}", "--no-test")[1].endswith("--model local2:mock\n")
    after = paths.config_file().read_text()
    assert after.startswith(before) and "local2" in saved()["hosts"]

    assert "has this server already" in run(f"{server.url}/chat/completions", "--no-test")[1]
    assert paths.config_file().read_text() == after
    assert paths.config_file().with_suffix(".yml.bak").read_text() == before
    assert server.requests == []


def test_a_first_host_does_not_take_over_a_bare_default_model(server):
    write_atomic(paths.config_file(), "default: {model: mine}\nserver: {port: 1}\n")
    run(server.url, "--no-test", "--name", "new")

    assert resolve_model(load_config(), "mine").host.address == "localhost:1"


def test_a_failed_test_still_writes_the_config(server, monkeypatch):
    monkeypatch.setenv("MY_KEY", "sk-0123456789")
    server.script = [Reply("no room", status=500)]

    code, said = run(server.url, "--key-env", "MY_KEY")

    assert (code, "no room" in said, len(server.requests)) == (1, True, 1)
    assert saved()["hosts"]["local"]["api_key_env"] == "MY_KEY"
    assert "sk-0" not in paths.config_file().read_text()


def test_what_stops_it_writes_nothing(server, monkeypatch):
    with ModelServer(models=["a", "b"]) as several, socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        cases = [
            ([], 1, "no model server answers"),
            ([unused.getsockname()[1]], 1, "refused the connection"),
            ([several.url], 2, "--model ID: a, b"),
            (["ftp://box"], 2, "needs an address"),
            ([server.url, "--name", "a:b"], 2, "--name takes"),
            ([server.url, "--key-env", "sk-pasted"], 2, "not the key itself"),
            ([server.url, "--key-env", "UNSET_KEY"], 1, "UNSET_KEY"),
        ]
        for arguments, code, complaint in cases:
            result = run(*arguments)
            assert (result[0], complaint in result[1]) == (code, True), result
        monkeypatch.setenv("CHI_DISCOVERY_PORTS", f"{server.port},{several.port}")
        assert run()[0] == 2

    assert not paths.config_file().exists()


class LlamaWithKey(BaseHTTPRequestHandler):
    """Like llama.cpp, it lists its model to anyone."""

    def do_GET(self):
        allowed = self.path == "/v1/models" or self.headers["Authorization"] == "Bearer right-key"
        self.send_response(200 if allowed else 401)
        self.end_headers()
        self.wfile.write(b'{"build_info": "b", "data": [{"id": "m", "owned_by": "llamacpp"}]}')


def test_a_server_that_wants_a_key_says_how_to_give_one(monkeypatch):
    with serving(LlamaWithKey) as url:
        code, said = run(url, "--no-test")
        assert (code, "--key-env VAR" in said) == (2, True)
        for key, code in (("wrong-key", 1), ("right-key", 0)):
            monkeypatch.setenv("MY_KEY", key)
            assert run(url, "--no-test", "--key-env", "MY_KEY")[0] == code


def test_a_terminal_is_asked_for_the_model_and_offered_dev(server):
    server.models = ["a", "b"]
    with closing(pexpect.spawn(CHI, ["bootstrap", server.url], encoding="utf-8")) as screen:
        screen.expect("Which model")
        screen.sendline("b")
        screen.expect("`dev`")
        screen.sendline("y")
        screen.expect("Installed dev.*next: chi")

    assert saved()["default"]["model"] == "local:b"


@pytest.mark.parametrize(
    ("target", "urls", "name"),
    [
        ("box", ["http://box:8080/v1"], "lan"),
        ("10.0.0.2:81", ["http://10.0.0.2:81/v1"], "lan"),
        (
            "llm.example.com",
            ["https://llm.example.com/v1", "http://llm.example.com:8080/v1"],
            "example",
        ),
        ("https://api.example.co.uk/ai/", ["https://api.example.co.uk/ai"], "example"),
        ("OpenRouter", ["https://openrouter.ai/api/v1"], "openrouter"),
    ],
)
def test_targets(target, urls, name):
    assert (urls_for(target), name_for(urls[0])) == (urls, name)


def test_models_lists_each_host_and_fails_when_all_are_down(chi, server, monkeypatch):
    terminal = SimpleNamespace(stdout=SimpleNamespace(isatty=lambda: True))
    monkeypatch.setattr("chi.cli.models.sys", terminal)
    server.models = ["mock", *(f"m{number}" for number in range(24))]

    code, said = run(command="models")
    assert code == 0
    assert "* test:mock" in said and "and 5 more" in said and "embedded:tiny" in said
    assert run("TEST:M", command="models")[1].count("test:m") == 25
    assert len(json.loads(run("--format", "json", command="models")[1])["models"]) == 25

    with ModelServer() as other:
        chi.configure(hosts={"other": {"url": other.url}})
        server.close()
        code, said = run(command="models")
    assert (code, "other:mock" in said, "refused the connection" in said) == (0, True, True)
    code, said = run(command="models")
    assert (code, "refused the connection" in said) == (1, True)
