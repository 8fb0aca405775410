"""Carrying out a compaction plan: getting its summary, and marking the messages."""

from __future__ import annotations

from typing import TYPE_CHECKING

from chi.core.errors import ChiError, ModelError
from chi.core.events import Notice, Progress
from chi.core.messages import Message
from chi.core.text import one_line, plural, thousands
from chi.features.history.tools import recall_history
from chi.window import marks
from chi.window.compaction import Plan, Planner, summary_size
from chi.window.digests import Brief, ask_about
from chi.window.entries import Step
from chi.window.tokens import clip, tools_size

if TYPE_CHECKING:
    from chi.engine.agent import Host
    from chi.window.window import Window

# However large the window, a longer record adds more waiting than knowledge.
_RECORD_TOKENS = 24_000


class Compactor:
    """One compaction."""

    def __init__(self, host: Host, window: Window, room: int) -> None:
        if recall_history.name not in host.tools:
            room -= tools_size([recall_history.spec])
        self._host, self._window, self._room = host, window, room
        self._transcript = window.view.transcript
        self._planner = Planner(window.view, room)
        self._changes: dict[int, Message] = {}
        self._done: list[str] = []

    async def to_fit(self) -> bool:
        """Whether the view has become smaller."""
        before = self._window.view.size
        plan = self._planner.to_fit(self._window.strategy.settings.protect_steps)
        if plan.size >= before:
            return False
        report = await self._carry_out(plan, "", may_drop=True)
        self._host.emit(Notice(report))
        return self._window.view.size < before

    async def on_request(self, focus: str) -> str:
        plan = self._planner.on_request()
        if plan is None:
            return "nothing to compact yet"
        return await self._carry_out(plan, focus, may_drop=self._window.view.size > self._room)

    async def _carry_out(self, plan: Plan, focus: str, *, may_drop: bool) -> str:
        window, before = self._window, self._window.estimate()
        if plan.first > self._transcript.first:
            await self._summarise(plan, focus, may_drop)
        self._drop_outputs(plan)
        for index, size in plan.clips.items():
            self._mark(index, marks.CLIPPED, size)
        if plan.clips:
            self._done.append(f"cut {plural(len(plan.clips), 'long message')} short")
        window.compacted(self._changes)
        sizes = f"~{thousands(before)} → ~{thousands(window.estimate())} tokens"
        return f"context compacted, {sizes}: {'; '.join(self._done)}"

    async def _summarise(self, plan: Plan, focus: str, may_drop: bool) -> None:
        transcript = self._transcript
        earlier = transcript.summary.text if transcript.summary else ""
        kept = tuple(plan.first - 1 - at for at in plan.kept)
        last = transcript.entries[plan.first - 1]
        messages = plural(last.index + 1 - transcript.entries[transcript.first].index, "message")
        try:
            text, complete = await self._ask(plan, earlier, focus), True
            self._done.append(f"summarised {messages}")
        except ModelError as error:
            if not may_drop:
                raise ChiError(f"no summary could be had, so nothing changed: {error}") from error
            text, complete = earlier, False
            self._done.append(f"dropped {messages} with no summary ({one_line(str(error), 120)})")
        summary = marks.Summary(clip(text, summary_size(self._room)), kept, complete)
        self._mark(last.index, marks.SUMMARY, summary.to_json())

    async def _ask(self, plan: Plan, earlier: str, focus: str) -> str:
        host, window = self._host, self._window
        tokens = window.gauge.tokens(summary_size(self._room))
        closing = f"Write the notes now, in at most {tokens * 3 // 5} words."
        if focus:
            closing += f" Above all, keep this: {clip(focus, 2000)}"
        brief = Brief("summary", earlier, closing, tokens, _RECORD_TOKENS)
        entries = self._transcript.entries[self._unsummarised() : plan.first]
        progress, state = Progress("compaction", None, "summarising earlier messages"), "error"
        host.emit(progress)
        try:
            text = await ask_about(host, host.model(), entries, brief, window.gauge, window.tokens)
            state = "done"
        finally:
            host.emit(Progress(progress.id, None, progress.label, state))
        return text

    def _unsummarised(self) -> int:
        """Where the last real summary ends. What was dropped since gets another chance."""
        for at in reversed(self._transcript.summaries):
            summary = marks.summary_of(self._transcript.entries[at].message)
            if summary and summary.complete:
                return at + 1
        return 0

    def _drop_outputs(self, plan: Plan) -> None:
        start = max(plan.first, self._transcript.whole_from)
        entries = self._transcript.entries[start : plan.whole_from]
        if steps := [entry for entry in entries if isinstance(entry, Step) and entry.outputs]:
            self._mark(steps[-1].index, marks.OUTPUTS_DROPPED, True)
            self._done.append(f"dropped the outputs of {plural(len(steps), 'step')}")

    def _mark(self, index: int, key: str, value: object) -> None:
        message = self._changes.get(index, self._host.session.messages[index])
        self._changes[index] = marks.marked(message, key, value)
