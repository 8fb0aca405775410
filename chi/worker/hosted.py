"""A worker on a thread of the client's process, for `--no-shared`, one-shot runs and scratch."""

from __future__ import annotations

import asyncio
import threading
from concurrent.futures import Future
from contextlib import suppress

from chi.client.control import without_worker
from chi.sessions.sidecar import Sidecar
from chi.worker.run import own
from chi.worker.worker import Worker


class HostedWorker:
    """Runs a worker on a thread. Clients in this process use its socket, like any others."""

    def __init__(self, sidecar: Sidecar, *, interactive: bool, verbose: bool) -> None:
        self._loop = asyncio.new_event_loop()
        started: Future[Worker] = Future()

        def run() -> None:
            serving = own(
                sidecar,
                started.set_result,
                detached=False,
                interactive=interactive,
                verbose=verbose,
            )
            try:
                self._loop.run_until_complete(serving)
            except Exception as error:
                if started.done():
                    raise
                started.set_exception(error)
            finally:
                self._loop.close()

        self._thread = threading.Thread(target=run, daemon=True)
        with without_worker(sidecar):
            self._thread.start()
            self._worker = started.result()

    @property
    def running(self) -> bool:
        return self._thread.is_alive()

    def close(self) -> None:
        """Stop the worker. A running turn is canceled and saved."""
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._worker.lifetime.leave, "exit")
        self._thread.join(15)
