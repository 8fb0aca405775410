"""A session's delegates: which are running, and seeing that each report is read exactly once."""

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
from chi.sessions.inbox import Input, input_files
from chi.sessions.journal import Change
from chi.sessions.sidecar import Sidecar
from chi.sessions.wakes import may_wake

_SOURCE = "delegate_report"
_REMEMBERED_KEYS = 100


class Children:
    """A posted report stays on disk until the turn that read it has stayed.

    Its state in the record holds `running` (ids), `newest` (an id) and `read` (report keys).
    """

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._sidecar = runtime, runtime.session.sidecar
        self.links: dict[str, ChildLink] = {}
        # The calls of one step take the free places in their order.
        self.assigning = asyncio.Lock()
        self._news = asyncio.Event()
        self._just_started = False
        # By call id: returned by a call whose result waits behind those of earlier calls.
        self._taken: dict[str, Report] = {}
        runtime.bus.subscribe(self._hear)
        runtime.jobs.watch(self._sidecar.children, self.look)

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
        """Pick up where the last worker left off, after the message that started this one."""

        async def after_a_while() -> None:
            # A worker that a report started has nothing else to keep it from leaving as idle.
            with (
                self._runtime.jobs.keep_alive("a report is waiting")
                if self.unread()
                else nullcontext()
            ):
                await asyncio.sleep(quiet_seconds)
                self._just_started = False
                self.look()

        self._just_started = True
        self._runtime.jobs.background(after_a_while())
        if not self._state:
            self._remember(read=[])
        for child_id in self._state.get("running", ()):
            self.follow(Sidecar(child_id))

    def follow(self, child: Sidecar, *, given_task: bool = False) -> None:
        if child.id in self.links:
            self.links[child.id].request("wake")
        else:
            self.links[child.id] = ChildLink(self._runtime, child, self.look)
            self._runtime.jobs.background(self._attend(child))
        self.expect(child, given_task=given_task)
        self._runtime.bus.set_status(children=len(self.links))

    def expect(self, child: Sidecar, *, given_task: bool) -> None:
        """Put on record that it has work, for the next worker to follow if this one dies."""
        running = list(dict.fromkeys([*self._state.get("running", ()), child.id]))
        changes = {"running": running, "newest": child.id if given_task else self.newest}
        if self._state | changes != self._state:
            self._remember(**changes)

    async def _attend(self, child: Sidecar) -> None:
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
            self.look()

    def _read_keys(self) -> list[str]:
        return [*self._state.get("read", ()), *(report.key for report in self._taken.values())]

    def unread(self) -> list[Report]:
        read = self._read_keys()
        reports = {
            each.key: each for _, each in posted_reports(self._sidecar) if each.key not in read
        }
        newest = {report.child_id: report for report in reports.values()}
        # A question is stale once its child has said more.
        return [r for r in reports.values() if r.status != "question" or newest[r.child_id] is r]

    def _mark_read(self, report: Report, *messages: Message) -> None:
        read = [*self._state.get("read", ())[-_REMEMBERED_KEYS:], report.key]
        keep = {STATE_KEY: self._state | {"read": read}}
        self._runtime.session.change(Change(append=messages, keep=keep))

    async def take(
        self, call_id: str, child_id: str | None, timeout: float, skip: Collection[Report] = ()
    ) -> Report | None:
        """The next report of one child, or of any. None after `timeout`, or if none can come."""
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
        """A report counts as read only once the result that holds it is on disk."""
        if isinstance(event, ToolFinished) and (report := self._taken.pop(event.call_id, None)):
            self._mark_read(report)

    def join_turn(self) -> None:
        """Between two steps, add what no tool call has returned."""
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

    def look(self) -> None:
        """Hand any news to a waiting call, or else start a turn for it."""
        news, self._news = self._news, asyncio.Event()
        news.set()
        if self._can_wake() and (unread := self.unread()):
            # The others join the turn at its first step.
            first = unread[0]
            self._runtime.turns.submit(
                Input(self._text(first), f"child:{first.child_id[:8]}", _SOURCE, origin=_SOURCE)
            )
            self._mark_read(first)

    def _can_wake(self) -> bool:
        runtime, record = self._runtime, self._runtime.session.record
        at_step_limit = (record.pending_question or {}).get("kind") == "continue"
        if self._just_started or runtime.turns.id or at_step_limit or input_files(self._sidecar):
            return False
        owner = self._sidecar.owner()
        return (
            runtime.config.text("session.delegate_reports") == "wake"
            and not (self._sidecar.stopped or self._sidecar.archived or record.scratch)
            and not (owner and owner.kind == "tui")
            and may_wake(record, runtime.config)
        )

    def _text(self, report: Report) -> str:
        return report.text(self._runtime.config.integer("max_tool_output_chars"))
