"""One session as it goes on, for all the tabs and scripts that watch it. It reads the disk while
there is no worker, and follows one as soon as there is."""

from __future__ import annotations

import asyncio
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import chain

from chi.client.api import EventStream
from chi.client.browsing import acting, reading, summaries
from chi.client.history import read_page
from chi.client.view import items
from chi.client.view.state import SessionState
from chi.client.view.transcript import Transcript
from chi.core import events
from chi.core.errors import ChiError, SessionNotFoundError, describe
from chi.core.threads import in_thread
from chi.frontends.web.listeners import Json, Listener
from chi.frontends.web.presenter import Presenter
from chi.frontends.web.script_events import ScriptEvents

FIRST_PAGE_MESSAGES = 24
_LOOK_SECONDS, _BATCH_SECONDS = 0.4, 0.04
# It outlives its last listener, so that a reload finds what the disk doesn't keep.
_LINGER_SECONDS = 20
_MOST_DEATHS = 3
_REWRITERS = ("/undo", "/redo", "/rewind", "!rollback")
_STREAMED = events.TextDelta | events.ThinkingDelta | events.OutputDelta | events.Progress
_ENDINGS = events.TurnEnded | events.CommandFinished | events.WorkerLeft
_MILESTONES = (
    events.TurnStarted
    | events.TurnEnded
    | events.InputMerged
    | events.InputWithdrawn
    | events.CommandFinished
)


