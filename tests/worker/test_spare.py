import os
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.harness import end_workers, eventually, is_running
from tests.support.model_server import run

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has spare workers")


@pytest.fixture
def spares(chi, monkeypatch):
    """A short way to the state folder, since a socket's address is short."""
    monkeypatch.delenv("CHI_NO_SPARE_WORKER")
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


def is_waiting(address):
    """Whether the spare with that address has loaded its code, and sleeps."""
    ending = f"{os.environ['XDG_STATE_HOME']}/samagotchi/spare/{address.name}\0".encode()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "cmdline").read_bytes().endswith(ending):
                return "(sleeping)" in (process / "status").read_text()
    return False


def test_a_spare_takes_its_starters_folder_and_environment(chi, server, spares, tmp_path):
    first = start(chi, env={"FIRST": "secret"})
    eventually(spares)

    assert not was_spare(chi, start(chi, env={"LC_NAME": "C", "CHI_NO_SPARE_WORKER": "1"}))

    chi.configure(checkpoints={"enabled": False})  # That folder holds HOME, so chi would ask.
    server.script = [run('echo "[$FIRST|$SECOND|$PWD]"'), "ok"]
    second = start(chi, env={"SECOND": "a=b", "CHI_NO_SPARE_WORKER": "1"}, cwd=tmp_path)
    assert was_spare(chi, second) and f"[|a=b|{tmp_path}]" in server.requests[-1].last
    assert spares() == []

    pid = chi.pid(second["session_id"])
    chi.kill(first["session_id"])
    assert chi.say(second["session_id"], "Still there?") == "ok" and is_running(pid)


def test_a_spare_runs_the_code_that_is_on_disk(chi, server, spares, tmp_path):
    clone = tmp_path / "clone"
    for name in ("chi", "share", "memories", "plugins"):
        shutil.copytree(Path(__file__).parents[2] / name, clone / name)
    start(chi, env={"PYTHONPATH": str(clone)})
    eventually(lambda: any(map(is_waiting, spares())))
    source = clone / "chi/engine/session_facts.py"
    source.write_text(source.read_text().replace("Session facts", "Newer facts"))

    outcome = start(chi, env={"PYTHONPATH": str(clone), "CHI_NO_SPARE_WORKER": "1"})
    assert spares() == [] and not was_spare(chi, outcome)
    assert b"Newer facts" in server.requests[-1].body


def test_an_unused_spare_leaves_with_its_worker_and_a_dead_one_is_passed_over(chi, spares):
    first = start(chi)
    (address,) = eventually(spares)
    chi.kill(first["session_id"])
    eventually(lambda: not spares())

    os.mknod(address, 0o140600)
    assert start(chi, env={"CHI_NO_SPARE_WORKER": "1"})["status"] == "answered"
