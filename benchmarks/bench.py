"""What the benchmarks share: a throwaway HOME with a scripted server, timing, and verdicts."""

import os
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from chi.core.ids import new_id
from chi.core.messages import Message
from chi.sessions import store
from chi.sessions.record import Record
from tests.support.harness import Chi, end_workers, isolated_environment
from tests.support.model_server import ModelServer


@contextmanager
def fresh_chi():
    """The tests' `chi` fixture, outside pytest."""
    with tempfile.TemporaryDirectory() as name, ModelServer() as server:
        home, workspace = Path(name) / "home", Path(name) / "work"
        home.mkdir()
        workspace.mkdir()
        with mock.patch.dict(os.environ, isolated_environment(home), clear=True):
            chi = Chi(home, workspace, server)
            try:
                yield chi
            finally:
                chi.close()
                end_workers(home)


def long_session(chi, count, size=200):
    """A stored session of `count` messages of about `size` characters; returns its id."""
    messages = [Message("system", "prompt")]
    for number in range(count // 2):
        text = f"Message {number}. " + "Some words to fill it. " * (size // 23)
        messages += [Message("user", text, turn_id=new_id()), Message("model", text)]
    record = Record(new_id(), "test:mock", str(chi.workspace), messages=messages)
    record.first_preview = record.last_prompt = "Message 0."
    return store.create(record).id


def milliseconds(command, **options):
    """How long a whole process takes, and what it printed."""
    started = time.perf_counter()
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, **options)
    elapsed = (time.perf_counter() - started) * 1000
    assert result.returncode == 0, f"{command}: {result.stderr.decode()[-2000:]}"
    return elapsed, result.stdout.decode()


def process_status(pid):
    """Resident MiB, open descriptors, and context switches so far. Linux only."""
    folder = Path(f"/proc/{pid}")
    switches = 0
    for thread in folder.glob("task/*/status"):
        lines = thread.read_text().splitlines()
        switches += sum(int(line.split()[1]) for line in lines if "ctxt_switches" in line)
    resident = int((folder / "statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return resident / 2**20, len(list((folder / "fd").iterdir())), switches


class Verdicts:
    """Prints each figure beside its target. `exit_code` is 1 if one was missed."""

    def __init__(self):
        self.exit_code = 0

    def at_most(self, what, value, target, unit="x"):
        self.exit_code |= value > target
        verdict = "met" if value <= target else "MISSED"
        print(f"{what:58} {value:8.3g}{unit:4}  target {target:g}{unit}: {verdict}", flush=True)
