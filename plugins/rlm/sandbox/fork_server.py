"""The host's handle on the process that forks, signals and reaps the sandboxes."""

from __future__ import annotations

import asyncio
import itertools
import json
import os
import socket
import subprocess
import tempfile
import weakref
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from ..context.packs import ContextVersion
from ..workspace import Workspace
from . import confinement

_TAIL_BYTES = 1500
_LEAVE_SECONDS = 2


def new_log(folder: Path) -> IO[bytes]:
    """Create an unnamed file for a process's stderr."""
    return tempfile.TemporaryFile(dir=folder)


def tail(log: IO[bytes]) -> str:
    size = os.fstat(log.fileno()).st_size
    data = os.pread(log.fileno(), _TAIL_BYTES, max(0, size - _TAIL_BYTES))
    return data.decode(errors="replace").strip()


class ForkServer:
    def __init__(
        self,
        level: str,
        workspace: Workspace,
        process: asyncio.subprocess.Process,
        handover: socket.socket,
        log: IO[bytes],
    ) -> None:
        self.workspace = workspace
        self._jail = {"level": level, **confinement.grants(workspace)}
        self._process = process
        self._handover = handover
        self._log = log
        self._numbers = itertools.count(1)
        self._sent: weakref.ref[ContextVersion] | None = None
        self._replies: deque[asyncio.Future[dict[str, Any]]] = deque()
        self._listener = asyncio.create_task(self._listen())

    @classmethod
    async def start(cls, level: str, workspace: Workspace) -> ForkServer:
        log, (ours, theirs) = new_log(workspace.root), socket.socketpair()
        try:
            with theirs:
                # A new session keeps the terminal's Ctrl-C from reaching the process.
                process = await asyncio.create_subprocess_exec(
                    *confinement.command(level, workspace),
                    str(theirs.fileno()),
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    pass_fds=[theirs.fileno()],
                    env=confinement.environment(workspace),
                    cwd="/",
                    start_new_session=True,
                )
        except BaseException:
            log.close()
            ours.close()
            raise
        return cls(level, workspace, process, ours, log)

    @property
    def alive(self) -> bool:
        return not self._listener.done()

    def fork(
        self, snapshot: ContextVersion, link: socket.socket, log: IO[bytes], **jail: Any
    ) -> tuple[int, asyncio.Future[dict[str, Any]]]:
        """Fork a sandbox. The returned number can be passed to `end` even if the fork fails."""
        number = next(self._numbers)
        with suppress(ConnectionError):
            socket.send_fds(self._handover, [b"."], [link.fileno(), log.fileno()])
        # Children mostly share their parent's version, which is then sent and loaded only once.
        context = None if self._sent and self._sent() is snapshot else snapshot.to_wire()
        self._sent = weakref.ref(snapshot)
        return number, self._ask("fork", number=number, context=context, jail=self._jail | jail)

    def signal(self, number: int, name: str) -> None:
        self._ask("signal", number=number, name=name)

    def end(self, number: int) -> asyncio.Future[dict[str, Any]]:
        return self._ask("end", number=number)

    async def close(self) -> None:
        """Close the server's input, which makes it kill its sandboxes and exit."""
        assert self._process.stdin is not None
        self._process.stdin.close()
        try:
            await asyncio.wait([self._listener], timeout=_LEAVE_SECONDS)
        finally:
            if self.alive and self._process.returncode is None:
                with suppress(ProcessLookupError):
                    self._process.kill()
            self._handover.close()
        await self._listener
        await self._process.wait()
        self._log.close()

    def _ask(self, kind: str, **fields: Any) -> asyncio.Future[dict[str, Any]]:
        """Send a request without awaiting, so that a cancel can't put replies out of order."""
        reply = asyncio.get_running_loop().create_future()
        stdin = self._process.stdin
        if self.alive and stdin and not stdin.is_closing():
            stdin.write(json.dumps({"type": kind, **fields}).encode() + b"\n")
            self._replies.append(reply)
        else:
            reply.set_result({"error": "its parent process has ended"})
        return reply

    async def _listen(self) -> None:
        assert self._process.stdout is not None
        async for line in self._process.stdout:
            reply, said = self._replies.popleft(), json.loads(line)
            if "error" in said:
                self._sent = None
            if not reply.done():
                reply.set_result(said)
        problem = f"its parent process has ended. {tail(self._log)}".strip()
        for reply in self._replies:
            if not reply.done():
                reply.set_result({"error": problem})
