"""Paging back through a session's transcript. It wakes no worker."""

from __future__ import annotations

from contextlib import suppress

from chi.client.connection import WorkerGoneError, find_worker
from chi.client.view.stored import PAGE_MESSAGES, Page, page_of
from chi.core.version import VERSION
from chi.sessions import store


def read_page(session_id: str, before: int | None = None, limit: int = PAGE_MESSAGES) -> Page:
    """As `page_of`. A worker has the record in memory, so it is asked if there is one."""
    sidecar = store.resolve(session_id)
    if connection := find_worker(sidecar):
        with connection, suppress(WorkerGoneError):
            if connection.hello["version"] == VERSION:
                return Page.from_json(connection.request("history", before=before, limit=limit))
    return page_of(store.load(sidecar), before, limit)
