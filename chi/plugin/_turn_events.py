"""Passing a turn's events to plugins' hooks, and dealing with a hook that fails."""

from __future__ import annotations

import asyncio
import time
from typing import TYPE_CHECKING

from chi.core import events as stream
from chi.core.errors import UsageError
from chi.core.messages import MODEL, ToolCall
from chi.engine import hooks as points
from chi.engine.agent import Agent
from chi.plugin import _events as events
from chi.plugin._dispatch import Dispatcher, LoadedHook
from chi.plugin._modules import explain

if TYPE_CHECKING:
    from chi.runtime import Runtime

_PROGRESS_CHARS = 2000
_PROGRESS_SECONDS = 1


class TurnEvents:
    def __init__(self, agent: Agent) -> None:
        self._runtime, self._tools = agent.runtime, agent.tools
        self.dispatcher = Dispatcher()
        self._session_started = False
        self._reply: _StreamingReply | None = None
        for kind in (points.BeforeGeneration, points.AfterGeneration, points.AfterToolCall):
            agent.hooks.on(kind, self.fire)
        agent.hooks.on(points.BeforeToolCall, self._before_tool_call)
        agent.hooks.on(points.TurnEnding, self._turn_ending)
        agent.runtime.bus.subscribe(self._hear)

    async def fire(self, point: points.Hookable) -> None:
        async for hook, _, error in self.dispatcher.deliver(point):
            if error:
                self._report(hook, error)

    def _report(self, hook: LoadedHook, error: Exception) -> None:
        if hook.entry.on_error == "drop":
            hook.drop(error)
            return
        hook.context._log_failure(error)
        if hook.entry.on_error != "skip":
            name, event = hook.context.name, hook.entry.event
            self._runtime.bus.warn(f"the {event} hook of {name} failed: {explain(error)}")

    async def before_turn(self, point: points.BeforeTurn) -> None:
        if not self._session_started:
            self._session_started = True
            await self.fire(events.SessionStart())
        await self.fire(point)

    async def _before_tool_call(self, point: points.BeforeToolCall) -> None:
        async for hook, event, failure in self.dispatcher.deliver(point):
            point.max_chars = event.max_chars
            try:
                if failure:
                    raise failure
                if event.call is not point.call:
                    self._replace_call(point, event.call)
            except Exception as error:
                self._report(hook, error)
                if hook.entry.on_error == "fail_closed":
                    event.deny(f"it failed: {explain(error)}")

    def _replace_call(self, point: points.BeforeToolCall, wanted: object) -> None:
        if not isinstance(wanted, ToolCall):
            raise UsageError("event.call must be a ToolCall; event.rewrite(…) changes arguments")
        point.definition, point.call = self._tools.resolve(wanted)

    async def _turn_ending(self, point: points.TurnEnding) -> None:
        self._end_reply()
        if point.status == "failed":
            return
        status = "canceled" if point.status == "canceled" else "completed"
        session = self._runtime.session
        answered = bool(session.messages) and session.messages[-1].role == MODEL
        ended = events.AfterTurn(status, session.messages[-1].content if answered else "")
        async for hook, event, error in self.dispatcher.deliver(ended):
            if error:
                self._report(hook, error)
            if event._presented and answered and session.messages[-1].role == MODEL:
                ended.display = event.display
                session.replace(-1, session.messages[-1].with_extra(display=event.display))
        await self.fire(events.SessionEnd())

    def _hear(self, event: stream.Event) -> None:
        match event:
            case stream.TextDelta() | stream.ThinkingDelta() if self._reply:
                self._reply.add(event)
            case stream.GenerationStarted(step=step):
                self._end_reply()
                if self.dispatcher.is_heard(events.GenerationProgress.name):
                    self._reply = _StreamingReply(self, self._runtime, step)
            case stream.TextDiscarded(reason="retry") if self._reply:
                self._hear(stream.GenerationStarted(self._reply.step))
            case stream.GenerationFinished(step=int()) | stream.TextDiscarded(reason="cut"):
                self._end_reply()

    def _end_reply(self) -> None:
        if self._reply:
            self._reply.close()
        self._reply = None


class _StreamingReply:
    """Batches one reply's deltas for hooks, which run beside the stream and never hold it up."""

    def __init__(self, turn_events: TurnEvents, runtime: Runtime, step: int) -> None:
        self.step = step
        self._turn_events, self._runtime = turn_events, runtime
        self._started = self._reported = time.monotonic()
        self._new: dict[str, list[str]] = {"thinking": [], "text": []}
        self._totals = {"thinking": 0, "text": 0}
        self._unreported = 0
        self._task: asyncio.Task[None] | None = None

    def add(self, delta: stream.TextDelta | stream.ThinkingDelta) -> None:
        kind = "text" if isinstance(delta, stream.TextDelta) else "thinking"
        self._new[kind].append(delta.text)
        self._totals[kind] += len(delta.text)
        self._unreported += len(delta.text)
        if self._task is None and self._due():
            self._task = self._runtime.jobs.background(self._report())

    def _due(self) -> bool:
        waited = time.monotonic() - self._reported
        return self._unreported >= (1 if waited >= _PROGRESS_SECONDS else _PROGRESS_CHARS)

    async def _report(self) -> None:
        while self._due():
            new = {kind: "".join(parts) for kind, parts in self._new.items()}
            self._new, self._unreported = {"thinking": [], "text": []}, 0
            self._reported = time.monotonic()
            await self._turn_events.fire(
                events.GenerationProgress(
                    self.step,
                    thinking=new["thinking"],
                    text=new["text"],
                    thinking_chars=self._totals["thinking"],
                    text_chars=self._totals["text"],
                    elapsed_ms=round((self._reported - self._started) * 1000),
                )
            )
        self._task = None

    def close(self) -> None:
        """Cancel any hook that still runs for this reply, so that it can't cut the next one."""
        self._unreported = 0
        if self._task and self._task is not asyncio.current_task():
            self._task.cancel()
