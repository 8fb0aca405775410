import json
import os
import plistlib
import shutil
import signal
import subprocess
import sys

import pytest
from PIL import Image

from chi.client import web_access
from chi.core.files import locked
from chi.services.desktop import clips
from tests.support.harness import eventually, is_running
from tests.support.plugins import write_files


@pytest.fixture
def entry(home):
    return home / ".local/share/applications/chi-send.desktop"


def program(folder, name, script):
    write_files(folder, {name: f"#!/bin/sh\n{script}\n"})
    (folder / name).chmod(0o755)
    return folder / name


def test_the_launcher_is_installed_renewed_and_removed(chi, entry, monkeypatch):
    def state():
        return chi.here("desktop", "status").out.partition("\n")[0].partition(";")[0]

    def updated(*flags):
        lines = chi.here("update", "--no-chi", *flags).out.splitlines()
        return [line.split(maxsplit=3)[3] for line in lines if line.startswith("desktop")]

    assert (state(), updated()) == ("launcher: not installed", [])
    assert chi.here("desktop", "upgrade").code == 1
    assert chi.here("desktop", "install", "--login").code == 0
    assert (state(), updated()) == ("launcher: up to date", ["up to date"])

    monkeypatch.setattr(sys, "executable", "/moved/python")
    assert (updated("--no-desktop"), updated("--dry-run")) == ([], ["would upgrade"])
    chi.configure(update={"desktop": False})
    assert (updated(), state()) == ([], "launcher: outdated")
    chi.configure(update={"desktop": True})
    assert updated() == ["upgraded"]
    assert '"/moved/python"' in (chi.home / ".config/autostart/chi-web.desktop").read_text()

    entry.write_text(entry.read_text() + "Keywords=mine\n")
    assert updated() == ["edited, so left alone"]
    for verb in ("install", "upgrade", "uninstall"):
        assert "--force" in chi.here("desktop", verb).err
    assert chi.here("desktop", "upgrade", "--force").code == 0
    assert chi.here("desktop", "uninstall").code == 0
    assert list(chi.home.rglob("*.desktop")) == []


def test_an_outdated_chi_web_is_named(chi):
    with locked(mark := web_access.servers_dir() / "1"):
        mark.write_text(json.dumps({"url": "http://127.0.0.1:1/", "pid": 77, "version": "0.0.1"}))
        assert "outdated: kill 77" in chi.here("update", "--no-chi").out
    assert "chi web" not in chi.here("update", "--no-chi").out


@pytest.mark.skipif(not shutil.which("gio"), reason="needs GLib's gio")
def test_a_desktop_can_run_the_entry_whatever_its_path_holds(chi, entry, tmp_path, monkeypatch):
    python = program(tmp_path / 'a $b "c" 100% \\d', "python", 'echo "$@" > "$HOME/ran"')
    monkeypatch.setattr(sys, "executable", str(python))
    chi.here("desktop", "install")

    subprocess.run(["gio", "launch", entry], check=True)

    ran = chi.home / "ran"
    assert eventually(lambda: ran.exists() and ran.read_text()) == "-P -m chi desktop open\n"


def test_the_quick_action_pipes_the_selection(chi, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "executable", str(program(tmp_path / "a 'b", "py", 'echo "$@"; cat')))
    monkeypatch.setattr(sys, "platform", "darwin")

    assert "untested" in chi.here("desktop", "install").out

    [workflow] = chi.home.glob("Library/Services/*/Contents/document.wflow")
    action = plistlib.loads(workflow.read_bytes())["actions"][0]["action"]["ActionParameters"]
    monkeypatch.setenv("SHELL", "/bin/sh")
    said = subprocess.check_output(action["COMMAND_STRING"], shell=True, input=b"text")
    assert said.endswith(b"-P -m chi desktop open --stdin\ntext")
    chi.here("desktop", "uninstall")
    assert list(chi.home.glob("Library/Services/*")) == []


def test_the_selection_comes_before_the_clipboard(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(program(tmp_path, "xclip", 'echo "$3"').parent))
    monkeypatch.setenv("DISPLAY", ":99")

    assert clips.selected_text() == "primary\n"
    assert clips.selected_text(clipboard_only=True) == "clipboard\n"
    program(tmp_path, "xclip", '[ "$3" = clipboard ] && echo copied')
    assert clips.selected_text() == "copied\n"


def test_opening_starts_chi_web_and_keeps_the_text_out_of_the_link(chi, tmp_path):
    chi.configure(web={"port": 0})
    browser = program(tmp_path, "browser", 'echo "$1" > "$HOME/link"')
    try:
        result = chi.run(
            "desktop", "open", "--stdin", stdin="secret", env={"BROWSER": str(browser)}
        )
    finally:
        if server := web_access.running_server():
            os.kill(server["pid"], signal.SIGTERM)
            eventually(lambda: not is_running(server["pid"]))

    assert result.code == 0, result.err
    name = (chi.home / "link").read_text().partition("#/desktop/")[2].partition("?code=")[0]
    assert (clips.take(name), clips.take(name)) == ("secret", None)


def test_every_command_of_samagotchis_app_works(chi, tmp_path):
    Image.new("RGB", (8, 8)).save(image := tmp_path / "shot.png")

    def app(*words, text=None):
        result = chi.run(*words, stdin=text, cwd="/") if text else chi.here(*words)
        assert result.code == 0, result.err
        return result

    models = app("models", "--format", "json").json
    assert models.keys() >= {"default", "default_host", "models", "aliases", "warnings"}
    assert app("self", "--model").out == "test:mock\n"
    model = models["models"][0]["name"]
    new = ("--new", "--dir", chi.workspace, "--model", model)
    app("send", *new, "-m", "Why?", "--image", image, text="PAY-7 failed")
    [live] = app("sessions", "list", "--live", "--scope=all", "--format", "json").json
    [recent] = app("sessions", "list", "--limit", "20", "--scope=all", "--format", "json").json
    session = live["id"]
    eventually(lambda: chi.saved(session)["last_turn"])
    app("note", "--source", "Safari", session, text="a note")
    assert "delivered 1 · skipped 0" in app("broadcast", text="PAY-7 is fixed").out
    app("send", "-m", "And now?", session, text="more")

    eventually(lambda: "And now?" in chi.server.requests[-1].body.decode())
    heard = chi.server.requests[-1].body.decode()
    assert recent["id"] == session
    for part in ("> PAY-7 failed", "Why?", "image_url", "Safari", "a note", "is fixed", "> more"):
        assert part in heard
