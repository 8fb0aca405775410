"""Running a command that can't outlast its call: not a timeout, a cancel or the worker's death."""

from __future__ import annotations

import asyncio
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import PIPE, Popen
from typing import IO, NamedTuple

from chi.core.threads import in_thread
from chi.workspace import stopping
from chi.workspace.process import Command, start

_LINGER_SECONDS = 1.5
_READ_BYTES = 1 << 18

# Notes each `+ PID` and `- PID`. Its input ends when this process does, however that happens.
_WARDEN = """
while read -r sign pid; do
  kept=; for other in $running; do [ "$other" = "$pid" ] || kept="$kept $other"; done
  running=$kept; [ "$sign" = - ] || running="$running $pid"
done
[ -z "$running" ] || exec "$0" -I -S "$1" $running
"""
# A command signs in by itself, so there is no moment at which it runs unknown to the warden.
_SIGN_IN = ("/bin/sh", "-c", 'echo + $$ >&0; exec "$@" </dev/null', "sh")

_warden: Popen[bytes] | None = None


class ProcessExit(NamedTuple):
    # Negative for a signal; None when the time ran out.
    code: int | None
    # A background child still held the output, and was stopped.
    lingered: bool = False


class Pause:
    """Freezes a running command, and its time limit, while a person decides something for it.

    Left to run, it would use up its own timeouts and retries before the answer came.
    """

    def __init__(self) -> None:
        self._running: tuple[int, asyncio.Timeout] | None = None

    @contextmanager
    def applying_to(self, pid: int, limit: asyncio.Timeout) -> Iterator[None]:
        self._running = pid, limit
        try:
            yield
        finally:
            self._running = None

    @contextmanager
    def held(self) -> Iterator[None]:
        if self._running is None or self._running[1].expired():
            yield
            return
        (pid, limit), now = self._running, asyncio.get_running_loop().time
        left = (limit.when() or 0) - now()
        limit.reschedule(None)
        stopping.send([pid], signal.SIGSTOP)
        try:
            yield
        finally:
            stopping.send([pid], signal.SIGCONT)
            if self._running:
                limit.reschedule(now() + left)


async def run(
    command: Command,
    timeout: float,
    stdout: Callable[[bytes], None],
    stderr: Callable[[bytes], None],
    pause: Pause | None = None,
) -> ProcessExit:
    """With no input and no terminal, so that a command which prompts fails at once."""
    warden = _warden_input()

    def sign_out(pid: int) -> None:
        with suppress(OSError):
            warden.write(b"- %d\n" % pid)

    process = start(command, under=_SIGN_IN, stdin=warden, output=PIPE, on_discard=sign_out)
    assert process.stdout and process.stderr
    pipes = _Pipe(process.stdout, stdout), _Pipe(process.stderr, stderr)

    async def drained(seconds: float) -> bool:
        pending = [pipe.ended for pipe in pipes if not pipe.ended.done()]
        return not pending or not (await asyncio.wait(pending, timeout=seconds))[1]

    code, finished = None, False
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout) as limit:
                with (pause or Pause()).applying_to(process.pid, limit):
                    code = await in_thread(process.wait)
        finished = code is not None and await drained(_LINGER_SECONDS)
    finally:
        try:
            if not finished:
                await in_thread(lambda: stopping.stop([process.pid]))
                await drained(0.1)
            sign_out(process.pid)
        finally:
            for pipe in pipes:
                pipe.close()
    return ProcessExit(code, lingered=code is not None and not finished)


def _warden_input() -> IO[bytes]:
    global _warden
    if _warden is None or _warden.poll() is not None:
        words = ["/bin/sh", "-c", _WARDEN, sys.executable, stopping.__file__]
        _warden = start(Command(words, Path("/"), {}), stdin=PIPE)
    assert _warden.stdin
    return _warden.stdin


class _Pipe:
    def __init__(self, file: IO[bytes], sink: Callable[[bytes], None]) -> None:
        self._file, self._sink = file, sink
        self._loop = asyncio.get_running_loop()
        self.ended: asyncio.Future[None] = self._loop.create_future()
        self._loop.add_reader(file.fileno(), self._read)

    def _read(self) -> None:
        if data := os.read(self._file.fileno(), _READ_BYTES):
            self._sink(data)
        else:
            self.close()

    def close(self) -> None:
        if not self._file.closed:
            self._loop.remove_reader(self._file.fileno())
            self._file.close()
            self.ended.set_result(None)
