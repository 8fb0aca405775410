"""A first run with no config: discovery, the menu and the embedded host."""

import fcntl
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler
from urllib.parse import urlsplit

import pexpect
import pytest
import yaml

from chi.config.hosts import resolve_model
from chi.config.load import load_config
from chi.core import paths
from chi.core.errors import ChiError, ModelError
from chi.core.files import read_json_object
from chi.core.ids import new_id
from chi.core.messages import Message
from chi.models.embedded.files import PRESETS, EngineFiles, model_path
from chi.models.embedded.lease import running_pid, stop_engines
from chi.models.setup.first_run import choose_model
from chi.models.setup.probe import offline_info
from chi.sessions import store
from chi.sessions.record import Record
from tests.support.harness import CHI, eventually, is_running
from tests.support.long_chat import write_yes_model
from tests.support.model_calls import Caller
from tests.support.model_server import ModelServer, Reply
from tests.support.real_model import embedded_tiny
from tests.support.serving import serving

FRANCE = "What is the capital of France?"


@pytest.fixture
def fresh(chi):
    """chi with no config.yml."""
    (chi.config_dir / "config.yml").unlink()
    return chi


@pytest.fixture
def closed_port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield unused.getsockname()[1]


@pytest.fixture
def tiny():
    with embedded_tiny() as file:
        yield file


@pytest.fixture
def empty_hub(tiny, home, monkeypatch):
    """A hub that has no model, in place of the real one."""
    with ModelServer() as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_HOME", str(home / "hf"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield


def chosen(name=None):
    said = []
    return choose_model(load_config(), name, interactive=False, say=said.append), said


def terminal(*arguments):
    return closing(pexpect.spawn(CHI, list(arguments), encoding="utf-8", timeout=60))


def test_a_running_server_is_used_and_named(fresh, server, closed_port, monkeypatch):
    monkeypatch.setenv("CHI_DISCOVERY_PORTS", f"{closed_port},{server.port}")
    server.models = ["nomic-embed-text", "big:cloud", "qwen3:8b"]

    result = fresh.run("send", "--new", "--wait", "--format", "json", "-m", "hi")

    assert result.json["model"] == f"local-{server.port}:qwen3:8b"
    assert f"127.0.0.1:{server.port}" in result.err
    monkeypatch.setenv("CHI_DISCOVERY_PORTS", "off")
    fresh.client.stop(result.json["session_id"])
    assert fresh.say(result.json["session_id"], "again") == "ok"
    assert [request.json["model"] for request in server.requests] == ["qwen3:8b"] * 2
    assert not paths.config_file().exists()


def test_a_bare_name_finds_the_server_that_lists_it(server, monkeypatch):
    with ModelServer(models=["wanted:latest"]) as other:
        monkeypatch.setenv("CHI_DISCOVERY_PORTS", f"{server.port} {other.port}")

        assert chosen("wanted")[0].name == f"local-{other.port}:wanted:latest"


def test_a_configured_host_comes_first_and_its_failure_is_not_papered_over(chi, server):
    chi.configure(default={"model": None})
    assert chosen()[0].name == "test:mock"

    server.close()
    with pytest.raises(ChiError, match=r"default\.model is not set, and .* refused"):
        chosen()


def test_bad_ports_and_bad_files_are_named(workspace, monkeypatch):
    (workspace / "text.gguf").write_text("not a model")
    with pytest.raises(ChiError, match=r"text\.gguf is not a GGUF"):
        chosen(f"embedded:{workspace}/text.gguf")
    with pytest.raises(ChiError, match="no model file at"):
        chosen(f"embedded:{workspace}/gone.gguf")
    monkeypatch.setenv("CHI_DISCOVERY_PORTS", "8o80")
    with pytest.raises(ChiError, match=r"discovery\.ports must list ports"):
        chosen()


class OneFileHub(BaseHTTPRequestHandler):
    FILE = b"GGUF and no more"

    def do_HEAD(self):
        self.send_response(200 if self.path == "/org/repo/resolve/main/m.gguf" else 404)
        for header in (("ETag", '"e"'), ("X-Repo-Commit", "c" * 40)):
            self.send_header(*header)
        self.send_header("Content-Length", len(self.FILE))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.FILE)


def test_a_hub_file_is_downloaded_once_and_a_broken_one_is_explained(chi, home, monkeypatch):
    with serving(OneFileHub) as url:
        for name, value in (("HF_ENDPOINT", url), ("HF_HOME", f"{home}/hf"), ("no_proxy", "*")):
            monkeypatch.setenv(name, value)
        session = chi.new()
        assert "set to" in chi.say(session, "/model embedded:org/repo/m.gguf")

    assert model_path("org/repo/m.gguf").read_bytes() == OneFileHub.FILE
    assert chosen("embedded:org/repo/m.gguf")[1] == []
    assert "embedded engine could not start" in chi.ask(session, "hi").detail


def test_the_menu_takes_a_url_and_saves_it(fresh, server, closed_port):
    server.models, server.script = ["first", "second"], [Reply("It works.")]
    with terminal("--no-shared", "-p", "hi") as screen:
        screen.expect(r"2\.5 GB.*710 MB.*Model \[1\]:")
        for answer, reaction in (("7", "from 1 to 2"), (f"127.0.0.1:{closed_port}", "refused")):
            screen.sendline(answer)
            screen.expect(reaction)
        screen.sendline(server.url)
        screen.expect("Which model")
        screen.sendline("2")
        screen.expect("It works")

    assert yaml.safe_load(paths.config_file().read_text()) == {
        "hosts": {"local": {"url": server.url, "api": "openai"}},
        "default": {"model": "local:second"},
    }


