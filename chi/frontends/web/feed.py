"""Follows one session for all the tabs and scripts that watch it.

It reads the disk while there is no worker, and follows a worker as soon as one starts.
"""

from __future__ import annotations

import asyncio
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from chi.client.reconnection import Reconnection
from chi.client.session import SessionClient
from chi.client.stream import EventStream, follow_in_thread
from chi.client.view import items
from chi.client.view.state import SessionState
from chi.client.view.stored import read_page
from chi.client.view.transcript import Transcript
from chi.core import events
from chi.core.errors import ChiError, NoWorkerError, SessionNotFoundError, WorkerGoneError, describe
from chi.core.threads import in_thread
from chi.frontends.web.listeners import Json, Listener
from chi.frontends.web.presenter import Presenter
from chi.frontends.web.stores import reading, summaries

FIRST_PAGE_MESSAGES = 24
_POLL_SECONDS, _BATCH_SECONDS = 0.4, 0.04
# A feed outlives its last listener, so that a page reload keeps items that aren't stored.
_LINGER_SECONDS = 20
_STREAMED = events.TextDelta | events.ThinkingDelta | events.OutputDelta | events.Progress
_MILESTONES = (
    events.TurnStarted
    | events.TurnEnded
    | events.InputMerged
    | events.InputWithdrawn
    | events.CommandFinished
)


class Subscriber(Protocol):
    """Receives every event of a feed, from the feed's start."""

    def __init__(self, state: SessionState) -> None:
        """`state` is the feed's, which follows each event before the subscriber does."""

    @property
    def has_listeners(self) -> bool:
        """Whether anyone listens. The feed stays open while this is true."""

    def follow(self, event: events.Event) -> None:
        """Receive an event. Each worker's events begin with `Attached`."""

    def follow_summary(self, summary: Json) -> None: ...

    def close(self) -> None:
        """Called when the feed stops following a worker."""


