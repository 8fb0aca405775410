"""The program behind a background task. Its input is a pickled `TaskSpec`.

It outlives the worker, and stays outside the sandbox. It masks the log and keeps it within bounds,
forwards the task's ports, and records the exit code. It needs only the standard library.
"""

from __future__ import annotations

import asyncio
import json
import os
import pickle
import signal
import sys
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT, Popen
from typing import IO, TYPE_CHECKING, NamedTuple

from chi.secrets.known import KnownSecrets
from chi.secrets.stream import MaskedStream
from chi.workspace import stopping
from chi.workspace.process import Launch
from chi.workspace.sandbox import held_folders
from chi.workspace.sandbox.git_config import remove_planted
from chi.workspace.sandbox.namespaces import Namespaces
from chi.workspace.sandbox.task_ports import TaskPorts

if TYPE_CHECKING:
    from chi.workspace.checkpoints.late_copies import LateCopies
    from chi.workspace.sandbox.supervisor import Supervisor

LOG_BYTES = 16 << 20
_READ_BYTES = 1 << 16
_PR_SET_DUMPABLE = 4
# It looks for new ports often while a server starts, and less often later.
_FIRST_LOOK_SECONDS, _LOOK_SECONDS, _SLOWING = 0.05, 1.0, 1.05


class TaskSpec(NamedTuple):
    launch: Launch
    cwd: Path
    # Holds the log. If it is deleted, as with its session, the task is stopped.
    folder: Path
    secrets: KnownSecrets
    # The rest is for a confined task: its $TMPDIR, the namespaces to forward ports from, and
    # git's files that must not appear.
    temp: Path | None = None
    namespaces: tuple[int, ...] = ()
    absent: tuple[Path, ...] = ()
    # The one in `launch`, if there is one; and where the files that the task replaces are kept.
    supervisor: Supervisor | None = None
    copies: LateCopies | None = None


class _Log:
    def __init__(self, file: IO[bytes], secrets: KnownSecrets) -> None:
        self._file = file
        self.stream = MaskedStream(secrets.masked)

    def write(self, data: bytes) -> None:
        # A full disk costs output, not the task.
        with suppress(OSError):
            self._file.write(data)
            if self._file.tell() > LOG_BYTES:
                self._drop_middle()

    def note(self, text: str) -> None:
        self.write(os.fsencode(f"[{text}]\n"))

    def _drop_middle(self) -> None:
        file = self._file
        file.seek(-_READ_BYTES, os.SEEK_END)
        tail = file.read(_READ_BYTES)
        file.seek(LOG_BYTES // 2)
        file.write(b"\n[... output omitted: the log keeps its start and its end ...]\n" + tail)
        file.truncate()


async def _follow(job: TaskSpec, process: Popen[bytes], log: _Log) -> None:
    """Until the command has ended, and nothing that it started holds its output or is watched."""
    assert process.stdout
    output, loop, closed = process.stdout.fileno(), asyncio.get_running_loop(), asyncio.Event()
    ports = None
    if job.namespaces:
        ports = TaskPorts(Namespaces("", job.namespaces, ()), os.getpid(), process.pid)
    read_at, is_stopping = loop.time(), False
    published: list[str] = []

    def read() -> None:
        nonlocal read_at
        read_at = loop.time()
        if data := os.read(output, _READ_BYTES):
            log.write(log.stream.feed(data))
        else:
            loop.remove_reader(output)
            closed.set()

    def publish_refusals() -> None:
        nonlocal published
        if job.supervisor and job.supervisor.refused != published:
            published = list(job.supervisor.refused)
            with suppress(OSError):
                _publish(job.folder / "refused.json", {"paths": published})

    async def end() -> None:
        await closed.wait()
        await asyncio.to_thread(process.wait)
        if job.supervisor:
            await asyncio.to_thread(job.supervisor.wait_for_background)

    loop.add_reader(output, read)
    ending, pause = asyncio.create_task(end()), _FIRST_LOOK_SECONDS
    while not (await asyncio.wait([ending], timeout=pause))[0]:
        if loop.time() - read_at > pause / 2:
            log.write(log.stream.pause())
        pause = min(pause * _SLOWING, _LOOK_SECONDS)
        _remove_planted(job, log)
        with suppress(OSError):
            if ports and ports.update():
                _publish(job.folder / "ports.json", ports.outside)
        publish_refusals()
        if not (is_stopping or job.folder.exists()):
            is_stopping = True
            _stop_itself()
    log.write(log.stream.finish())
    _remove_planted(job, log)
    publish_refusals()


def _publish(path: Path, facts: object) -> None:
    draft = path.with_suffix(".new")
    draft.write_text(json.dumps(facts))
    draft.replace(path)


def _stop_itself() -> None:
    """From another process session, as all of this one may have to be killed."""
    words = [sys.executable, "-I", "-S", stopping.__file__, str(os.getpid())]
    Popen(words, stdin=DEVNULL, start_new_session=True)


def _remove_planted(job: TaskSpec, log: _Log) -> None:
    for path in remove_planted(job.absent):
        log.note(f"sandbox: {path} is git's, and was removed")


def main() -> None:
    # The command gets the same signal; stay to record how it ended.
    signal.signal(signal.SIGTERM, lambda *_: None)
    job: TaskSpec = pickle.load(sys.stdin.buffer)
    if sys.platform == "linux" and job.temp is None:
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0)  # Or the command could read the keys here.
    temp_hold = held_folders.hold(job.temp) if job.temp else None
    with open(job.folder / "output.log", "r+b", buffering=0) as file:
        log = _Log(file, job.secrets)
        if job.supervisor and job.copies:
            job.supervisor.observer = job.copies.follow_writes(log.note).note
        try:
            process = job.launch.start(cwd=job.cwd, stdin=DEVNULL, stdout=PIPE, stderr=STDOUT)
        except (OSError, ValueError) as error:
            log.write(os.fsencode(f"could not start the command: {error}\n"))
            code = 126
        else:
            print(flush=True)  # Whoever started this waits for it.
            asyncio.run(_follow(job, process, log))
            code = process.returncode
    with suppress(OSError):
        (job.folder / "exit_code").write_text(f"{code if code >= 0 else 128 - code}\n")
    if job.temp and temp_hold is not None:
        os.close(temp_hold)
        held_folders.remove_if_unused(job.temp)
