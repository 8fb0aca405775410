"""Drives the real `chi` command and real workers inside one HOME."""

import contextlib
import io
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import yaml

from chi.sessions.sidecar import Sidecar

CHI = str(Path(sys.executable).with_name("chi"))
CASES = Path(__file__).parent.parent / "cases"
_OUTSIDE = ("CHI_", "SAMAGOTCHI_", "XDG_", "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
_UNSET = {"CI", "CLAUDECODE", "AI_AGENT", "CODEX_THREAD_ID", "RACK_ENV", "NO_COLOR", "FORCE_COLOR"}
_UNSET.add("PYTHONDONTWRITEBYTECODE")  # Or each worker would compile chi again.
_UNSET |= {"COLUMNS", "LINES"}  # They would override the size of a test's terminal.
_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
_HF_HOME = os.environ.get("HF_HOME") or str(_CACHE / "huggingface")


def isolated_environment(home):
    """This process's variables, less those that would change what chi does."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not (name.startswith(_OUTSIDE) or name.endswith("_API_KEY") or name in _UNSET)
    }
    kept["CHI_NO_SPARE_WORKER"] = "1"  # Most tests would only pay for loading it.
    kept["CHI_EMBEDDED_THREADS"] = "1"  # Beside other tests, two only wait for each other.
    return kept | {"HOME": str(home), "CHI_DISCOVERY_PORTS": "off", "HF_HOME": _HF_HOME}


def eventually(condition, timeout=30, pause=0.01):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(pause)
    return value


def is_running(pid):
    """A zombie that nobody reaps is not running."""
    try:
        os.kill(pid, 0)
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] not in "ZX"
    except ProcessLookupError:
        return False
    except FileNotFoundError:
        return not Path("/proc/self").exists()


def worker_pids(home):
    """The live workers of sessions in this HOME, by their locks."""
    owners = (Sidecar(lock.parent.name).owner() for lock in _locks(home))
    return [owner.pid for owner in owners if owner and owner.chi_version and owner.pid]


def _locks(home):
    return (home / ".local/state/samagotchi/sessions").glob("*/owner.lock")


def end_workers(home):
    """Ask first, so that a worker ends its own children; a dying one may start another."""
    for attempt in range(500):
        pids = [pid for pid in worker_pids(home) if pid != os.getpid()]
        if not pids:
            return
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM if attempt < 250 else signal.SIGKILL)
        time.sleep(min(0.002 * 2**attempt, 0.02))
    raise AssertionError(f"workers {pids} would not end")


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def in_process(*args):
    """The command line without a process of its own, which would cost more than most checks."""
    from chi.cli.main import run

    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        code = run(list(map(str, args)))
    return Result(code, out.getvalue(), err.getvalue())


class Chi:
    """`chi.run(...)` is the command line; `chi.ask` and `chi.say` skip its start-up time."""

    def __init__(self, home, workspace, server):
        self.home, self.workspace, self.server = home, workspace, server
        self.config_dir = home / ".config/samagotchi"
        self.state_dir = home / ".local/state/samagotchi"
        self.sessions_dir = self.state_dir / "sessions"
        self.config = {}
        self._processes = []
        self.configure(
            default={"model": "test:mock"},
            hosts={"test": {"url": server.url, "api": "openai"}},
            retry={"base_delay": 0.01, "max_delay": 0.02},
        )

    def configure(self, **sections):
        """Merge sections into config.yml, at any depth."""
        _merge(self.config, sections)
        self.config_dir.mkdir(parents=True, exist_ok=True)
        draft = self.config_dir / ".config.yml"
        draft.write_text(yaml.safe_dump(self.config, sort_keys=False))
        draft.replace(self.config_dir / "config.yml")

    def start(self, *args, stdin=subprocess.DEVNULL, env=None, cwd=None):
        process = subprocess.Popen(
            [CHI, *map(str, args)],
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=cwd or self.workspace,
            env=os.environ | (env or {}),
        )
        self._processes.append(process)
        return process

    def finish(self, process, stdin=None):
        out, err = process.communicate(stdin, timeout=100)
        assert b"Traceback" not in err, err.decode()
        return Result(process.returncode, out.decode(), err.decode())

    def run(self, *args, stdin=None, **options):
        if stdin is None:
            return self.finish(self.start(*args, **options))
        data = stdin.encode() if isinstance(stdin, str) else stdin
        return self.finish(self.start(*args, stdin=subprocess.PIPE, **options), data)

    def here(self, *args):
        with contextlib.chdir(self.workspace):
            return in_process(*args)

    @property
    def client(self):
        from chi import Client

        return Client()

    def new(self, **options):
        """A session in the workspace, with `Client.new`'s options. No worker starts yet."""
        return self.client.new(**{"dir": self.workspace} | options)

    def ask(self, session_id, text, **options):
        """Send a message or a session command, and return the `Outcome`."""
        return self.client.wait(self.client.send(session_id, text, **options), timeout=100)

    def say(self, session_id, text, **options):
        """The text of the answer, or of the command's output."""
        outcome = self.ask(session_id, text, **options)
        assert outcome.status in ("answered", "command"), outcome
        return outcome.text

    def saved(self, session_id):
        """`<id>.json`, as JSON."""
        return json.loads((self.sessions_dir / f"{session_id}.json").read_bytes())

    def pid(self, session_id):
        owner = Sidecar(session_id).owner()
        return owner and owner.pid

    def kill(self, session_id):
        """kill -9 the session's worker."""
        os.kill(self.pid(session_id), signal.SIGKILL)
        eventually(lambda: not self.pid(session_id))

    def close(self):
        for process in self._processes:
            with process:
                process.kill()


def _merge(target, changes):
    for key, value in changes.items():
        if isinstance(value, dict) and isinstance(target.get(key), dict):
            _merge(target[key], value)
        else:
            target[key] = value
