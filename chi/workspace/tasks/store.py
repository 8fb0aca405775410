"""Background tasks on disk."""

from __future__ import annotations

import fcntl
import os
import pickle
import re
import shutil
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import TYPE_CHECKING, Any

from chi.core import paths
from chi.core.errors import ToolError, describe
from chi.core.files import is_locked, make_dir, read_json_object, write_atomic, write_json
from chi.core.stamps import now_utc
from chi.core.text import one_line, output_text
from chi.sessions.sidecar import Sidecar, names_in
from chi.workspace import stopping
from chi.workspace.ports import ports_below
from chi.workspace.process import Launch, own_program

if TYPE_CHECKING:
    from chi.workspace.tasks.runner import TaskSpec

_ID = r"\d{14}-[0-9a-f]{8}"
_KEPT_FINISHED = 50
_STOP_GRACE_SECONDS = 3
_FORWARDING_SECONDS = 1.5
_TAIL_BYTES = 1 << 16


class Task:
    def __init__(self, folder: Path) -> None:
        self.id, self.folder = folder.name, folder
        self.log = folder / "output.log"
        self.facts = read_json_object(folder / "task.json")

    @property
    def running(self) -> bool:
        """The runner holds a lock on the folder. A pid alone may be another process's by now."""
        return is_locked(self.folder)

    def state(self) -> dict[str, Any]:
        """`status`, and once it has ended `exit_code` and `stop_reason`, where they are known."""
        if self.running:
            return {"status": "running"}
        code = self._read(self.folder / "exit_code").decode(errors="replace").strip()
        if reason := read_json_object(self.folder / "task.json").get("stop_reason"):
            return {"status": "stopped", "exit_code": code, "stop_reason": reason}
        if not code:
            return {"status": "failed", "stop_reason": "killed from outside, or by a restart"}
        return {"status": "completed" if code == "0" else "failed", "exit_code": code}

    def tail(self, lines: int) -> str:
        return "\n".join(output_text(self._read(self.log)).rstrip("\n").split("\n")[-lines:])

    def refused(self) -> list[str]:
        """The first few paths that the sandbox kept it from changing."""
        return list(read_json_object(self.folder / "refused.json").get("paths", ()))

    def forwarded_ports(self) -> list[int]:
        """Every port that the task has listened on in the sandbox, and each one's port outside."""
        pairs = read_json_object(self.folder / "ports.json").items()
        return [int(port) for pair in pairs for port in pair]

    def ports(self) -> dict[int, int]:
        """The user's port for each that it listens on. It waits for one that is new."""
        if not (self.running and self.facts.get("reachable", True)):
            return {}
        own = sorted(ports_below(self.facts["pid"]))
        if not self.facts.get("forwards"):
            return {port: port for port in own}
        deadline = time.monotonic() + _FORWARDING_SECONDS
        while True:
            outside = read_json_object(self.folder / "ports.json")
            found = {port: outside[str(port)] for port in own if str(port) in outside}
            if len(found) == len(own) or time.monotonic() > deadline:
                return found
            time.sleep(0.02)

    def addresses(self) -> list[str]:
        return [
            f"http://localhost:{outer}"
            + (f" (port {inner} for commands)" if inner != outer else "")
            for inner, outer in self.ports().items()
        ]

    @property
    def command(self) -> str:
        return one_line(str(self.facts.get("command")), 100)

    @property
    def summary(self) -> str:
        """One line, for a list."""
        return "  ".join([self.id, self.state()["status"], self.command, *self.addresses()])

    def stop(self, reason: str = "task_stop") -> None:
        if self.running and isinstance(pid := self.facts.get("pid"), int):
            write_json(self.folder / "task.json", self.facts | {"stop_reason": reason})
            stopping.stop([pid], _STOP_GRACE_SECONDS)

    @staticmethod
    def _read(path: Path) -> bytes:
        """The end of a file that may be missing."""
        try:
            with path.open("rb") as file:
                file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
                return file.read(_TAIL_BYTES)
        except OSError:
            return b""


class TaskStore:
    def __init__(self, cwd: Path) -> None:
        self._folder = paths.tasks_dir(cwd)

    def all(self) -> list[Task]:
        """Newest first."""
        names = (name for name in names_in(self._folder) if re.fullmatch(_ID, name))
        tasks = [task for name in names if (task := Task(self._folder / name)).facts]
        return sorted(tasks, key=lambda task: str(task.facts.get("started_at")), reverse=True)

    def find(self, task_id: str) -> Task:
        if re.fullmatch(_ID, task_id) and (task := Task(self._folder / task_id)).facts:
            return task
        raise ToolError(f"task not found: {task_id}; task_list shows them all")

    def start(
        self, job: Callable[[Path], TaskSpec], facts: Mapping[str, Any], keeps: Sequence[int]
    ) -> Task:
        """`job` is given the task's folder. Its runner holds the descriptors `keeps` open."""
        for old in [task for task in self.all() if not task.running][_KEPT_FINISHED:]:
            shutil.rmtree(old.folder, ignore_errors=True)
        stamp = time.strftime("%Y%m%d%H%M%S", time.gmtime())
        folder = make_dir(self._folder / f"{stamp}-{os.urandom(4).hex()}")
        for name in ("output.log", "exit_code"):
            write_atomic(folder / name, b"", sync=False)
        lock = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            given = job(folder)
            runner = Launch(own_program("chi.workspace.tasks.runner"), {}, given.launch.descriptors)
            streams: dict[str, Any] = {"stdin": PIPE, "stdout": PIPE, "stderr": DEVNULL}
            process = runner.start(
                cwd="/", pass_fds=[lock, *keeps], start_new_session=True, **streams
            )
        except (OSError, ValueError) as error:
            shutil.rmtree(folder, ignore_errors=True)
            raise ToolError(f"could not start the task: {describe(error)}") from error
        finally:
            os.close(lock)
        threading.Thread(target=process.wait, daemon=True).start()
        assert process.stdin and process.stdout
        with process.stdin, process.stdout:
            # The record first: without it nobody could ever stop the task.
            write_json(folder / "task.json", {**facts, "pid": process.pid, "started_at": now_utc()})
            process.stdin.write(pickle.dumps(given))
            process.stdin.close()
            process.stdout.readline()
        return Task(folder)


def own_tasks(sidecar: Sidecar) -> list[Task]:
    """The tasks that the session started, and that are still kept."""
    tasks = (Task((sidecar.tasks / name).resolve()) for name in names_in(sidecar.tasks))
    return [task for task in tasks if task.facts]
