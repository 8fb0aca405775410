"""Background tasks on disk. They belong to a workspace, and outlive turns and workers."""

from __future__ import annotations

import fcntl
import os
import re
import shutil
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE
from typing import Any

from chi.config.secrets import MASK
from chi.core import paths
from chi.core.errors import ToolError, describe
from chi.core.files import is_locked, make_dir, read_json_object, write_atomic, write_json
from chi.core.stamps import now_utc
from chi.core.text import output_text
from chi.sessions.sidecar import names_in
from chi.tools.shell import task_runner
from chi.workspace import stopping
from chi.workspace.process import Command, start

_ID = r"\d{14}-[0-9a-f]{8}"
_KEPT_FINISHED = 50
_STOP_GRACE_SECONDS = 3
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

    def stop(self) -> None:
        if self.running and isinstance(pid := self.facts.get("pid"), int):
            write_json(self.folder / "task.json", self.facts | {"stop_reason": "task_stop"})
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

    def start(self, script: str, command: Command, keys: Sequence[str]) -> Task:
        """`keys` are kept out of its log."""
        for old in [task for task in self.all() if not task.running][_KEPT_FINISHED:]:
            shutil.rmtree(old.folder, ignore_errors=True)
        stamp = time.strftime("%Y%m%d%H%M%S", time.gmtime())
        folder = make_dir(self._folder / f"{stamp}-{os.urandom(4).hex()}")
        for name in ("output.log", "exit_code"):
            write_atomic(folder / name, b"", sync=False)
        files = [os.open(folder, os.O_RDONLY)]
        try:
            fcntl.flock(files[0], fcntl.LOCK_EX)
            files += [os.open(folder / name, os.O_RDWR) for name in ("output.log", "exit_code")]
            runner = [sys.executable, "-I", "-S", task_runner.__file__, *map(str, files)]
            process = start(command, under=runner, stdin=PIPE, pass_fds=files)
        except (OSError, ValueError) as error:
            shutil.rmtree(folder, ignore_errors=True)
            raise ToolError(f"could not start the task: {describe(error)}") from error
        finally:
            for descriptor in files:
                os.close(descriptor)
        assert process.stdin
        with suppress(BrokenPipeError), process.stdin:
            process.stdin.write(os.fsencode("\n".join([MASK, *keys])))
        threading.Thread(target=process.wait, daemon=True).start()
        facts = {"command": script, "cwd": str(command.cwd), "pid": process.pid}
        facts |= {"confined": True} if command.confinement else {}
        try:
            write_json(folder / "task.json", facts | {"started_at": now_utc()})
        except BaseException:
            # Without its record nobody could ever stop it.
            stopping.stop([process.pid])
            raise
        return Task(folder)
