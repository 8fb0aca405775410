"""Running a command so that it can't outlive its call, even on a timeout, a cancel or a crash."""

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
from chi.workspace.process import CommandSpec, start

_LINGER_SECONDS = 1.5
_READ_BYTES = 1 << 18

# A watchdog shell script. It tracks running commands from the `+ PID` and `- PID` lines on its
# input. That input ends when this process dies, and it then stops those that are left.
_WATCHDOG = """
while read -r sign pid; do
  kept=; for other in $running; do [ "$other" = "$pid" ] || kept="$kept $other"; done
  running=$kept; [ "$sign" = - ] || running="$running $pid"
done
[ -z "$running" ] || exec "$0" -I -S "$1" $running
"""
# Each command registers its own pid before it starts, so it never runs unknown to the watchdog.
_REGISTER = ("/bin/sh", "-c", 'echo + $$ >&0; exec "$@" </dev/null', "sh")

_watchdog: Popen[bytes] | None = None


class ProcessExit(NamedTuple):
    # The code is negative for a signal, and None if the time ran out.
    code: int | None
    # True if a background child still held the output open, and was stopped.
    lingered: bool = False


class Pause:
    """Freezes a running command, and its time limit, while a person decides something for it.

    Left running, the command would use up its own timeouts and retries before the answer came.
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
    command: CommandSpec,
    timeout: float,
    stdout: Callable[[bytes], None],
    stderr: Callable[[bytes], None],
    pause: Pause | None = None,
) -> ProcessExit:
    """Run a command with no input and no terminal, so that one which prompts fails at once."""
    watchdog = _watchdog_input()

    def unregister(pid: int) -> None:
        with suppress(OSError):
            watchdog.write(b"- %d\n" % pid)

    process = start(command, under=_REGISTER, stdin=watchdog, output=PIPE, on_discard=unregister)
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
            unregister(process.pid)
        finally:
            for pipe in pipes:
                pipe.close()
    return ProcessExit(code, lingered=code is not None and not finished)


def _watchdog_input() -> IO[bytes]:
    global _watchdog
    if _watchdog is None or _watchdog.poll() is not None:
        words = ["/bin/sh", "-c", _WATCHDOG, sys.executable, stopping.__file__]
        _watchdog = start(CommandSpec(words, Path("/"), {}), stdin=PIPE)
    assert _watchdog.stdin
    return _watchdog.stdin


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