class Feed:
    def __init__(self, session_id: str, *, markdown: bool) -> None:
        self._sidecar, self._markdown = summaries.existing(session_id), markdown
        self.id = session_id
        self.transcript, self.state = Transcript(session_id), SessionState()
        # None while there is no worker.
        self.script: ScriptEvents | None = None
        self._presenter = Presenter(markdown)
        self._before: int | None = None
        self._tabs: set[Listener] = set()
        self._stored: Json = {}
        self._stamp: object = None
        self._notes: dict[str, items.Notice] = {}
        self._problem: Json | None = None
        self._sent_state: Json = {}
        self._deaths, self._used_at = 0, time.monotonic()
        self._loaded, self._nudged = asyncio.Event(), asyncio.Event()
        self._looked: list[asyncio.Future[None]] = []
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
        if self.script is None and not self.task.done():
            self._looked.append(looked := asyncio.get_running_loop().create_future())
            self._nudged.set()
            await asyncio.wait([looked, self.task], return_when=asyncio.FIRST_COMPLETED)

    async def wake(self) -> ScriptEvents:
        """Start a worker, and follow it before it has anything to tell."""
        await in_thread(lambda: acting.wake(self._sidecar))
        self._deaths = 0
        await self.look()
        return self.script or ScriptEvents()

    async def refresh(self) -> None:
        """Read again what no event tells of."""
        sidecar = self._sidecar
        with suppress(SessionNotFoundError):
            self._stored = await in_thread(
                lambda: {
                    "session": summaries.details(sidecar),
                    "queued": reading.queued(sidecar),
                    "returned": reading.handed_back(sidecar),
                }
            )
            if self.script:
                self.script.follow_memories(self._stored["session"]["used_memory_names"])
        self._tell_state()

    def close(self) -> None:
        self.task.cancel()
        if self.script:
            self.script.close()

    @property
    def pending_card(self) -> Json | None:
        """One with buttons that nothing has followed."""
        last = self.transcript.items[-1:]
        return next(
            (at.to_json() for at in last if isinstance(at, items.Card) and at.actions), None
        )

    @property
    def _is_wanted(self) -> bool:
        if self._tabs or (self.script and self.script.listeners):
            self._used_at = time.monotonic()
        return time.monotonic() - self._used_at < _LINGER_SECONDS

    async def _run(self) -> None:
        while self._is_wanted:
            self._nudged.clear()
            asking = len(self._looked)
            try:
                await self._look_once()
            except Exception as error:
                is_gone = isinstance(error, SessionNotFoundError)
                self._fail({"type": "problem", "gone": is_gone, "detail": describe(error)})
            self._answer_lookers(asking)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._nudged.wait(), _LOOK_SECONDS)

    def _answer_lookers(self, count: int | None = None) -> None:
        for looked in self._looked[:count]:
            looked.set_result(None)
        del self._looked[:count]

    def _fail(self, problem: Json) -> None:
        if problem != self._problem:
            self._problem, self._stamp = problem, None
            self._tell(problem)
        self._loaded.set()

    async def _look_once(self) -> None:
        attended = acting.person_is_here()
        if found := await in_thread(lambda: reading.follow(self.id, attended=attended)):
            with found[0]:
                try:
                    await self._relay(*found)
                finally:
                    if self.script:
                        self.script.close()
                    self.script = None
        elif (stamp := summaries.stamp(self.id)) != self._stamp:
            self._stamp = stamp
            await self._load(None, [])

    async def _load(self, end: int | None, then: list[events.Event]) -> None:
        """Start afresh from the history before `end`."""
        page = await in_thread(lambda: read_page(self.id, end, FIRST_PAGE_MESSAGES))
        await self.refresh()
        if not (then or self._stored.get("session", {}).get("owner")):
            page = page._replace(items=list(map(_abandoned, page.items)))
        self.transcript, self._presenter = Transcript(self.id), Presenter(self._markdown)
        self.transcript.prepend(page)
        self._before, self._problem, self._notes = page.before, None, _notes(page.items)
        self._presenter.changes([one for event in then for one in self.transcript.apply(event)])
        if self._tabs:
            self._tell(self._snapshot())
        self._loaded.set()

    async def _relay(self, stream: EventStream, first: list[events.Event]) -> None:
        attached, *replay = first
        assert isinstance(attached, events.Attached)
        script = ScriptEvents()
        # What came after the replay, such as the worker's last word, is taken as live.
        cut = next((at for at, one in enumerate(replay) if isinstance(one, _ENDINGS)), len(replay))
        replay, late = replay[:cut], replay[cut:]
        for event in (attached, *replay):
            self.state.follow(event)
            script.follow(event)
        await self._load(attached.history_end, [attached, *replay])
        self.script = script
        script.follow_memories(self._stored["session"]["used_memory_names"])
        self._tell_state()
        self._answer_lookers()
        arrived = _pumped(chain(late, stream))
        while self._is_wanted:
            try:
                async with asyncio.timeout(1):
                    batch = [await arrived.get()]
            except TimeoutError:
                if not self.state.running:
                    await self._notice_changes(script)
                self._tell_state()
                continue
            batch += [arrived.get_nowait() for _ in range(arrived.qsize())]
            await self._take(batch, script)
            if isinstance(left := batch[-1], events.WorkerLeft):
                self.script = None
                script.close()
                await self._outlive(left)
                return
            if isinstance(batch[-1], _STREAMED):
                await asyncio.sleep(_BATCH_SECONDS)

    async def _take(self, batch: list[events.Event], script: ScriptEvents) -> None:
        changes: list[items.Change] = []
        for event in batch:
            self.state.follow(event)
            script.follow(event)
            if _rewrote_history(event):
                await self._load(None, [event])
                changes = []
            else:
                changes += self.transcript.apply(event)
        self._show(changes)
        for event in batch:
            if isinstance(event, events.CommandFinished | events.TurnEnded):
                self._tell({"type": "event", "event": event.to_json() | {"text": ""}})
        if any(isinstance(event, _MILESTONES) for event in batch):
            await self.refresh()
        self._tell_state()

    async def _notice_changes(self, script: ScriptEvents) -> None:
        """A note joins the history without an event."""
        if (stamp := summaries.stamp(self.id)) == self._stamp:
            return
        self._stamp = stamp
        page = await in_thread(lambda: read_page(self.id, None, FIRST_PAGE_MESSAGES))
        for note in _notes(page.items).values():
            if note.id not in self._notes:
                self._notes[note.id] = note
                script.emit("context_added", {"text": note.text, "source": note.source})
                self._show(self.transcript.apply(events.Notice(note.text, source=note.source)))
        await self.refresh()

    def _show(self, changes: list[items.Change]) -> None:
        if changes:
            self._tell({"type": "changes", "changes": self._presenter.changes(changes)})

    async def _outlive(self, left: events.WorkerLeft) -> None:
        """A worker that died with work in hand is replaced, as in the terminal."""
        self._tell({"type": "event", "event": left.to_json()})
        session = self._stored.get("session", {})
        had_work = session.get("status") == "running" or reading.queued(self._sidecar)
        self._stamp = None
        self._nudged.set()
        if left.reason in ("gone", "error") and had_work and self._deaths < _MOST_DEATHS:
            self._deaths += 1
            with suppress(ChiError):
                await in_thread(lambda: acting.wake(self._sidecar))

    def _state(self) -> Json:
        state, is_live = self.state, self.script is not None
        return self._stored | {
            "live": is_live,
            "running": state.running,
            "activity": state.activity(),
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


def _pumped(stream: Iterable[events.Event]) -> asyncio.Queue[events.Event]:
    loop, arrived = asyncio.get_running_loop(), asyncio.Queue[events.Event]()

    def pump() -> None:
        with suppress(RuntimeError):  # The loop has closed.
            try:
                for event in stream:
                    loop.call_soon_threadsafe(arrived.put_nowait, event)
            except Exception as error:
                left = events.WorkerLeft("error", describe(error))
                loop.call_soon_threadsafe(arrived.put_nowait, left)

    threading.Thread(target=pump, daemon=True).start()
    return arrived


def _notes(stored: Iterable[items.Item]) -> dict[str, items.Notice]:
    return {item.id: item for item in stored if isinstance(item, items.Notice)}


def _rewrote_history(event: events.Event) -> bool:
    if not isinstance(event, events.CommandFinished) or event.failed:
        return False
    return "".join(event.line.lower().split()[:1]) in _REWRITERS


def _abandoned(item: items.Item) -> items.Item:
    """With no owner, nothing runs and nothing waits."""
    match item:
        case items.Call(status="running"):
            return replace(item, status="stopped")
        case items.Question(state="open"):
            return replace(item, state="interrupted")
    return item
