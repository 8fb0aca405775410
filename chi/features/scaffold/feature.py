"""The hooks that fit chi to the session's model. For one that works well, they change nothing."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from chi.core.events import Notice, Progress, TextDiscarded
from chi.engine.agent import Agent
from chi.engine.hooks import (
    AdaptToModel,
    AfterGeneration,
    AfterToolCall,
    AskAgain,
    BeforeRequest,
    BeforeTurn,
    LeadStep,
    ReviewReply,
    TurnEnding,
    Verdict,
    on,
)
from chi.features.scaffold.choice import Scaffold, advised_sampling, choose_scaffold, remember
from chi.features.work.check_failed import CheckFailed
from chi.models.types import ModelInfo
from chi.sessions.turns import TurnResult

if TYPE_CHECKING:
    from chi.features.scaffold.guided.guide import Guide

# The tools that the host calls for a weak model. It is never offered these itself.
_HOST_TOOLS = ("read", "write", "edit", "grep", "glob", "execute")
_MAX_FAILED_CALLS = 2


class Scaffolding:
    def __init__(self, agent: Agent) -> None:
        self._agent, self._runtime = agent, agent.runtime
        # The features before this one have added chi's own tools, and no plugin has yet.
        named = agent.runtime.session.record.tools or ()
        self._not_for_lean = frozenset(
            tool
            for tool in agent.tools
            if not tool.conditional and (tool.name in _HOST_TOOLS or tool.name not in named)
        )
        self._scaffold = Scaffold("full", "")
        # The model and settings that the scaffold was chosen for in this turn.
        self._chosen_for: object = None
        self._turn = BeforeTurn("", "")
        self._guide: Guide | None = None
        self._failed_calls = 0

    @on(BeforeTurn)
    async def begin(self, point: BeforeTurn) -> None:
        self._turn, self._failed_calls, self._chosen_for = point, 0, None

    @on(AdaptToModel)
    async def fit(self, point: AdaptToModel) -> None:
        if not self._is_fitted():
            await self._fit(point.info)

    def _is_fitted(self) -> bool:
        return self._chosen_for == (self._runtime.models.ref, self._runtime.config)

    async def _fit(self, info: ModelInfo) -> None:
        runtime, tools = self._runtime, self._agent.tools
        chosen = runtime.session.record.scaffold
        self._scaffold = choose_scaffold(runtime.config, runtime.models.ref, info, chosen)
        if self._scaffold.wants_probe and tools.any_allowed:
            self._scaffold = await self._probe() or self._scaffold
        self._chosen_for = runtime.models.ref, runtime.config
        tools.keep_for_host(self._not_for_lean if self._scaffold.lean else frozenset())

    async def _probe(self) -> Scaffold | None:
        from chi.features.scaffold.probe import probe

        bus, model = self._runtime.bus, self._runtime.models.get()
        label, seen = f"finding out what {model.ref.name} can do; this happens once", None
        bus.emit(Progress("probe", None, label))
        try:
            seen = await probe(model, bus.emit)
        finally:
            bus.emit(Progress("probe", None, label, "done" if seen else "error"))
        return seen

    @on(LeadStep)
    async def lead(self, point: LeadStep) -> None:
        if not self._is_fitted():
            await self._fit(await self._runtime.models.get().info())
        if not (self._scaffold.lean and self._agent.tools.any_allowed):
            self._end_guide()
            return
        if not self._guide:
            from chi.features.scaffold.guided.guide import Guide

            self._guide = Guide(self._agent, self._turn)
        point.reply = await self._guide.next_reply()

    @on(AfterToolCall)
    async def pass_result(self, point: AfterToolCall) -> None:
        if self._guide:
            self._guide.steps.results[point.call.id] = point.result

    @on(CheckFailed)
    async def pass_failure(self, point: CheckFailed) -> None:
        if self._guide:
            self._guide.check_failure = point

    @on(TurnEnding, priority=0)
    async def end(self, point: TurnEnding) -> None:
        self._end_guide()

    def _end_guide(self) -> None:
        if self._guide:
            self._guide.steps.close()
            self._guide = None

    @on(BeforeRequest)
    async def prepare(self, point: BeforeRequest) -> None:
        request = point.request
        if self._scaffold.lean:
            from chi.features.scaffold.guided.talk import without_host_calls

            sampling = {**advised_sampling(self._runtime.models.ref), **request.sampling}
            point.request = replace(without_host_calls(request), sampling=sampling)
            if self._guide and (tool := self._guide.take_chosen_tool()):
                point.request = replace(point.request, must_call=[tool])
        elif self._scaffold.constrained or self._failed_calls:
            point.request = replace(request, constrains_calls=True)

    @on(ReviewReply, priority=2)
    async def catch_failed_call(self, point: ReviewReply) -> Verdict | None:
        """A printed call is no answer. Asked again under a constraint, the model can only call."""
        specs = self._agent.tools.specs()
        could_be_one = point.text.startswith("[") or point.text.endswith(("}", "]", "```"))
        if not (specs and self._turn.schema is None and (could_be_one or "<" in point.text)):
            return None
        from chi.features.scaffold.printed_calls import is_failed_call

        if self._scaffold.lean or not is_failed_call(point.text, [spec.name for spec in specs]):
            return None
        if self._failed_calls and self._repeats_answer(point.text):
            return None  # It could have called, and chose this text again: the user asked for it.
        self._failed_calls += 1
        self._runtime.bus.emit(TextDiscarded("cut"))
        if self._failed_calls > _MAX_FAILED_CALLS:
            reason = "the model prints tool calls instead of making them; try --scaffold lean"
            return TurnResult("failed", reason=reason)
        self._runtime.bus.emit(Notice("↻ that was a call written as text; asking for a real one"))
        return AskAgain.saying("no tool ran: you wrote the call as text. Make the call properly.")

    def _repeats_answer(self, text: str) -> bool:
        """Whether an earlier reply had this text, and it names none of the session's tools."""
        earlier = [each.content.strip() for each in self._runtime.session.messages[-4:-1]]
        return text in earlier and not any(spec.name in text for spec in self._agent.tools.specs())

    @on(AfterGeneration)
    async def learn(self, point: AfterGeneration) -> None:
        """The constraint got a call out of a model that had printed one, so it keeps it."""
        if self._failed_calls and point.reply.calls and not self._scaffold.constrained:
            model = self._runtime.models.get()
            self._scaffold = Scaffold("full", "it printed a call as its answer", constrained=True)
            remember(model.ref, await model.info(), self._scaffold)
