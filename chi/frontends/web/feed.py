"""Follows one session for all the tabs and scripts that watch it.

It reads the disk while there is no worker, and follows a worker as soon as one starts.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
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
from chi.sessions.inbox import Input

FIRST_PAGE_MESSAGES = 24
_POLL_SECONDS, _BATCH_SECONDS = 0.4, 0.04
# A feed outlives its last listener, so that a page reload keeps items that aren't stored.
_LINGER_SECONDS = 20
_STREAMED = events.TextDelta | events.ThinkingDelta | events.OutputDelta | events.Progress
_ENDINGS = events.TurnEnded | events.CommandFinished | events.HistoryChanged | events.WorkerLeft
_MILESTONES = (
    events.TurnStarted
    | events.TurnEnded
    | events.InputMerged
    | events.InputWithdrawn
    | events.CommandFinished
)


class Subscriber(Protocol):
    """Receives every event of a feed, from the feed's start."""

    @property
    def has_listeners(self) -> bool:
        """Whether anyone listens. The feed stays open while this is true."""

    def expect(self, sent: Input, *, is_command: bool) -> None:
        """Note an input that is about to be sent through this server."""

    def follow(self, event: events.Event) -> None:
        """Receive an event. Each worker's events begin with `Attached`."""

    def follow_summary(self, summary: Json) -> None: ...

    def close(self) -> None:
        """Called when the feed stops following a worker."""


