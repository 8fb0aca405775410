import os
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.harness import end_workers, eventually, is_running
from tests.support.model_server import run

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has spare workers")


@pytest.fixture
def spares(chi, monkeypatch):
    """A short way to the state folder, since a socket's address is short."""
    monkeypatch.setenv("CHI_SESSION_SPARE_WORKER", "true")
    chi.state_dir.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as short:
        Path(short, "s").symlink_to(chi.state_dir.parent)
        monkeypatch.setenv("XDG_STATE_HOME", f"{short}/s")
        yield lambda: list(chi.state_dir.glob("spare/*"))
        end_workers(chi.home)
        monkeypatch.delenv("XDG_STATE_HOME")


def start(chi, **options):
    return chi.run("send", "--new", "--wait", "--format", "json", "-m", "Hi", **options).json


def was_spare(chi, outcome):
    return (
        b"chi.worker.spare" in Path(f"/proc/{chi.pid(outcome['session_id'])}/cmdline").read_bytes()
    )


def test_a_spare_takes_its_starters_folder_and_environment(chi, server, spares, tmp_path):
    first = start(chi, env={"FIRST": "secret"})
    eventually(spares)

    assert not was_spare(chi, start(chi, env={"LC_NAME": "C", "CHI_SESSION_SPARE_WORKER": "false"}))

    server.script = [run('echo "[$FIRST|$SECOND|$PWD]"'), "ok"]
    second = start(chi, env={"SECOND": "a=b", "CHI_SESSION_SPARE_WORKER": "false"}, cwd=tmp_path)
    assert was_spare(chi, second) and f"[|a=b|{tmp_path}]" in server.requests[-1].last
    assert spares() == []

    pid = chi.pid(second["session_id"])
    chi.kill(first["session_id"])
    assert chi.say(second["session_id"], "Still there?") == "ok" and is_running(pid)


def test_an_unused_spare_leaves_with_its_worker_and_a_dead_one_is_passed_over(chi, spares):
    first = start(chi)
    (address,) = eventually(spares)
    chi.kill(first["session_id"])
    eventually(lambda: not spares())

    os.mknod(address, 0o140600)
    assert start(chi, env={"CHI_SESSION_SPARE_WORKER": "false"})["status"] == "answered"
