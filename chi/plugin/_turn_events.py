"""The engine's points as plugins' events, and what a failing hook costs."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from chi.core import events as stream
from chi.core.errors import UsageError
from chi.core.messages import MODEL, ToolCall
from chi.engine import hooks as points
from chi.engine.agent import Agent
from chi.engine.tool import ToolResult
from chi.guardrails.verdicts import DENY, SCOPES, Targets, Vote
from chi.plugin import _events as events
from chi.plugin._dispatch import Dispatcher, Hook
from chi.plugin._modules import explain

if TYPE_CHECKING:
    from chi.plugin._context import Context
    from chi.runtime import Runtime

_PROGRESS_CHARS = 2000
_PROGRESS_SECONDS = 1


class TurnEvents:
    def __init__(self, agent: Agent) -> None:
        self._runtime, self._tools = agent.runtime, agent.tools
        self.dispatcher = Dispatcher()
        self._session_started = False
        self._reply: _StreamingReply | None = None
        agent.hooks.on(points.BeforeGeneration, self._before_generation)
        agent.hooks.on(points.AfterGeneration, self._after_generation)
        agent.hooks.on(points.BeforeToolCall, self._before_tool_call)
        agent.hooks.on(points.AfterToolCall, self._after_tool_call)
        agent.hooks.on(points.TurnEnding, self._turn_ending)
        agent.runtime.bus.subscribe(self._hear)

    async def fire(self, kind: type[events.Event], **fields: Any) -> None:
        async for hook, _, error in self.dispatcher.deliver(kind.name, partial(kind, **fields)):
            if error:
                self._report(hook, error)

    def _report(self, hook: Hook, error: Exception) -> None:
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
            await self.fire(events.SessionStart)
        await self.fire(events.BeforeTurn, prompt=point.prompt, origin=point.origin)

    async def _before_generation(self, point: points.BeforeGeneration) -> None:
        await self.fire(events.BeforeGeneration, iteration=point.step)

    async def _after_generation(self, point: points.AfterGeneration) -> None:
        reply = point.reply
        await self.fire(
            events.AfterGeneration,
            iteration=point.step,
            response=reply.text,
            thinking=reply.thinking,
            tool_calls=reply.calls,
        )

    async def _before_tool_call(self, point: points.BeforeToolCall) -> None:
        def event_for(context: Context) -> events.BeforeToolCall:
            return events.BeforeToolCall(
                context,
                iteration=point.step,
                call=point.call,
                _targets=self._targets,
                _earlier=tuple(vote.verdict for vote in point.votes),
                _max_chars=point.max_chars,
            )

        name = events.BeforeToolCall.name
        async for hook, event, failure in self.dispatcher.deliver(name, event_for):
            source = f"hook {hook.context.name}"
            try:
                if failure:
                    raise failure
                if event.call is not point.call:
                    self._replace_call(point, event.call)
            except Exception as error:
                self._report(hook, error)
                if hook.entry.on_error == "fail_closed":
                    point.votes.append(Vote(DENY, f"it failed: {explain(error)}", source=source))
            point.max_chars = event._max_chars
            if event._prefaces:
                point.reword = partial(_prefaced, event._prefaces, point.reword)
            for verdict, reason, advice, scopes in event._votes:
                point.votes.append(Vote(verdict, reason, advice, scopes or SCOPES, source))

    def _targets(self, tool_call: ToolCall) -> Targets:
        tool, resolved = self._tools.resolve(tool_call)
        assert not isinstance(resolved.arguments, str)
        return tool.targets(resolved.arguments, self._runtime.cwd)

    def _replace_call(self, point: points.BeforeToolCall, wanted: object) -> None:
        if not isinstance(wanted, ToolCall):
            raise UsageError("event.call must be a ToolCall; event.rewrite(…) changes arguments")
        point.tool, point.call = self._tools.resolve(wanted)

    async def _after_tool_call(self, point: points.AfterToolCall) -> None:
        await self.fire(
            events.AfterToolCall,
            iteration=point.step,
            call=point.call,
            output=point.result.text,
            status=point.result.status,
            exit_code=point.result.exit_code,
            cut=point.result.cut,
        )

    async def _turn_ending(self, point: points.TurnEnding) -> None:
        self._end_reply()
        if point.status == "failed":
            return
        status = "canceled" if point.status == "canceled" else "completed"
        session = self._runtime.session
        answered = bool(session.messages) and session.messages[-1].role == MODEL
        display = session.messages[-1].content if answered else ""

        def event_for(context: Context) -> events.AfterTurn:
            return events.AfterTurn(context, status=status, display=display)

        async for hook, event, error in self.dispatcher.deliver(events.AfterTurn.name, event_for):
            if error:
                self._report(hook, error)
            if event._display is not None and answered and session.messages[-1].role == MODEL:
                display = event._display
                session.replace(-1, session.messages[-1].with_extra(display=display))
        await self.fire(events.SessionEnd)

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


def _prefaced(
    lines: tuple[str, ...], earlier: Callable[[ToolResult], ToolResult] | None, result: ToolResult
) -> ToolResult:
    result = earlier(result) if earlier else result
    return replace(result, text="\n".join((*lines, result.text)))


class _StreamingReply:
    """Batches one reply's deltas for hooks, which run beside the stream and never hold it up."""

    def __init__(self, turn_events: TurnEvents, runtime: Runtime, step: int) -> None:
        self.step = step
        self._turn_events, self._runtime = turn_events, runtime
        self._started = self._reported = time.monotonic()
        self._new: dict[str, list[str]] = {"thinking": [], "text": []}
        self._totals = {"thinking_chars": 0, "text_chars": 0}
        self._unreported = 0
        self._task: asyncio.Task[None] | None = None

    def add(self, delta: stream.TextDelta | stream.ThinkingDelta) -> None:
        kind = "text" if isinstance(delta, stream.TextDelta) else "thinking"
        self._new[kind].append(delta.text)
        self._totals[f"{kind}_chars"] += len(delta.text)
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
                events.GenerationProgress,
                iteration=self.step,
                elapsed_ms=round((self._reported - self._started) * 1000),
                **new,
                **self._totals,
            )
        self._task = None

    def close(self) -> None:
        """A hook that is still looking at this reply must not cut the next one."""
        self._unreported = 0
        if self._task and self._task is not asyncio.current_task():
            self._task.cancel()
