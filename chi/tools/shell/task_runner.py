"""The program behind a background task: `task_runner.py FOLDER COMMAND...`.

It outlives the worker, keeps the log within bounds and records the exit code. It imports nothing
of chi, as it runs in whatever environment the task was given.
"""

from __future__ import annotations

import os
import signal
import sys
from contextlib import suppress
from subprocess import PIPE, STDOUT, Popen
from typing import IO

LOG_BYTES = 16 << 20
_READ_BYTES = 1 << 16


def run(folder: str, command: list[str]) -> None:
    # The command gets the same signal; stay to record how it ended.
    signal.signal(signal.SIGTERM, lambda *_: None)
    with (
        open(os.path.join(folder, "output.log"), "r+b", buffering=0) as log,
        Popen(command, stdout=PIPE, stderr=STDOUT, bufsize=0) as process,
    ):
        assert process.stdout
        while data := process.stdout.read(_READ_BYTES):
            # A full disk costs output, not the task.
            with suppress(OSError):
                log.write(data)
                if log.tell() > LOG_BYTES:
                    _drop_middle(log)
    code = process.returncode
    with open(os.path.join(folder, "exit_code"), "r+") as file:
        file.write(f"{code if code >= 0 else 128 - code}\n")


def _drop_middle(log: IO[bytes]) -> None:
    log.seek(-_READ_BYTES, os.SEEK_END)
    tail = log.read(_READ_BYTES)
    log.seek(LOG_BYTES // 2)
    log.write(b"\n[... output omitted: the log keeps its start and its end ...]\n" + tail)
    log.truncate()


if __name__ == "__main__":
    run(sys.argv[1], sys.argv[2:])
