"""Reading a session's messages as entries. Each sync reads only what has changed."""

from __future__ import annotations

import operator
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import compress, count
from typing import NamedTuple

from chi.core.messages import MODEL, SYSTEM, TOOL_RESPONSE, Message
from chi.window import marks
from chi.window.edits import has_staged
from chi.window.entries import Entry, Output, Remark, Step
from chi.window.pairing import build_step


def _common_length(old: Sequence[object], new: Sequence[object]) -> int:
    """Count the leading items that are the same objects in both. The loop runs in C, for speed."""
    return next(compress(count(), map(operator.is_not, old, new)), min(len(old), len(new)))


def output_number(output_id: str) -> int:
    """Return 7 for `t7`, and 0 for an id of any other form."""
    digits = output_id[1:]
    return int(digits) if output_id[:1] == "t" and digits.isdecimal() and len(digits) < 19 else 0


class _Group(NamedTuple):
    """A model message and everything up to the next one, with the state just before it."""

    start: int
    entries: int
    highest_output: int


class History:
    """A session's entries.

    In this package, a "position" points into `entries`, and an "index" into the stored messages.
    """

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.outputs: dict[str, Output] = {}
        self.highest_output = 0
        # Each of these lists holds positions, in order.
        self.turn_starts: list[int] = []
        self.context_lines: list[int] = []
        self.summaries: list[int] = []
        self.with_staged_edits: list[int] = []
        self._output_drops: list[int] = []
        self._clips: list[int] = []
        # True if outputs may have been removed from the end. Whoever handles that resets it.
        self.shortened = True
        self._seen: list[Message] = []
        self._groups: list[_Group] = []
        self._call_ids: set[str] = set()

    @property
    def first(self) -> int:
        """The position of the first entry that no summary covers."""
        return self.summaries[-1] + 1 if self.summaries else 0

    @property
    def whole_from(self) -> int:
        """The position from which compaction has left tool outputs alone."""
        return max(self.first, self._output_drops[-1] + 1 if self._output_drops else 0)

    @property
    def task(self) -> int:
        """The position of the last turn's prompt."""
        return self.turn_starts[-1] if self.turn_starts else 0

    @property
    def has_dropped(self) -> bool:
        """Whether compaction has left anything out."""
        return bool(self.whole_from or self._clips)

    @property
    def summary(self) -> marks.HistorySummary | None:
        return marks.summary_of(self.entries[self.first - 1].message) if self.first else None

    @property
    def pinned(self) -> list[int]:
        """The positions before `first` whose entries are still sent as they are."""
        distances = self.summary.kept if self.summary else ()
        positions = sorted({self.first - 1 - n for n in distances if n < self.first})
        return [at for at in positions if isinstance(self.entries[at], Remark)]

    def steps_backwards(self) -> Iterator[Step]:
        """The steps with calls whose outputs are still sent, newest first."""
        for at in range(len(self.entries) - 1, self.whole_from - 1, -1):
            if isinstance(step := self.entries[at], Step) and step.calls:
                yield step

    def unchanged(self, old: Sequence[Entry], start: int) -> int:
        """Count the entries of `old` that are still in place. `old` began at position `start`."""
        both = range(min(len(old), len(self.entries) - start))
        # Every entry after one that changed is made anew, so a binary search will do.
        return bisect_left(both, True, key=lambda at: old[at] is not self.entries[start + at])

    def sync(self, messages: Sequence[Message], *, only_appended: bool = False) -> None:
        """Catch up with `messages`.

        Pass `only_appended` to skip looking for changes to old ones.
        """
        seen = self._seen
        if seen and messages and _is_prompt(seen[0]) and _is_prompt(messages[0]):
            seen[0] = messages[0]
        same = len(seen) if only_appended else _common_length(seen, messages)
        if same == len(seen) == len(messages):
            return
        highest = self.highest_output
        if same < len(seen) or _continues_group(messages, same):
            same = self._rewind(same)
        seen[same:] = messages[same:]
        if same:
            same = self._read_rest(messages, same)
        while same < len(messages):
            same = self._read_group(messages, same)
        self.shortened |= self.highest_output < highest

    def _rewind(self, index: int) -> int:
        """Forget the group at or before `index`, and all later ones.

        Return where that group starts.
        """
        group = _Group(0, 0, 0)
        while self._groups and (group := self._groups.pop()).start >= index:
            pass
        for entry in self.entries[group.entries :]:
            if isinstance(entry, Step):
                self._call_ids.difference_update(call.id for call in entry.calls)
                for output in entry.outputs:
                    if self.outputs.get(output.id) is output:
                        del self.outputs[output.id]
        del self.entries[group.entries :]
        marked = (self.with_staged_edits, self.summaries, self._output_drops, self._clips)
        for positions in (self.turn_starts, self.context_lines, *marked):
            while positions and positions[-1] >= group.entries:
                positions.pop()
        self.highest_output = group.highest_output
        return group.start

    def _read_group(self, messages: Sequence[Message], start: int) -> int:
        self._groups.append(_Group(start, len(self.entries), self.highest_output))
        if messages[start].role != MODEL:
            return self._read_rest(messages, start)
        if _is_abandoned(messages[start]):
            return self._read_rest(messages, start + 1)
        results = [
            (index, messages[index])
            for index in range(start + 1, _group_end(messages, start + 1))
            if messages[index].role == TOOL_RESPONSE
        ]
        step = build_step(start, messages[start], results, self._call_ids)
        self._call_ids.update(call.id for call in step.calls)
        for output in step.outputs:
            self.outputs.setdefault(output.id, output)
        self._add(step)
        return self._read_rest(messages, start + 1)

    def _read_rest(self, messages: Sequence[Message], start: int) -> int:
        """Read up to the next model message, and return its index."""
        end = _group_end(messages, start)
        for index in range(start, end):
            message = messages[index]
            if message.role == TOOL_RESPONSE:
                self.highest_output = max(
                    [self.highest_output, *map(output_number, message.tool_ids)]
                )
            elif (index or not _is_prompt(message)) and not _is_abandoned(message):
                self._add(Remark(index, message))
        return end

    def _add(self, entry: Entry) -> None:
        at, message = len(self.entries), entry.message
        self.entries.append(entry)
        if message.starts_turn:
            self.turn_starts.append(at)
        if message.kind == "context":
            self.context_lines.append(at)
        if message.chi:
            if marks.summary_of(message):
                self.summaries.append(at)
            if message.chi.get(marks.OUTPUTS_DROPPED):
                self._output_drops.append(at)
        results = [output.message for output in entry.outputs] if isinstance(entry, Step) else []
        if any(each.chi and marks.clipped_size(each) for each in (message, *results)):
            self._clips.append(at)
        if any(each.edits and has_staged(each) for each in results):
            self.with_staged_edits.append(at)


def _is_prompt(message: Message) -> bool:
    return message.role == SYSTEM and message.kind is None


def _is_abandoned(message: Message) -> bool:
    """Whether to hide a message as part of an abandoned attempt.

    One that carries a summary stays, or everything that the summary covers would come back.
    """
    return marks.ABANDONED in message.chi and marks.SUMMARY not in message.chi


def _group_end(messages: Sequence[Message], index: int) -> int:
    while index < len(messages) and messages[index].role != MODEL:
        index += 1
    return index


def _continues_group(messages: Sequence[Message], start: int) -> bool:
    """Whether the messages from `start` bring results for a step that was read before."""
    end = _group_end(messages, start)
    return any(messages[index].role == TOOL_RESPONSE for index in range(start, end))
