"""A delegate's side: posting each report to its parent, and waking the parent to read it."""

from __future__ import annotations

from contextlib import suppress

from chi.client.connection import connect
from chi.core import events
from chi.core.errors import ChiError
from chi.core.threads import in_thread
from chi.features.delegates.family import FROM_PARENT
from chi.features.delegates.reports import latest_report, post_report
from chi.runtime import Runtime
from chi.sessions import store
from chi.sessions.sidecar import Sidecar


class Reporter:
    """Posts a delegate's reports.

    It does so before any client gets the event, so a parent that hears of it finds the report.
    """

    def __init__(self, runtime: Runtime, parent: Sidecar) -> None:
        self._runtime, self._parent = runtime, parent
        # A turn that a person starts in the child is not reported to the parent.
        self._for_parent = runtime.session.record.ended.origin != "client"
        self._last_key = ""

    def hear(self, event: events.Event) -> None:
        match event:
            case events.TurnStarted(origin=origin, prompt=prompt) if prompt:
                self._for_parent = origin != "client"
            case events.InputMerged(source=source) if source == FROM_PARENT:
                self._for_parent = True
            case events.TurnEnded() | events.QuestionAsked() if self._for_parent:
                self._report()
            case events.WorkerLeft(reason="error") if self._runtime.session.record.open_turn:
                self._report(alive=False)

    def _report(self, *, alive: bool = True) -> None:
        if not self._parent.record_path.exists():
            return
        report = latest_report(
            self._runtime.session.sidecar, self._runtime.session.record, alive=alive
        )
        if report and report.key != self._last_key:
            self._last_key = report.key
            post_report(self._parent, report)
        # No report means an approval, and only a running parent can put that to its user.
        wanted = report is None or self._runtime.config.text("session.delegate_reports") == "wake"
        if wanted and not (self._parent.owner() or self._parent.stopped or self._parent.archived):
            self._runtime.jobs.background(in_thread(self._wake_parent))

    def _wake_parent(self) -> None:
        # If the parent can't start now, the report waits until it can.
        with suppress(ChiError):
            if not store.load(self._parent).scratch:
                connect(self._parent).close()
