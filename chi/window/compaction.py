"""Choosing what to leave out of a request that is too large. No model is involved here.

In order of preference: drop old tool outputs, replace older entries with a summary, or send only
part of the newest outputs. The aim is to fill half of the room, so that the next compaction is far
off.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import accumulate

from chi.window import wording
from chi.window.entries import Remark, Step
from chi.window.tokens import FRAME_SIZE, IMAGE_SIZE, fair_limit, size_of
from chi.window.view import View

# Fractions of the room that the context window has for history.
_AIM = 0.5
_TOLERABLE = 0.65
_AFTER_CLIPPING = 0.85
_SUMMARY = 0.2
_LAST_TURN = 0.25
_LATER_MESSAGES = 0.15

_SUMMARY_SIZES = (200, 6000)
# The size of the text that `wording.summary_text` puts around a summary.
_SUMMARY_FRAME = 200
_MIN_CLIP = 200
_WORTH_A_SUMMARY = 2000


@dataclass(frozen=True)
class CompactionPlan:
    """What one compaction will do. Positions are indexes into `History.entries`."""

    # An upper bound on the view's size afterwards.
    size: int
    # Entries before this go into a summary.
    first: int
    # Tool outputs before this position are dropped.
    whole_from: int
    # The entries before `first` that are still sent as they are.
    kept: tuple[int, ...] = ()
    # For each message to shorten, by index: the size to cut its text or outputs to.
    clips: Mapping[int, int] = field(default_factory=dict)


def summary_size(room: int) -> int:
    least, most = _SUMMARY_SIZES
    return max(least, min(int(room * _SUMMARY), most))


class Planner:
    def __init__(self, view: View, room: int) -> None:
        self._view, self._room = view, room
        self._history = history = view.history
        self._entries = history.entries
        self._first, self._end = history.first, len(history.entries)
        self._task = history.task
        self._steps = [
            at for at in range(self._first, self._end) if isinstance(self._entries[at], Step)
        ]
        self._saved = [0, *accumulate(map(self._saving, range(self._first, self._end)))]

    def to_fit(self, recent_steps: int) -> CompactionPlan:
        """Plan to fit the room, keeping as many of the recent steps whole as possible."""
        plan = CompactionPlan(self._view.size, self._first, self._history.whole_from)
        for floor in self._floors(max(recent_steps, 1)):
            plan = self._keeping(floor)
            if plan.size <= self._room * _TOLERABLE:
                return plan
        if plan.size > self._room:
            plan = self._clipped(plan)
        if plan.size > self._room and self._steps and self._steps[-1] > self._task:
            # The last step is too large in itself, as when it wrote a long file.
            plan = self._summarised(self._end, self._end)
            return self._clipped(plan) if plan.size > self._room else plan
        return plan

    def on_request(self) -> CompactionPlan | None:
        """Plan `/compact`, which summarises all but a short last turn.

        None if there is too little.
        """
        last_turn = self._view.size - self._view.offset(max(self._task, self._first))
        earlier = bool(self._steps) and self._steps[0] < self._task
        if earlier and last_turn <= self._room * _LAST_TURN:
            return self._summarised(self._task, self._task)
        if not earlier and self._view.size - self._view.offset(self._first) < _WORTH_A_SUMMARY:
            return None
        plan = self._summarised(self._end, self._end)
        last = self._entries[self._steps[-1]] if self._steps else None
        answered = isinstance(last, Step) and not last.calls
        return replace(plan, kept=()) if answered else plan

    def _floors(self, recent_steps: int) -> Iterator[int]:
        """Yield positions from which everything could stay whole, the earliest first."""
        steps = self._steps
        for count in range(min(recent_steps, len(steps)), 0, -1):
            yield steps[-count - 1] + 1 if count < len(steps) else self._first
        if steps and steps[-1] > self._task:
            yield steps[-1]
        else:
            after_steps = steps[-1] + 1 if steps else self._first
            yield after_steps
            yield max(self._task, after_steps)

    def _keeping(self, floor: int) -> CompactionPlan:
        whole_from = max(floor, self._history.whole_from)
        size = self._view.offset(self._first) + self._tail(self._first, whole_from)
        without_summary = CompactionPlan(size, self._first, whole_from)
        if size <= self._room * _AIM or floor == self._first:
            return without_summary
        plan = self._summarised(self._cut(floor, whole_from), whole_from)
        # A summary costs a model call and loses detail, so it has to gain something.
        worthwhile = plan.size < (size if size > self._room else size - self._room * 0.1)
        return plan if worthwhile else without_summary

    def _cut(self, floor: int, whole_from: int) -> int:
        """Find the first position from which the rest meets the aim, preferring a turn's start."""
        spare = self._room * _AIM - self._head(self._kept(floor))
        cuts = range(self._first + 1, floor)
        cut = next((at for at in cuts if self._tail(at, whole_from) <= spare), floor)
        return next((at for at in self._history.turn_starts if cut <= at <= floor), cut)

    def _summarised(self, first: int, whole_from: int) -> CompactionPlan:
        kept = self._kept(first)
        return CompactionPlan(
            self._head(kept) + self._tail(first, whole_from), first, whole_from, kept
        )

    def _kept(self, first: int) -> tuple[int, ...]:
        """Choose which entries before `first` stay: the prompt and its latest follow-ups."""
        if first <= self._task or not self._history.turn_starts:
            return ()
        kept, spare = [self._task], self._room * _LATER_MESSAGES
        for at in range(first - 1, self._task, -1):
            entry = self._entries[at]
            if isinstance(entry, Remark) and entry.typed and self._remark_size(at) <= spare:
                spare -= self._remark_size(at)
                kept.append(at)
        return tuple(sorted(kept))

    def _clipped(self, plan: CompactionPlan) -> CompactionPlan:
        """Shorten the largest texts that remain to one size.

        A prompt that a user typed stays whole.
        """
        pinned = plan.kept if plan.first > self._first else self._history.pinned
        sizes: list[tuple[int, int]] = []
        for at in (*pinned, *range(plan.first, self._end)):
            entry = self._entries[at]
            if isinstance(entry, Step):
                sizes += [
                    (output.index, min(size_of(output.text), self._view.placed(output).size))
                    for output in entry.outputs
                    if at >= plan.whole_from and not self._view.edit_shown(output)
                ]
            elif not (at == self._task and entry.typed):
                sizes.append(
                    (entry.index, size_of(wording.entry_text(entry, entry.message.content)))
                )
        before = sum(size for _, size in sizes)
        spare = int(self._room * _AFTER_CLIPPING) - (plan.size - before)
        cap = max(fair_limit([size for _, size in sizes], spare), _MIN_CLIP)
        saved = sum(size - cap for _, size in sizes if size > cap)
        clips = {index: cap for index, size in sizes if size > cap}
        return replace(plan, size=plan.size - saved, clips=clips)

    def _head(self, kept: tuple[int, ...]) -> int:
        return summary_size(self._room) + _SUMMARY_FRAME + sum(map(self._remark_size, kept))

    def _tail(self, first: int, whole_from: int) -> int:
        saved = self._saved[max(whole_from, first) - self._first] - self._saved[first - self._first]
        return self._view.size - self._view.offset(first) - saved

    def _remark_size(self, at: int) -> int:
        entry = self._entries[at]
        text = wording.entry_text(entry, entry.message.content)
        return FRAME_SIZE + size_of(text) + IMAGE_SIZE * len(entry.message.images)

    def _saving(self, at: int) -> int:
        """Return the bytes that dropping an entry's outputs would free."""
        entry = self._entries[at]
        return sum(
            max(self._view.placed(output).size - size_of(wording.dropped_output(output)), 0)
            for output in (entry.outputs if isinstance(entry, Step) else ())
            if not self._view.edit_shown(output)
            and wording.is_droppable(output, self._view.placed(output).size)
        )
