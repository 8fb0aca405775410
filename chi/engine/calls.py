"""Runs one step's tool calls through hooks, guardrails and the tool, and stores the results."""

from __future__ import annotations

import asyncio
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from chi.core.errors import ChiError, describe
from chi.core.events import ToolFinished, ToolStarted
from chi.core.messages import INTERRUPTED_RESULT, TOOL_RESPONSE, Message, ToolCall
from chi.core.preview import capped
from chi.core.text import well_formed
from chi.core.tool_results import ResultFacts
from chi.engine.agent import Agent
from chi.engine.hooks import AfterToolCall, BeforeChange, BeforeResult, BeforeToolCall
from chi.engine.tool import Arguments, Tool, ToolContext, ToolResult
from chi.engine.toolbox import ToolNotAllowedError

_NOT_RUN = ToolResult.failure("not run: the turn was stopped first.", "stopped")
_INTERRUPTED = ToolResult(INTERRUPTED_RESULT, "stopped")


@dataclass
class _Job:
    call: ToolCall
    max_chars: int
    label: str = ""
    # Both are set once the call has been allowed to run.
    tool: Tool | None = None
    task: asyncio.Task[None] | None = None
    result: ToolResult | None = None
    seconds: float = 0
    announced: bool = False
    # A call that may change something runs alone, and is synced to disk with its result.
    changes: bool = False
    # True if a hook turned the call into a call of another tool.
    translated: bool = False
    # Text that hooks add before and after the result.
    prefaces: Sequence[str] = ()
    notes: Sequence[str] = ()

    @property
    def arguments(self) -> Arguments:
        return {} if isinstance(self.call.arguments, str) else self.call.arguments


class CallRunner:
    """Runs one step's calls in order. Consecutive read-only calls run concurrently."""

    def __init__(self, agent: Agent, step: int, calls: Sequence[ToolCall]) -> None:
        self._agent, self._runtime, self._step = agent, agent.runtime, step
        cap = agent.window.output_cap()
        self._waiting = deque(_Job(call, cap) for call in calls)
        self._started: deque[_Job] = deque()
        self._final_answer: str | None = None

    async def run(self) -> str | None:
        """Give every call a result, even on cancel. Returns the answer if a tool submitted one."""
        try:
            while self._waiting:
                await self._start(self._waiting[0])
            await self._collect()
        except BaseException:
            await self._abandon()
            raise
        return self._final_answer

    async def _start(self, job: _Job) -> None:
        agent = self._agent
        try:
            tool, job.call = agent.tools.resolve(job.call)
            targets = partial(agent.tools.targets, cwd=self._runtime.cwd)
            point = BeforeToolCall(self._step, job.call, tool, targets, job.max_chars, [], [])
            await agent.hooks.fire(point)
            job.prefaces = point.prefaces
            if point.call is not job.call:
                job.translated = point.call.name != job.call.name
                tool, job.call = agent.tools.resolve(replace(point.call, id=job.call.id))
            job.label = tool.label(job.arguments)
        except ToolNotAllowedError as error:
            job.result = ToolResult.failure(error, "blocked")
        except ChiError as error:
            job.result = ToolResult.failure(error)
        else:
            job.max_chars = point.max_chars
            job.changes = not tool.reads_only(job.arguments)
            if job.changes:
                await self._collect()
                self._runtime.session.sync()
            job.result = await agent.guard.check(tool, job.call, point.votes)
            if job.result is None and job.changes and not tool.harmless:
                change = BeforeChange(job.call)
                await agent.hooks.fire(change)
                job.result = change.refusal
            # Yield to the loop, in case a hook has just canceled the turn.
            await asyncio.sleep(0)
            if job.result is None:
                job.tool, job.task = tool, asyncio.create_task(self._execute(tool, job))
        self._announce(job)
        self._started.append(self._waiting.popleft())
        if job.changes:
            await self._collect()

    async def _execute(self, tool: Tool, job: _Job) -> None:
        started = time.monotonic()
        context = ToolContext(self._runtime, job.call.id, job.max_chars)
        try:
            job.result = await tool.run(context, job.arguments)
        except Exception as error:
            if not isinstance(error, ChiError | OSError):
                self._runtime.bus.log("error", f"tool {tool.name} raised", error)
            job.result = ToolResult.failure(describe(error))
        finally:
            job.seconds = time.monotonic() - started

    async def _collect(self) -> None:
        while self._started:
            job = self._started[0]
            if job.task:
                await job.task
            if job.tool and job.result:
                ran = BeforeResult(job.call, job.tool, job.result)
                await self._agent.notify(ran)
                job.notes = ran.notes
            self._started.popleft()
            result = job.result or _INTERRUPTED
            if job.prefaces:
                result = replace(result, text="\n".join([*job.prefaces, result.text]))
            result = self._store(job, result)
            facts = result.text, result.status, result.exit_code, result.cut
            await self._agent.hooks.fire(AfterToolCall(self._step, job.call, result, *facts))

    async def _abandon(self) -> None:
        running = [job.task for job in self._started if job.task and not job.task.done()]
        for task in running:
            task.cancel()
        if running:
            await asyncio.wait(running, timeout=3)
        for job in self._started:
            self._store(job, job.result or _INTERRUPTED)
        for job in self._waiting:
            self._store(job, _NOT_RUN)

    def _announce(self, job: _Job) -> None:
        if not job.announced:
            job.announced, call = True, job.call
            self._runtime.bus.emit(
                ToolStarted(call.id, call.name, job.label, call.arguments, self._step)
            )

    def _store(self, job: _Job, result: ToolResult) -> ToolResult:
        runtime, call = self._runtime, job.call
        text = well_formed(runtime.session.mask(result.text))  # Mask before a cut can split a key.
        cut = result.cut or len(text) > job.max_chars
        text = capped(text, job.max_chars)
        seconds = round(job.seconds, 3)
        facts = ResultFacts(result.status, seconds, result.exit_code, cut, result.diff or None)
        facts = facts._replace(lines=result.lines, saved=result.saved)
        stored = facts.to_stored()
        if job.translated:
            stored["arguments"] = call.arguments
        if result.seen:
            stored["seen"] = dict(result.seen)
        notes = (
            capped(well_formed(runtime.session.mask(each)), job.max_chars) for each in job.notes
        )
        runtime.session.append(
            Message(
                TOOL_RESPONSE,
                "\n\n".join([f"[{call.name}]\n{text}", *notes]),
                tool_call_id=call.id,
                tool_ids=(self._agent.window.next_output_id(),),
                images=result.images,
                chi=stored,
            ),
            sync=job.changes,
        )
        self._announce(job)
        images = [image.to_json() for image in result.images]
        fields: dict[str, Any] = facts._asdict() | {"saved": list(facts.saved)}
        runtime.bus.emit(ToolFinished(call.id, call.name, output=text, images=images, **fields))
        self._final_answer = result.final_answer or self._final_answer
        return replace(result, text=text, cut=cut)
