"""Delegation's place in a worker: a parent reads its children's reports, and a child rings."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from chi.core import events
from chi.core.errors import ChiError
from chi.engine.hooks import AfterTurn, BeforeGeneration, TurnEnding
from chi.engine.tool import in_thread
from chi.features.delegates.feature import FROM_PARENT, STATE_KEY, children_of
from chi.sessions.sidecar import Sidecar, names_in

if TYPE_CHECKING:
    from chi.engine.agent import Host

_QUIET_SECONDS = 2


def attach(host: Host) -> None:
    record = host.session.record
    if record.is_delegate and record.parent_id:
        host.subscribe(_Bell(host, Sidecar(record.parent_id)).hear)
    else:
        _attach_parent(host)


def _attach_parent(host: Host) -> None:
    """A session that never delegates loads nothing more."""
    session = host.session

    async def before_generation(_: BeforeGeneration) -> None:
        if STATE_KEY in session.record.chi:
            children_of(host).join_turn()

    async def turn_ending(point: TurnEnding) -> None:
        if STATE_KEY in session.record.chi:
            children_of(host).turn_ending(point.rolled_back)

    async def after_turn(_: AfterTurn) -> None:
        if STATE_KEY in session.record.chi:
            children_of(host).look()

    host.hooks.on(BeforeGeneration, before_generation)
    host.hooks.on(TurnEnding, turn_ending)
    host.hooks.on(AfterTurn, after_turn)
    if STATE_KEY in session.record.chi or names_in(session.sidecar.children):
        children_of(host).resume(_QUIET_SECONDS)


class _Bell:
    """Rings before any client hears the event, so a parent that hears it finds the ring."""

    def __init__(self, host: Host, parent: Sidecar) -> None:
        self._host, self._parent = host, parent
        # A turn that a person starts in the child is between the two of them.
        self._for_parent = (host.session.record.last_turn or {}).get("origin") != "client"
        self._last_key = ""

    def hear(self, event: events.Event) -> None:
        match event:
            case events.TurnStarted(origin=origin, prompt=prompt) if prompt:
                self._for_parent = origin != "client"
            case events.InputMerged(source=source) if source == FROM_PARENT:
                self._for_parent = True
            case events.TurnEnded() | events.QuestionAsked() if self._for_parent:
                self._ring()
            case events.WorkerLeft(reason="error") if "turn" in self._host.session.record.chi:
                self._ring(alive=False)

    def _ring(self, *, alive: bool = True) -> None:
        from chi.features.delegates.reports import latest_report, ring

        if not self._parent.record_path.exists():
            return
        report = latest_report(self._host.session.sidecar, self._host.session.record, alive=alive)
        if report and report.key != self._last_key:
            self._last_key = report.key
            ring(self._parent, report)
        # With no report, it is an approval, which only a live parent can put to its user.
        wanted = report is None or self._host.config.text("session.delegate_reports") == "wake"
        if wanted and not (self._parent.owner() or self._parent.stopped or self._parent.archived):
            self._host.background(in_thread(self._wake_parent))

    def _wake_parent(self) -> None:
        from chi.client.connection import connect
        from chi.sessions import store

        # If it can't start, the ring waits for the day it can.
        with suppress(ChiError):
            if not store.load(self._parent).scratch:
                connect(self._parent).close()