class Feed:
    def __init__(self, session_id: str, kinds: Sequence[type[Subscriber]], markdown: bool) -> None:
        self._sidecar, self._markdown = summaries.existing(session_id), markdown
        self._session = SessionClient(self._sidecar, attended=True)
        self.id, self.transcript, self.state = session_id, Transcript(session_id), SessionState()
        self.subscribers = [kind(self.state) for kind in kinds]
        # Whether a worker is being followed.
        self.is_live = False
        self._presenter = Presenter(markdown, self.state.cwd)
        self._before: int | None = None
        self._tabs: set[Listener] = set()
        self._stored: Json = {}
        self._stamp: object = None
        self._problem: Json | None = None
        self._sent_state: Json = {}
        self._reconnection, self._used_at = Reconnection(), time.monotonic()
        # The worker's events that wait to be taken. A thread adds to them, and sets `_news`.
        self._arrived: deque[events.Event] = deque()
        self._news, self._updating = asyncio.Event(), asyncio.Lock()
        self.task = asyncio.create_task(self._run())
        self.task.add_done_callback(lambda _: self._lose_worker())

    async def join(self, tab: Listener) -> None:
        await self.look()
        self._tabs.add(tab)
        tab.tell(self._snapshot())

    def leave(self, tab: Listener) -> None:
        self._tabs.discard(tab)
        self._used_at = time.monotonic()

    async def look(self) -> None:
        """Return once the feed is up to date, and follows the worker if there is one."""
        self._used_at = time.monotonic()
        await asyncio.shield(self._update())

    async def wake(self) -> None:
        """Start a worker, and follow it before it sends any event."""
        await in_thread(self._session.start)
        self._reconnection.reset()
        await self.look()

    async def refresh(self) -> None:
        """Reread the stored state that no event reports."""
        sidecar = self._sidecar
        with suppress(SessionNotFoundError):
            self._stored = await in_thread(
                lambda: {
                    "session": summaries.details(sidecar),
                    "queued": reading.queued(sidecar),
                    "returned": reading.handed_back(sidecar),
                }
            )
            for subscriber in self.subscribers:
                subscriber.follow_summary(self._stored["session"])
        self._tell_state()

    @property
    def pending_card(self) -> Json | None:
        """The last item, if it is a card with buttons."""
        last = self.transcript.items[-1:]
        return next(
            (at.to_json() for at in last if isinstance(at, items.Card) and at.actions), None
        )

    @property
    def _is_wanted(self) -> bool:
        if self._tabs or any(one.has_listeners for one in self.subscribers):
            self._used_at = time.monotonic()
        return time.monotonic() - self._used_at < _LINGER_SECONDS

    async def _run(self) -> None:
        while self._is_wanted:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), _POLL_SECONDS)
            is_streaming = bool(self._arrived) and isinstance(self._arrived[-1], _STREAMED)
            await self._update()
            if is_streaming:
                await asyncio.sleep(_BATCH_SECONDS)

    async def _update(self) -> None:
        async with self._updating:
            self._news.clear()
            try:
                await self._take([self._arrived.popleft() for _ in range(len(self._arrived))])
                if not self.is_live:
                    await self._attach()
                if not (self.is_live and self.state.running):
                    await self._read_if_changed()
            except Exception as error:
                self._lose_worker()
                is_gone = isinstance(error, SessionNotFoundError)
                problem = {"type": "problem", "gone": is_gone, "detail": describe(error)}
                if problem != self._problem:
                    self._problem = problem
                    self._tell(problem)

    async def _attach(self) -> None:
        """Follow the session's worker, if it has one."""
        loop, arrived = asyncio.get_running_loop(), self._arrived

        def follow() -> EventStream | None:
            with suppress(NoWorkerError, WorkerGoneError):
                stream = self._session.follow(start=False)
                if self.task.done():  # The feed ended while this thread was connecting.
                    stream.close()
                return stream
            return None

        def hand_over(event: events.Event) -> None:
            arrived.append(event)
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(self._news.set)

        if stream := await in_thread(follow):
            self.is_live = True
            self._reconnection.attached()
            await self._take(stream.received())
            follow_in_thread(stream, hand_over)

    def _lose_worker(self) -> None:
        self._session.stop_following()
        self.is_live, self._arrived, self._stamp = False, deque(), None
        for subscriber in self.subscribers:
            subscriber.close()

    async def _read_if_changed(self) -> None:
        if (stamp := summaries.stamp(self.id)) == self._stamp:
            return
        if self.is_live:
            self._stamp = stamp
            await self.refresh()
        else:
            await self._take([events.HistoryChanged()])

    async def _load(self, end: int | None) -> None:
        """Rebuild the transcript from the history before `end`."""
        self._stamp = summaries.stamp(self.id)
        page = await in_thread(lambda: read_page(self.id, end, FIRST_PAGE_MESSAGES))
        await self.refresh()
        session = self._stored.get("session", {})
        cwd = Path(session.get("working_directory", self.state.cwd))
        self.transcript = Transcript(self.id, page.items)
        if not (self.is_live or session.get("owner")):
            self.transcript.apply(events.WorkerLeft("gone"))
        self._presenter = Presenter(self._markdown, cwd)
        self._before, self._problem = page.before, None

    async def _take(self, batch: list[events.Event]) -> None:
        """Apply events, and send the tabs what changed, or a snapshot if the history did."""
        changes: list[items.ItemChange] = []
        before = self.transcript
        for event in batch:
            self.state.follow(event)
            for subscriber in self.subscribers:
                subscriber.follow(event)
            if isinstance(event, events.Attached | events.HistoryChanged):
                await self._load(getattr(event, "history_end", None))
                changes = []
            elif isinstance(event, events.NoteAdded):  # It is shown as it would be after a reload.
                event = events.Notice(event.text, source=event.source)
            changes += self.transcript.apply(event)
        shown = self._presenter.changes(changes)
        if self.transcript is not before and self._tabs:
            self._tell(self._snapshot())
        elif shown:
            self._tell({"type": "changes", "changes": shown})
        if any(map(_changes_stored_state, batch)):
            await self.refresh()
        self._tell_state()
        for event in batch:
            if isinstance(event, events.CommandFinished | events.TurnEnded | events.WorkerLeft):
                self._tell({"type": "event", "event": event.to_json() | {"text": ""}})
            if isinstance(event, events.WorkerLeft):
                await self._on_worker_exit(event)

    async def _on_worker_exit(self, left: events.WorkerLeft) -> None:
        self._lose_worker()
        # Whoever asked for a restart wants the new worker in their own environment.
        if self._reconnection.is_due(left) and left.reason != "restart":
            with suppress(ChiError):
                await in_thread(self._session.start)

    def _state(self) -> Json:
        doing, seconds = self.state.doing()
        return self._stored | {
            "live": self.is_live,
            "running": self.state.running,
            "doing": doing,
            "seconds": seconds,
            "status": dict(self.state.status),
        }

    def _tell_state(self) -> None:
        state = self._state()
        if changed := {key: at for key, at in state.items() if self._sent_state.get(key) != at}:
            self._sent_state = state
            self._tell({"type": "state", "state": changed})

    def _snapshot(self) -> Json:
        if self._problem:
            return {**self._problem, "session_id": self.id}
        shown = list(map(self._presenter.item, self.transcript.items))
        page = {"items": shown, "before": self._before, "state": self._state()}
        return {"type": "snapshot", "session_id": self.id, **page}

    def _tell(self, frame: Json) -> None:
        for tab in self._tabs:
            tab.tell({**frame, "session_id": self.id})


def _changes_stored_state(event: events.Event) -> bool:
    if isinstance(event, events.StatusChanged):
        return "queued" in event.values
    return isinstance(event, _MILESTONES)
