"""Carrying out a compaction plan: getting its summary, and marking the messages."""

from __future__ import annotations

from typing import TYPE_CHECKING

from chi.core.errors import ChiError, ModelError
from chi.core.events import Progress
from chi.core.messages import Message
from chi.core.text import one_line, plural
from chi.window import marks
from chi.window.compaction import CompactionPlan, Planner, summary_size
from chi.window.entries import Step
from chi.window.summarising import SummaryRequest, ask_about
from chi.window.tokens import clip, size_of
from chi.window.usage_lines import LEAD

if TYPE_CHECKING:
    from chi.runtime import Runtime
    from chi.window.contents import Contents

# The most of the transcript to send for a summary. More would add waiting, and little knowledge.
_RECORD_TOKENS = 24_000


class Compactor:
    """Carries out one compaction."""

    def __init__(self, runtime: Runtime, contents: Contents, room: int) -> None:
        self._runtime, self._contents, self._room = runtime, contents, room
        self._history = contents.view.history
        self._planner = Planner(contents.view, room)
        self._done: list[str] = []
        self.lacks_summary = False
        # The messages that got a mark, by index. The caller saves them.
        self.marked: dict[int, Message] = {}

    async def to_fit(self, protect_steps: int) -> str | None:
        """Compact until the view fits. Return a description, or None if nothing can shrink it."""
        plan = self._planner.to_fit(protect_steps)
        if plan.size >= self._contents.view.size:
            return None
        return await self._carry_out(plan, "", may_drop=True)

    async def on_request(self, focus: str) -> str | None:
        if (plan := self._planner.on_request()) is None:
            return None
        return await self._carry_out(plan, focus, may_drop=self._contents.view.size > self._room)

    async def _carry_out(self, plan: CompactionPlan, focus: str, *, may_drop: bool) -> str:
        if plan.first > self._history.first:
            await self._summarise(plan, focus, may_drop)
        self._drop_outputs(plan)
        for index, size in plan.clips.items():
            self._mark(index, marks.CLIPPED, size)
        self._outdate_usage_lines(plan)
        if plan.clips:
            self._done.append(f"cut {plural(len(plan.clips), 'long message')} short")
        return "; ".join(self._done) or "nothing was left out"

    async def _summarise(self, plan: CompactionPlan, focus: str, may_drop: bool) -> None:
        history = self._history
        earlier = history.summary.text if history.summary else ""
        kept = tuple(plan.first - 1 - at for at in plan.kept)
        last = history.entries[plan.first - 1]
        messages = plural(last.index + 1 - history.entries[history.first].index, "message")
        try:
            text, complete = await self._ask(plan, earlier, focus), True
            fits = size_of(text) <= summary_size(self._room)
            self._done.append(f"summarised {messages}" + ("" if fits else ", and cut that to fit"))
        except ModelError as error:
            if not may_drop:
                raise ChiError(f"no summary could be had, so nothing changed: {error}") from error
            text, complete, self.lacks_summary = earlier, False, True
            self._done.append(f"dropped {messages} with no summary ({one_line(str(error), 120)})")
        summary = marks.HistorySummary(clip(text, summary_size(self._room)), kept, complete)
        self._mark(last.index, marks.SUMMARY, summary.to_json())

    async def _ask(self, plan: CompactionPlan, earlier: str, focus: str) -> str:
        runtime, capacity = self._runtime, self._contents.capacity
        tokens = capacity.estimator.tokens(summary_size(self._room))
        closing = f"Write the notes now, in at most {tokens * 3 // 5} words."
        if focus:
            closing += f" Above all, keep this: {clip(focus, 2000)}"
        brief = SummaryRequest("summary", earlier, closing, tokens, _RECORD_TOKENS)
        entries = self._history.entries[self._unsummarised() : plan.first]
        progress, state = Progress("compaction", None, "summarising earlier messages"), "error"
        runtime.bus.emit(progress)
        try:
            model, estimator = runtime.models.get(), capacity.estimator
            text = await ask_about(
                runtime.bus.emit, model, entries, brief, estimator, capacity.tokens
            )
            state = "done"
        finally:
            runtime.bus.emit(Progress(progress.id, None, progress.label, state))
        return text

    def _unsummarised(self) -> int:
        """Find the end of the last real summary, so that what was dropped since is covered too."""
        for at in reversed(self._history.summaries):
            summary = marks.summary_of(self._history.entries[at].message)
            if summary and summary.complete:
                return at + 1
        return 0

    def _drop_outputs(self, plan: CompactionPlan) -> None:
        start = max(plan.first, self._history.whole_from)
        entries = self._history.entries[start : plan.whole_from]
        if steps := [entry for entry in entries if isinstance(entry, Step) and entry.outputs]:
            self._mark(steps[-1].index, marks.OUTPUTS_DROPPED, True)
            self._done.append(f"dropped the outputs of {plural(len(steps), 'step')}")

    def _outdate_usage_lines(self, plan: CompactionPlan) -> None:
        for at in self._history.context_lines:
            entry = self._history.entries[at]
            if at >= plan.whole_from and entry.message.content.startswith(LEAD):
                self._mark(entry.index, marks.OUTDATED, True)

    def _mark(self, index: int, key: str, value: object) -> None:
        message = self.marked.get(index, self._runtime.session.messages[index])
        self.marked[index] = marks.marked(message, key, value)