@pytest.mark.real_model
class TestEmbedded:
    def test_a_script_gets_tiny_and_one_line_about_it(self, fresh, tiny, server):
        # A remote host is never picked, even with its key at hand.
        paths.config_file().write_text(f"hosts: {{far: {{url: '{server.url}', remote: true}}}}")
        asking = ("--no-tools", "-p", FRANCE, "--non-interactive")
        result = fresh.run(*asking, env={"OPENAI_API_KEY": "x" * 20})

        assert (result.code, "Paris" in result.out, server.requests) == (0, True, [])
        line, _session = result.err.splitlines()
        assert "embedded:tiny is a small model" in line and "--model" in line

        files = EngineFiles.of(tiny)
        engine, state = running_pid(files), read_json_object(files.state)
        sending = ("send", "--new", "--no-tools", "--wait", "--format", "json")
        answer = fresh.run(*sending, "-m", FRANCE).json
        assert (answer["model"], "Paris" in answer["text"]) == ("embedded:tiny", True)
        assert "Rome" in fresh.say(answer["session_id"], "What is the capital of Italy?")
        assert running_pid(files) == engine

        address = urlsplit(state["url"])
        with closing(HTTPConnection(address.netloc)) as stranger:
            stranger.request("POST", "/v1/chat/completions", "{}")
            assert (address.hostname, stranger.getresponse().status) == ("127.0.0.1", 401)
        holders = [
            file
            for file in paths.state_dir().rglob("*")
            if file.is_file() and state["key"].encode() in file.read_bytes()
        ]
        assert holders == [files.state] and files.state.stat().st_mode & 0o077 == 0

        assert fresh.run("models", "--stop-embedded").out == "stopped 1 engine\n"
        assert "Paris" in fresh.say(answer["session_id"], FRANCE)

    def test_a_session_of_an_earlier_tiny_fetches_todays_and_goes_on(self, fresh, home, workspace):
        cached = home / "hub" / f"models--{PRESETS['tiny'].repo.replace('/', '--')}"
        for folder in ("refs", f"snapshots/{'0' * 40}"):
            (cached / folder).mkdir(parents=True)
        (cached / "refs/main").write_text("0" * 40)
        write_yes_model(cached / "snapshots" / ("0" * 40))
        said = [Message("user", FRANCE, turn_id=new_id()), Message("model", "Paris.")]
        messages = [Message("system", "You are a helpful assistant."), *said]
        record = Record(new_id(), "embedded:tiny", str(workspace), messages=messages)
        record.chi["tools"] = []  # This stand-in can say nothing but "Yes".
        old = store.create(record)

        offline = {"HF_HUB_CACHE": str(home / "hub"), "HF_HUB_OFFLINE": "1"}
        try:
            result = fresh.run("--resume", old.id, "-p", "Sure?", "--non-interactive", env=offline)
        finally:
            stop_engines()

        assert (result.code, result.out) == (0, "Yes\n")
        assert "downloading ibm-granite/granite-4.0-350m" in result.err
        assert [each["content"] for each in fresh.saved(old.id)["messages"][1:3]] == [
            FRANCE,
            "Paris.",
        ]

    def test_tinys_size_is_the_same_by_its_preset_its_file_and_its_server(self, tiny):
        with Caller("http://unused", model=f"embedded:{tiny}") as model:
            in_file = offline_info(model.config, resolve_model(model.config, f"embedded:{tiny}"))
            assert in_file.parameters == model.info().parameters == PRESETS["tiny"].parameters

    def test_sessions_that_start_together_share_one_engine_which_leaves_when_idle(self, tiny):
        def engine_that_answered(_):
            settings = {"embedded": {"idle_minutes": 0.002}, "model": f"embedded:{tiny}"}
            with Caller("http://unused", **settings) as model:
                assert model.ask(max_tokens=2).usage.completion_tokens
                return running_pid(EngineFiles.of(tiny))

        files = EngineFiles.of(tiny)
        files.folder.mkdir(parents=True)
        with files.in_use.open("w") as in_use, ThreadPoolExecutor(3) as threads:
            fcntl.flock(in_use, fcntl.LOCK_SH)  # So that no pause counts as idle.
            (engine,) = set(threads.map(engine_that_answered, range(3)))

        eventually(lambda: not is_running(engine))

    def test_llama_server_on_path_is_preferred_and_its_failure_is_explained(
        self, tiny, workspace, monkeypatch
    ):
        program = workspace / "llama-server"
        script = f'echo "$*" > {workspace}/arguments; echo "error: key of ${{#LLAMA_API_KEY}}"'
        program.write_text(f"#!/bin/sh\n{script}\n")
        program.chmod(0o755)
        monkeypatch.setenv("PATH", f"{workspace}{os.pathsep}{os.environ['PATH']}")
        explained = pytest.raises(ModelError, match="could not start: error: key of 32")
        with Caller("http://unused", model="embedded:tiny") as model, explained:
            model.ask()

        arguments = (workspace / "arguments").read_text()
        assert "--host 127.0.0.1" in arguments and "--api-key" not in arguments

    def test_when_the_hub_refuses_tiny_is_offered(self, fresh, empty_hub):
        result = fresh.run("-p", "hi", "--non-interactive", "--model", "embedded:default")
        assert result.code == 1
        assert "could not download" in result.err and "--model embedded:tiny" in result.err

        with terminal("--no-shared", "--no-tools", "-p", FRANCE) as screen:
            screen.expect(r"Model \[1\]:")
            screen.sendline("")
            screen.expect("could not download.*instead")
            screen.sendline("")
            screen.expect("Paris")

        assert load_config().text("default.model") == "embedded:tiny"
