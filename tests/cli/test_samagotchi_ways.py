"""Flags, keys and output that scripts written for samagotchi rely on."""

import json
import re
import socket
import threading

import pytest

from chi.client.creation import fork_session
from chi.client.listing import info
from chi.config.load import Config
from chi.sessions.sidecar import Sidecar
from tests.support.model_server import Reply, call

QUESTION = call("ask_user_question", question="Which?", options=["a", "b"])


def test_a_program_gets_its_list_of_models(chi):
    chi.server.models = ("other", "mock", "qwen3:8b")
    chi.configure(default={"model": "m"}, model_aliases={"m": "mock"})
    assert chi.here("models").out == "mock\nother\ntest:qwen3:8b\nm -> mock\n"
    listed = chi.here("models", "--format", "json", "oth").json
    assert listed.pop("hosts")[0]["host"] == "test"
    assert listed == {
        "default": "mock",
        "default_typed": "m",
        "default_host": "test",
        "models": [{"name": "other", "host": "test", "id": "other"}],
        "aliases": [{"name": "m", "ref": "mock", "host": "test"}],
        "warnings": [],
    }


def test_models_waits_no_longer_than_it_is_told(chi):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        chi.configure(hosts={"test": {"url": f"http://127.0.0.1:{silent.getsockname()[1]}/v1"}})
        result = chi.here("models", "--timeout", "0.05")
    assert result.code == 1 and "gave no answer in 0.05 s" in result.err


def test_a_program_gets_its_shape_of_a_session(chi, monkeypatch):
    folder = Sidecar(chi.new()).path
    recap = "The user was sowing leeks. Beans are next."
    (folder / "recap.json").write_text(json.dumps({"text": recap}))
    usage = {"context": {"used_tokens": 1234, "window_tokens": 10000}}
    (folder / "analytics.json").write_text(json.dumps(usage))
    monkeypatch.setenv("CHI_SESSION_MODEL", "test:other")

    def seen():
        (row,) = chi.here("sessions", "list", "--format", "json").json
        return row["ctx_pct"], row["recap"], chi.here("self", "--model").out

    assert seen() == (12.3, "Sowing leeks.", "test:mock\n")


def test_settings_that_chi_no_longer_has_still_load():
    gone = {
        "output": {"style": "chi"},
        "scaffold_without": "notes",
        "session": {"spare_worker": False},
        "checkpoints": {"max_file_mb": 1},
    }
    assert Config(gone).warnings == []


def test_its_spellings_of_keys_load():
    config = Config(
        {
            "no_interrupt": True,
            "no-default-input": True,
            "recap": {"host": "box"},
            "execute": {"timeout-sec": 7},
            "hosts": {"my-box": {"port": 1}},
        }
    )
    assert config.warnings == [] and list(config.section("hosts")) == ["my-box"]
    assert config.flag("no_interrupt") and config.flag("no_default_input")
    assert (config.text("recap.host_ref"), config.number("execute.timeout_sec")) == ("box", 7)


@pytest.mark.parametrize("words", ["sessions", "sessions prune --test"])
def test_its_command_lines_work(chi, words):
    assert chi.here(*words.split()).code == 0


def test_one_turn_names_its_session_and_takes_a_default_model(chi):
    result = chi.run("-p", "hi", "--non-interactive", "--default-model", "test:other")
    assert result.out == "ok\n" and chi.server.requests[0].json["model"] == "other"
    assert chi.saved(re.fullmatch(r"Session: (\S+)\n", result.err)[1])


def test_a_question_without_a_terminal_can_be_dismissed_from_outside(chi):
    chi.server.script = [QUESTION, "I'll wait."]
    result = chi.run("-p", "choose")
    assert result.code == 3
    words = re.search(r"answer it: chi (answer \S+ --question \S+)", result.err)[1].split()
    assert chi.here(*words, "--dismiss").out == "I'll wait.\n"
    assert "end your turn and wait" in chi.server.requests[-1].last


def test_rows_and_the_cancel_note(chi):
    session = chi.new()
    chi.say(session, "/help")
    assert info(session).title == "/help"

    chi.server.script = [call("task_create", command="sleep 60"), Reply(hold=threading.Event())]
    chi.client.send(session, "> a quote\n\nstart it")
    task = re.search(r"\d{14}-[0-9a-f]{8}", chi.server.wait_for(2).last)[0]
    chi.here("sessions", "cancel", session)
    chi.server.script = [call("task_stop", id=task), "stopped"]
    assert info(session).text == "start it"
    assert f"still running: {task}" in chi.saved(session)["messages"][-1]["content"]
    chi.say(session, "stop it")

    assert info(fork_session(Sidecar(session), title="Aside").id).title == "Aside"


def test_a_note_to_all_skips_test_sessions(chi, monkeypatch):
    with monkeypatch.context() as testing:
        testing.setenv("CI", "1")
        chi.say(chi.new(), "hi")
    assert "no session has a live worker" in chi.here("note", "--all", "-m", "x").err
