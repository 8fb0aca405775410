"""One confined process: running its cells, serving its requests, and seeing it end."""

from __future__ import annotations

import asyncio
import itertools
import json
import signal
import socket
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from chi.plugin import ChiError
from chi.plugin.helpers import describe

from ..context.packs import ContextVersion, PackUpdate
from ..guest.channel import FRAME_BYTES
from ..settings import Settings
from .cell import Cell, CellClock
from .fork_server import ForkServer, new_log, tail

Frame = Mapping[str, Any]
_START_SECONDS = 30
_HEARTBEAT_SECONDS = 30
_INTERRUPTS, _INTERRUPT_SECONDS = 8, 0.25
# Past these, further requests wait in the sandbox, under its memory limit and not the host's.
_MAX_REQUESTS, _MAX_REQUEST_BYTES = 1000, 32 << 20
_MEMORY_PER_CONTEXT_BYTE = 8
_CANCELED = "Error: canceled"
_MALFORMED = (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError)


class ReplProcess:
    def __init__(self, fork_server: ForkServer, serve: Callable[[Frame], Awaitable[Any]]) -> None:
        """`serve` answers each request, and gets each `edit` before any later request."""
        # How the process ended, or None while it lives.
        self.death: str | None = None
        self._fork_server = fork_server
        self._serve = serve
        self._log = new_log(fork_server.workspace.root)
        self._link, self._far_end = socket.socketpair()
        self._number = 0
        self._writer: asyncio.StreamWriter | None = None
        self._listener: asyncio.Task[None] | None = None
        self._ready = asyncio.Event()
        self._cell_ids = itertools.count(1)
        self._cell_id = 0
        self._result: asyncio.Future[Cell] | None = None
        self._clock = CellClock()
        self._requests: dict[asyncio.Task[Any], int] = {}
        self._request_bytes = 0
        self._waiters = 0
        self._refusing = self._frozen = False

    async def start(self, snapshot: ContextVersion, settings: Settings, may_add: bool) -> None:
        memory = (settings.memory_mb << 20) + _MEMORY_PER_CONTEXT_BYTE * snapshot.size
        self._number, forked = self._fork_server.fork(
            snapshot, self._far_end, self._log, memory=memory, may_add=may_add
        )
        # Close our copy only after the fork, because macOS may drop a socket closed in transit.
        forked.add_done_callback(lambda _: self._far_end.close())
        try:
            async with asyncio.timeout(_START_SECONDS):
                reader, self._writer = await asyncio.open_connection(
                    sock=self._link, limit=FRAME_BYTES
                )
                self._listener = asyncio.create_task(self._listen(reader))
                problem = (await forked).get("error")
                await self._ready.wait()
        except TimeoutError:
            problem = f"it was not ready in {_START_SECONDS} s"
        if problem or self.death:
            raise ChiError(f"the Python sandbox did not start: {problem or self.death}")

    def load(self, change: PackUpdate) -> None:
        self._send("load_context", **change.to_wire())

    async def run(self, code: str, settings: Settings, prompt_chars: int) -> Cell:
        """Run a cell.

        Canceling interrupts it and its sub-calls, but keeps its variables if possible.
        """
        self._cell_id, self._clock = next(self._cell_ids), CellClock()
        result: asyncio.Future[Cell] = asyncio.get_running_loop().create_future()
        self._result, self._waiters = result, 0
        if self._frozen:
            self._fork_server.signal(self._number, "SIGCONT")
        stall = settings.request_timeout_ms / 1000
        fields = {"code": code, "prompt_chars": prompt_chars, "stall_seconds": stall}
        self._send("exec", id=self._cell_id, **fields)
        try:
            overrun = await self._watch(result, settings.exec_timeout_s, stall)
        except asyncio.CancelledError:
            await self.stop()
            raise
        if overrun:
            await self._interrupt()
        cell = result.result()
        if overrun:
            cell = cell._replace(stderr=f"{cell.stderr}\n{overrun}".strip(), raised=True)
        return cell

    async def stop(self) -> None:
        """End the sub-calls and the running cell."""
        self._refusing = True
        try:
            # The signal goes first, or the cell would carry on with its calls' errors.
            self._signal_cell()
            await self._cancel_requests()
            await self._interrupt()
        finally:
            self._refusing = False

    @property
    def busy(self) -> bool:
        return bool(self._requests)

    async def settle(self, seconds: float | None = None) -> None:
        """Wait for the sub-calls that are in flight."""
        if self._requests:
            await asyncio.wait(self._requests, timeout=seconds)

    async def close(self) -> None:
        if self._number:
            self._fork_server.end(self._number)
        if self._listener:
            self._listener.cancel()
        if self._writer:
            self._writer.transport.abort()
        else:
            self._link.close()
        self._far_end.close()
        self._log.close()
        self._died("it was stopped")
        await self._cancel_requests()

    async def _watch(self, result: asyncio.Future[Cell], limit: float, stall: float) -> str | None:
        """Wait for the cell. Returns a message if it overran a limit, and otherwise None."""
        heartbeat = min(_HEARTBEAT_SECONDS, stall / 4)
        while not result.done():
            if self._clock.spent >= limit:
                return f"The cell was stopped at its time limit of {limit:g} s."
            if self._clock.silent >= stall:
                return f"The cell was stopped after {stall:g} s without progress."
            if self._requests:
                self._send("heartbeat")
            pause = max(0.02, min(limit - self._clock.spent, heartbeat))
            await asyncio.wait([result], timeout=pause)
        return None

    def _signal_cell(self) -> bool:
        running = self._result is not None and not self._result.done()
        if running:
            self._fork_server.signal(self._number, "SIGINT")
        return running

    async def _interrupt(self) -> None:
        try:
            for _ in range(_INTERRUPTS):
                if self._signal_cell() and self._result:
                    await asyncio.wait([self._result], timeout=_INTERRUPT_SECONDS)
        finally:
            if self._result and not self._result.done():
                self._died("it ignored an interrupt and was killed")
                await self.close()

    async def _cancel_requests(self) -> None:
        for task in self._requests:
            task.cancel()
        await self.settle()

    async def _listen(self, reader: asyncio.StreamReader) -> None:
        # A ValueError means that a line was over the size limit.
        with suppress(ConnectionError, ValueError):
            while line := await reader.readline():
                with suppress(*_MALFORMED):
                    await self._receive(json.loads(line), len(line))
                while self._backed_up:
                    self._note_progress()
                    await asyncio.wait(self._requests, return_when=asyncio.FIRST_COMPLETED)
                self._note_progress()
        code = (await self._fork_server.end(self._number)).get("value")
        self._died(f"{_ending(code)}\n{tail(self._log)}".strip())
        await self._cancel_requests()

    async def _receive(self, frame: Frame, size: int) -> None:
        match frame["type"]:
            case "ready":
                self._ready.set()
            case "waiting":
                self._waiters += int(frame["change"])
            case "result":
                if self._result and not self._result.done() and frame["id"] == self._cell_id:
                    cell = Cell.from_frame(frame)
                    self._result.set_result(cell)
                    # Pause threads that a cell left behind, so they run only while a later cell is
                    # timed.
                    self._frozen = cell.threads
                    if self._frozen:
                        self._fork_server.signal(self._number, "SIGSTOP")
            case "edit":
                await self._answer(frame)
            case _ if self._refusing:
                self._send("reply", rid=int(frame["rid"]), value=_CANCELED)
            case _:
                reply = partial(self._reply, int(frame["rid"]))
                task = asyncio.create_task(self._answer(frame))
                self._requests[task] = size
                self._request_bytes += size
                task.add_done_callback(reply)

    async def _answer(self, frame: Frame) -> Any:
        try:
            return await self._serve(frame)
        except Exception as error:
            return f"Error: {describe(error)}"

    def _reply(self, rid: int, task: asyncio.Task[Any]) -> None:
        self._request_bytes -= self._requests.pop(task)
        self._send("reply", rid=rid, value=_CANCELED if task.cancelled() else task.result())
        self._note_progress()

    @property
    def _backed_up(self) -> bool:
        return len(self._requests) >= _MAX_REQUESTS or self._request_bytes >= _MAX_REQUEST_BYTES

    def _note_progress(self) -> None:
        # Trust a cell's claim to be waiting only while there is something to wait for.
        self._clock.note(paused=self._backed_up or (self._waiters > 0 and self.busy))

    def _send(self, kind: str, **fields: Any) -> None:
        if self._writer and not self._writer.is_closing():
            self._writer.write(json.dumps({"type": kind, **fields}).encode() + b"\n")

    def _died(self, how: str) -> None:
        self.death = self.death or how
        self._ready.set()
        if self._result and not self._result.done():
            report = f"The REPL died: {self.death}\nIts variables are lost; `context` is reloaded."
            self._result.set_result(Cell(stderr=report, raised=True))


def _ending(code: int | None) -> str:
    if code is None:
        return "its parent process ended"
    if code >= 0:
        return f"it exited with code {code}"
    return f"it was ended by signal {-code} ({signal.strsignal(-code)})"