class Feed:
    def __init__(
        self, session_id: str, subscribers: Sequence[Subscriber], *, markdown: bool
    ) -> None:
        self._sidecar, self._markdown = summaries.existing(session_id), markdown
        self._session = SessionClient(self._sidecar, attended=True)
        self.id, self.subscribers = session_id, subscribers
        self.transcript, self.state = Transcript(session_id), SessionState()
        # Whether a worker is being followed.
        self.is_live = False
        self._is_closed = False
        self._presenter = Presenter(markdown, self.state.cwd)
        self._before: int | None = None
        self._tabs: set[Listener] = set()
        self._stored: Json = {}
        self._stamp: object = None
        self._problem: Json | None = None
        self._sent_state: Json = {}
        self._reconnection, self._used_at = Reconnection(), time.monotonic()
        self._loaded, self._poll_now = asyncio.Event(), asyncio.Event()
        self._pollers: list[asyncio.Future[None]] = []
        self.task = asyncio.create_task(self._run())

    async def join(self, tab: Listener) -> None:
        self._used_at = time.monotonic()
        await self._loaded.wait()
        self._tabs.add(tab)
        tab.tell(self._snapshot())

    def leave(self, tab: Listener) -> None:
        self._tabs.discard(tab)
        self._used_at = time.monotonic()

    async def look(self) -> None:
        """Return once a worker is being followed, if there is one."""
        self._used_at = time.monotonic()
        if not (self.is_live or self.task.done()):
            self._pollers.append(looked := asyncio.get_running_loop().create_future())
            self._poll_now.set()
            await asyncio.wait([looked, self.task], return_when=asyncio.FIRST_COMPLETED)

    async def wake(self) -> None:
        """Start a worker, and follow it before it sends any event."""
        await in_thread(self._session.start)
        self._reconnection.reset()
        await self.look()

    def announce(self, sent: Input, *, is_command: bool = False) -> None:
        for subscriber in self.subscribers:
            subscriber.expect(sent, is_command=is_command)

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

    def close(self) -> None:
        self._is_closed = True
        self.task.cancel()
        self._session.stop_following()
        self._lose_worker()

    def _lose_worker(self) -> None:
        self.is_live = False
        for subscriber in self.subscribers:
            subscriber.close()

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
            self._poll_now.clear()
            asking = len(self._pollers)
            try:
                await self._poll_once()
            except Exception as error:
                is_gone = isinstance(error, SessionNotFoundError)
                self._fail({"type": "problem", "gone": is_gone, "detail": describe(error)})
            self._release_pollers(asking)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._poll_now.wait(), _POLL_SECONDS)

    def _release_pollers(self, count: int | None = None) -> None:
        for looked in self._pollers[:count]:
            looked.set_result(None)
        del self._pollers[:count]

    def _fail(self, problem: Json) -> None:
        if problem != self._problem:
            self._problem, self._stamp = problem, None
            self._tell(problem)
        self._loaded.set()

    def _follow_worker(self) -> EventStream | None:
        with suppress(NoWorkerError, WorkerGoneError):
            stream = self._session.follow(start=False)
            if self._is_closed:  # The feed closed while this thread was connecting.
                stream.close()
            return stream
        return None

    async def _poll_once(self) -> None:
        if stream := await in_thread(self._follow_worker):
            with stream:
                try:
                    await self._relay(stream)
                finally:
                    self._lose_worker()
        elif (stamp := summaries.stamp(self.id)) != self._stamp:
            self._stamp = stamp
            await self._load(None, [])

    async def _load(self, end: int | None, then: list[events.Event]) -> None:
        """Rebuild the transcript from the history before `end`."""
        page = await in_thread(lambda: read_page(self.id, end, FIRST_PAGE_MESSAGES))
        await self.refresh()
        if not (then or self._stored.get("session", {}).get("owner")):
            page = page._replace(items=list(map(_abandoned, page.items)))
        cwd = Path(self._stored.get("session", {}).get("working_directory", self.state.cwd))
        self.transcript, self._presenter = (
            Transcript(self.id, page.items),
            Presenter(self._markdown, cwd),
        )
        self._before, self._problem = page.before, None
        self._presenter.changes([one for event in then for one in self._apply(event)])
        if self._tabs:
            self._tell(self._snapshot())
        self._loaded.set()

    def _apply(self, event: events.Event) -> list[items.ItemChange]:
        """Apply an event. A note becomes a notice at once, as it would after a reload."""
        if isinstance(event, events.NoteAdded):
            event = events.Notice(event.text, source=event.source)
        return self.transcript.apply(event)

    def _follow(self, event: events.Event) -> None:
        self.state.follow(event)
        for subscriber in self.subscribers:
            subscriber.follow(event)

    async def _relay(self, stream: EventStream) -> None:
        attached, *replay = stream.received()
        assert isinstance(attached, events.Attached)
        self._reconnection.attached()
        # Events from the first ending onwards came after the replay, so they are treated as live.
        cut = next((at for at, one in enumerate(replay) if isinstance(one, _ENDINGS)), len(replay))
        replay, late = replay[:cut], replay[cut:]
        for event in (attached, *replay):
            self._follow(event)
        await self._load(attached.history_end, [attached, *replay])
        self.is_live = True
        self._tell_state()
        self._release_pollers()
        arrived = _queued_events(chain(late, stream))
        while self._is_wanted:
            try:
                async with asyncio.timeout(1):
                    batch = [await arrived.get()]
            except TimeoutError:
                if not self.state.running:
                    await self._refresh_if_changed()
                self._tell_state()
                continue
            batch += [arrived.get_nowait() for _ in range(arrived.qsize())]
            await self._take(batch)
            if isinstance(left := batch[-1], events.WorkerLeft):
                self._lose_worker()
                await self._on_worker_exit(left)
                return
            if isinstance(batch[-1], _STREAMED):
                await asyncio.sleep(_BATCH_SECONDS)

    async def _take(self, batch: list[events.Event]) -> None:
        changes: list[items.ItemChange] = []
        for event in batch:
            self._follow(event)
            if isinstance(event, events.HistoryChanged):
                await self._load(None, [event])
                changes = []
            else:
                changes += self._apply(event)
        self._show(changes)
        if any(map(_changes_stored_state, batch)):
            await self.refresh()
        self._tell_state()
        for event in batch:
            if isinstance(event, events.CommandFinished | events.TurnEnded):
                self._tell({"type": "event", "event": event.to_json() | {"text": ""}})

    async def _refresh_if_changed(self) -> None:
        if (stamp := summaries.stamp(self.id)) != self._stamp:
            self._stamp = stamp
            await self.refresh()

    def _show(self, changes: list[items.ItemChange]) -> None:
        if changes:
            self._tell({"type": "changes", "changes": self._presenter.changes(changes)})

    async def _on_worker_exit(self, left: events.WorkerLeft) -> None:
        self._tell({"type": "event", "event": left.to_json()})
        self._stamp = None
        self._poll_now.set()
        # Whoever asked for a restart wants the new worker in their own environment.
        if self._reconnection.is_due(left) and left.reason != "restart":
            with suppress(ChiError):
                await in_thread(self._session.start)

    def _state(self) -> Json:
        state, is_live = self.state, self.is_live
        doing, seconds = state.doing()
        return self._stored | {
            "live": is_live,
            "running": state.running,
            "doing": doing,
            "seconds": seconds,
            "status": dict(state.status) if is_live else {},
            "commands": state.commands,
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


def _queued_events(stream: Iterable[events.Event]) -> asyncio.Queue[events.Event]:
    loop, arrived = asyncio.get_running_loop(), asyncio.Queue[events.Event]()

    def hand_over(event: events.Event) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(arrived.put_nowait, event)

    follow_in_thread(stream, hand_over)
    return arrived


def _abandoned(item: items.Item) -> items.Item:
    """Mark an item as stopped or interrupted, because the session has no owner."""
    match item:
        case items.Call(status="running"):
            return replace(item, status="stopped")
        case items.Question(state="open"):
            return replace(item, state="interrupted")
    return item
