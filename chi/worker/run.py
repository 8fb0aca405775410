"""A worker's life from start to end: take the lock, serve, tidy up and release it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

from chi.core.errors import ChiError, SessionNotFoundError, describe
from chi.sessions import store
from chi.sessions.owned import OwnedSession
from chi.sessions.sidecar import Sidecar
from chi.worker.worker import Worker

_RETENTION_KEYS = ("session.retention_days", "session.max_count")


async def own(
    sidecar: Sidecar,
    ready: Callable[[Worker], None],
    *,
    detached: bool,
    interactive: bool = True,
    verbose: bool = False,
) -> Worker:
    """Run a worker until it leaves. `ready` is called once its socket listens."""
    if not sidecar.record_path.exists():
        raise SessionNotFoundError(f"no session {sidecar.id}")
    session = OwnedSession(sidecar, "worker" if detached else "tui")
    try:
        if detached:
            store.refuse_scratch(session.record)
        first_model = session.record.model_name
        worker = Worker(session, detached=detached, interactive=interactive, verbose=verbose)
        await worker.start()
        ready(worker)
        if any(worker.runtime.config.source(key) != "default" for key in _RETENTION_KEYS):
            worker.runtime.jobs.background(_sweep(worker))
        await worker.serve()
        with suppress(ChiError):
            _tidy(worker, first_model)
    finally:
        session.close()
    return worker


async def _sweep(worker: Worker) -> None:
    from chi.core.threads import in_thread
    from chi.sessions.retention import sweep_if_due

    await in_thread(lambda: sweep_if_due(worker.runtime.config))


def _tidy(worker: Worker, first_model: str) -> None:
    session, record = worker.runtime.session, worker.runtime.session.record
    if record.scratch or _is_disposable(worker, first_model):
        store.remove(session.sidecar)
    elif worker.lifetime.failure and not record.open_turn and not session.diverged:
        with session.saving():
            session.update(status="error", last_prompt=describe(worker.lifetime.failure))
    elif not worker.lifetime.failure and (session.unsaved or record.pending_question):
        with session.saving():
            session.update(pending_question=None)


def _is_disposable(worker: Worker, first_model: str) -> bool:
    record = worker.runtime.session.record
    if worker.lifetime.leaving not in ("idle", "exit") or worker.runtime.config.flag(
        "session.keep_empty"
    ):
        return False
    if record.first_preview or record.model_name != first_model:
        return False
    from chi.sessions.retention import is_empty

    return is_empty(record, worker.runtime.session.sidecar)
