"""Items that need tools or memories: a scratch session each, hosted in this process."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from importlib import import_module
from typing import Any

from chi.client.creation import SessionOptions, create_session
from chi.client.mentions import Outgoing
from chi.client.session import SessionClient
from chi.client.waiting import Wait
from chi.config.hosts import ModelRef
from chi.core.errors import SessionError
from chi.models.loose_json import count
from chi.sessions import outcomes
from chi.sessions.retention import remove_unowned
from chi.sessions.sidecar import Sidecar

# Each worker limits its own requests, so it is their number that must respect the host's limit. Any
# host allows the first figure, unless its `max_concurrency` says less.
_USUAL_WORKERS, _MAX_WORKERS = 2, 8


class AgentTurns:
    def __init__(
        self, ref: ModelRef, options: SessionOptions, schema: Any, say: Callable[[str], None]
    ) -> None:
        allowed = count(ref.host.options.get("max_concurrency"))
        self.capacity = min(allowed or _USUAL_WORKERS, _MAX_WORKERS)
        self._options, self._schema = options._replace(model=ref, scratch=True), schema
        self._say, self._said = say, set[str]()
        self._threads = ThreadPoolExecutor(self.capacity)
        self._workers: set[Any] = set()
        # Plugins load by importing, which two workers must not do at once.
        self._starting = threading.Lock()
        self._closed = False

    def submit(self, message: Outgoing) -> Future[dict[str, Any]]:
        return self._threads.submit(self._outcome, message)

    def close(self) -> None:
        with self._starting:
            self._closed = True
        for worker in list(self._workers):
            worker.close()
        self._threads.shutdown(cancel_futures=True)

    def _start(self) -> tuple[Sidecar, Any]:
        with self._starting:
            if self._closed:
                raise SessionError("the batch was stopped")
            sidecar = create_session(self._options)
            try:
                # Import by name, because services may not import the worker package, which is a
                # layer above.
                hosted = import_module("chi.worker.hosted").HostedWorker
                worker = hosted(sidecar, interactive=False, verbose=False)
            except BaseException:
                remove_unowned(sidecar)
                raise
            self._workers.add(worker)
        return sidecar, worker

    def _outcome(self, message: Outgoing) -> dict[str, Any]:
        sidecar, worker = self._start()
        try:
            outcome = Wait(SessionClient(sidecar).send(*message, schema=self._schema)).run()
        finally:
            worker.close()
            self._workers.discard(worker)
        for warning in set(outcome.warnings) - self._said:
            self._said.add(warning)
            self._say(f"Warning: {warning}")
        facts = outcomes.unsaved(outcome.to_json())
        return {key: facts[key] for key in facts if key not in ("session_id", "model")}
