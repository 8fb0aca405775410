"""Mending a failing check: show a suspect function and the failure, and take a rewrite."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from itertools import count, islice

from chi.core.threads import in_thread
from chi.features.scaffold.guided.asking import fenced
from chi.features.scaffold.guided.editing import room_for
from chi.features.scaffold.guided.job import Job
from chi.features.scaffold.guided.spans import Change, Span, read_spans, rewritten
from chi.features.scaffold.guided.suspects import Suspect, find_suspects, without_coverage
from chi.features.work.check import brief

_SAMPLES_PER_REPAIR = 8
_FAILURE_CHARS = 450
_TEMPERATURE = 1.0


class Repairer:
    """For one failure. Each repair starts from the same code, so wrong ones don't pile up."""

    def __init__(self, job: Job, output: str) -> None:
        self._job, self._output = job, output
        self._order: Iterator[Suspect] | None = None
        self._asked: Counter[Suspect] = Counter()
        self._tried: set[tuple[str, str]] = set()
        # The repair that is in the files, if one is.
        self.applied: Change | None = None

    async def repair(self) -> str | None:
        """What was changed. None if the model has nothing new to try."""
        job = self._job
        if self.applied:
            await job.steps.call("edit", **self.applied.reversed().arguments())
            self.applied = None
        if self._order is None:
            names = job.message.names
            found = await in_thread(lambda: find_suspects(job.project, self._output, names))
            self._order = _likelier_more_often(found)
        spans: dict[Suspect, list[Span]] = {}
        for suspect in islice(self._order, _SAMPLES_PER_REPAIR):
            spans[suspect] = spans.get(suspect) or await read_spans(job.steps, [suspect])
            self._asked[suspect] += 1
            for span in spans[suspect]:
                if change := await self._ask(span.without_docstring(), self._asked[suspect]):
                    self.applied = change
                    return await job.apply(change)
        return None

    async def _ask(self, span: Span, time: int) -> Change | None:
        """The second time for a whole rewrite, and else for one line, which takes far less time."""
        job, failure = self._job, brief(without_coverage(self._output), _FAILURE_CHARS)
        question = f"{fenced([failure.replace('```', '')])}\n{span.path}\n{fenced(span.shown)}"
        if time == 2:
            reply = await job.asker.block("repair", question, room_for(span))
        else:
            temperature = 0 if time == 1 else _TEMPERATURE
            reply = await job.asker.patch("repair_line", question, span.shown, temperature)
        if not reply or not (change := rewritten(span, reply)).lines:
            return None
        self._tried.add((span.place, _code_of(span.lines)))
        if (key := (span.place, _code_of(change.lines))) in self._tried:
            return None
        self._tried.add(key)
        return change if change.parses(job.project) else None


def _code_of(lines: tuple[str, ...]) -> str:
    """The same for two texts that differ only in comments, quotes and blank lines."""
    bare = (re.sub(r"(^|\s)(#|//).*", "", line).rstrip().replace('"', "'") for line in lines)
    return "\n".join(filter(None, bare))


def _likelier_more_often(suspects: list[Suspect]) -> Iterator[Suspect]:
    """The first two, then the first three, and so on."""
    for width in count(2) if suspects else ():
        yield from suspects[:width]
