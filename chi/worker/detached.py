"""A worker as a process of its own."""

from __future__ import annotations

import asyncio
import gc
import os
import signal
from contextlib import suppress
from typing import Any

from chi.client.connection import connect
from chi.client.spare import start_spare
from chi.core.errors import ChiError, describe
from chi.core.events import Event, TurnEnded
from chi.core.threads import in_thread
from chi.runtime import Runtime
from chi.sessions.address import frame
from chi.sessions.inbox import input_files
from chi.sessions.sidecar import Sidecar
from chi.worker.run import own
from chi.worker.worker import Worker

# A spare starts this long after the first turn, so that loading it slows no answer.
_SPARE_DELAY_SECONDS = 0.25


def freeze_loaded_objects() -> None:
    """Turn the garbage collector on once the code has loaded, and exempt what is loaded."""
    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()


def run(session_id: str) -> int:
    try:
        sidecar = Sidecar(session_id)
        # Not `asyncio.run`, which would wait for every thread that a plugin left behind.
        worker = asyncio.new_event_loop().run_until_complete(own(sidecar, _ready, detached=True))
    except Exception as error:
        _report(error=describe(error), kind=type(error).__name__)
        return 1
    if worker.lifetime.leaving in ("idle", "exit") and input_files(sidecar):
        with suppress(ChiError):  # A message arrived just as this worker let go, so start another.
            connect(sidecar).close()
    return 1 if worker.lifetime.failure else 0


def _ready(worker: Worker) -> None:
    def terminated() -> None:
        worker.lifetime.leave("stopped" if worker.runtime.session.sidecar.stopped else "terminated")

    os.chdir(worker.runtime.cwd)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, terminated)
    # Tests and benchmarks set this variable, so that they don't pay for a spare that goes unused.
    if not os.environ.get("CHI_NO_SPARE_WORKER"):
        _leave_a_spare(worker.runtime)
    _report()


def _leave_a_spare(runtime: Runtime) -> None:
    due = True

    async def start() -> None:
        await asyncio.sleep(_SPARE_DELAY_SECONDS)
        await in_thread(start_spare)

    def hear(event: Event) -> None:
        nonlocal due
        # Only scripts start sessions faster than a worker loads, so a person's session needs no
        # spare.
        if due and isinstance(event, TurnEnded) and not runtime.bus.attended:
            due = False
            runtime.jobs.background(start())

    runtime.bus.subscribe(hear)


def _report(**problem: Any) -> None:
    with suppress(OSError):  # The process that started this worker may be gone.
        os.write(1, b"\n" + frame({"type": "started", **problem}))
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 1)
    os.dup2(nowhere, 2)
    os.close(nowhere)
