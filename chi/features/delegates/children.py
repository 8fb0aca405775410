"""A session's delegates: tracking those that run, and reading each report exactly once."""

from __future__ import annotations

import asyncio
from collections.abc import Collection
from contextlib import nullcontext, suppress
from typing import Any

from chi.core.events import Event, InputMerged, ToolFinished
from chi.core.messages import USER, Message
from chi.features.delegates.child_link import ChildLink
from chi.features.delegates.family import STATE_KEY
from chi.features.delegates.reports import Report, post_report, posted_reports
from chi.runtime import Runtime
from chi.sessions.inbox import Input, waiting_inputs
from chi.sessions.journal import RecordChange
from chi.sessions.sidecar import Sidecar
from chi.sessions.wakes import may_wake

_SOURCE = "delegate_report"
_REMEMBERED_KEYS = 100


class Children:
    """Tracks a session's delegates.

    A posted report stays on disk until the turn that read it is saved. The state in the record
    holds `running` (ids), `newest` (an id) and `read` (report keys).
    """

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._sidecar = runtime, runtime.session.sidecar
        self.links: dict[str, ChildLink] = {}
        # This lock makes one step's calls take the free places in order.
        self.assigning = asyncio.Lock()
        self._news = asyncio.Event()
        self._just_started = False
        # Reports, by call id, that a call has returned but whose result isn't saved yet.
        self._taken: dict[str, Report] = {}
        runtime.bus.subscribe(self._hear)
        runtime.jobs.watch(self._sidecar.children, self.check_reports)

    @property
    def _state(self) -> dict[str, Any]:
        return self._runtime.session.record.kept(STATE_KEY)

    def _remember(self, **changes: Any) -> None:
        self._runtime.session.keep(STATE_KEY, self._state | changes)

    @property
    def newest(self) -> str | None:
        """The child that was last given a task."""
        return self._state.get("newest")

    def resume(self, quiet_seconds: float) -> None:
        """Carry on where the last worker left off, once the message that started this one is in."""

        async def after_a_while() -> None:
            # If a report started this worker, nothing else keeps it from exiting as idle.
            with (
                self._runtime.jobs.keep_alive("a report is waiting")
                if self.unread()
                else nullcontext()
            ):
                await asyncio.sleep(quiet_seconds)
                self._just_started = False
                self.check_reports()

        self._just_started = True
        self._runtime.jobs.background(after_a_while())
        if not self._state:
            self._remember(read=[])
        for child_id in self._state.get("running", ()):
            self.follow(Sidecar(child_id))

    def follow(self, child: Sidecar, *, given_task: bool = False) -> None:
        if child.id not in self.links:
            self.links[child.id] = ChildLink(self._runtime, child, self.check_reports)
            self._runtime.jobs.background(self._follow_until_done(child))
        self.expect(child, given_task=given_task)
        self._runtime.bus.set_status(children=len(self.links))

    def expect(self, child: Sidecar, *, given_task: bool) -> None:
        """Record that a child has work, so that the next worker follows it if this one dies."""
        running = list(dict.fromkeys([*self._state.get("running", ()), child.id]))
        changes = {"running": running, "newest": child.id if given_task else self.newest}
        if self._state | changes != self._state:
            self._remember(**changes)

    async def _follow_until_done(self, child: Sidecar) -> None:
        with self._runtime.jobs.keep_alive("a delegate is running"):
            try:
                report = await self.links[child.id].follow()
            finally:
                del self.links[child.id]
                self._runtime.bus.set_status(children=len(self.links) or None)
            known = [*self._read_keys(), *(each.key for each in self.unread())]
            if report and report.key not in known:
                post_report(self._sidecar, report)
            self._remember(running=list(self.links))
            self.check_reports()

    def _read_keys(self) -> list[str]:
        return [*self._state.get("read", ()), *(report.key for report in self._taken.values())]

    def unread(self) -> list[Report]:
        read = self._read_keys()
        reports = {
            each.key: each for _, each in posted_reports(self._sidecar) if each.key not in read
        }
        newest = {report.child_id: report for report in reports.values()}
        # Drop a question if its child has reported something since.
        return [r for r in reports.values() if r.status != "question" or newest[r.child_id] is r]

    def _mark_read(self, report: Report, *messages: Message) -> None:
        read = [*self._state.get("read", ())[-_REMEMBERED_KEYS:], report.key]
        keep = {STATE_KEY: self._state | {"read": read}}
        self._runtime.session.change(RecordChange(append=messages, keep=keep))

    async def take(
        self, call_id: str, child_id: str | None, timeout: float, skip: Collection[Report] = ()
    ) -> Report | None:
        """Wait for the next report of one child, or of any.

        Return None after `timeout`, or if no report can come.
        """
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while True:
                    for report in self.unread():
                        if child_id in (None, report.child_id) and report not in skip:
                            self._taken[call_id] = report
                            return report
                    if not (child_id in self.links if child_id else self.links):
                        break
                    await self._news.wait()
        return None

    def _hear(self, event: Event) -> None:
        """Mark a report as read only once the result that holds it is on disk."""
        if isinstance(event, ToolFinished) and (report := self._taken.pop(event.call_id, None)):
            self._mark_read(report)

    def join_turn(self) -> None:
        """Between two steps, give the model the reports that no tool call has returned."""
        if self._runtime.config.text("session.delegate_reports") == "off":
            return
        for report in self.unread():
            text = self._text(report)
            self._mark_read(report, Message(USER, text, kind="input", source=_SOURCE))
            self._runtime.bus.emit(InputMerged(text, _SOURCE))

    def turn_ending(self, rolled_back: bool) -> None:
        on_disk = list(posted_reports(self._sidecar))
        if rolled_back:
            keys = {report.key for _, report in on_disk}
            self._remember(read=[key for key in self._state.get("read", ()) if key not in keys])
            return
        unread = {report.key for report in self.unread()}
        for path, report in on_disk:
            if report.key not in unread:
                path.unlink(missing_ok=True)

    def check_reports(self) -> None:
        """Hand new reports to a waiting call, or else start a turn for them."""
        news, self._news = self._news, asyncio.Event()
        news.set()
        if self._can_wake() and (unread := self.unread()):
            # The other reports join the turn at its first step.
            first = unread[0]
            self._runtime.turns.submit(
                Input(self._text(first), f"child:{first.child_id[:8]}", _SOURCE, origin=_SOURCE)
            )
            self._mark_read(first)

    def _can_wake(self) -> bool:
        runtime, record = self._runtime, self._runtime.session.record
        at_step_limit = (record.pending_question or {}).get("kind") == "continue"
        if self._just_started or runtime.turns.id or at_step_limit:
            return False
        if any(one.command_by is None for one in waiting_inputs(self._sidecar)):
            return False  # That message's turn will take the reports.
        owner = self._sidecar.owner()
        return (
            runtime.config.text("session.delegate_reports") == "wake"
            and not (self._sidecar.stopped or self._sidecar.archived or record.scratch)
            and not (owner and owner.kind == "tui")
            and may_wake(record, runtime.config)
        )

    def _text(self, report: Report) -> str:
        return report.text(self._runtime.config.integer("max_tool_output_chars"))
