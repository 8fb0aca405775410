"""Mending a failing check: show a suspect function and the failure, and take a rewrite."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import count, islice
from typing import NamedTuple

from chi.core.threads import in_thread
from chi.features.scaffold.guided.asking import fenced
from chi.features.scaffold.guided.editing import room_for
from chi.features.scaffold.guided.job import Job
from chi.features.scaffold.guided.spans import Change, Span, read_spans, rewritten
from chi.features.scaffold.guided.suspects import Suspect, find_suspects, without_coverage
from chi.features.work.check import brief

_SAMPLES_PER_REPAIR = 10
_FAILURE_CHARS = 450
_TEMPERATURE = 0.8
# Each round asks for this many more functions whole, and then for this many more single lines.
_MORE_FUNCTIONS, _MORE_LINES = 2, 10


class _Sample(NamedTuple):
    suspect: Suspect
    # The one line to correct; None for a rewrite of them all.
    number: int | None
    temperature: float


class Repairer:
    """For one failure. Each repair starts from the same code, so wrong ones don't pile up."""

    def __init__(self, job: Job, output: str) -> None:
        self._job, self._output = job, output
        self._samples: Iterator[_Sample] | None = None
        self._tried: set[tuple[str, str]] = set()
        # The repair that is in the files, if one is.
        self.applied: Change | None = None

    async def repair(self) -> str | None:
        """What was changed. None if the model has nothing new to try."""
        job = self._job
        if self.applied:
            await job.steps.call("edit", **self.applied.reversed().arguments())
            self.applied = None
        if self._samples is None:
            names = job.message.names
            found = await in_thread(lambda: find_suspects(job.project, self._output, names))
            self._samples = _samples(found)
        spans: dict[Suspect, list[Span]] = {}
        for sample in islice(self._samples, _SAMPLES_PER_REPAIR):
            if (suspect := sample.suspect) not in spans:
                spans[suspect] = await read_spans(job.steps, [suspect[:3]])
            for span in spans[suspect]:
                change = await self._ask(span.without_docstring(), sample)
                if self._is_new(change) and change.parses(job.project):
                    self.applied = change
                    return await job.apply(change)
        return None

    async def _ask(self, span: Span, sample: _Sample) -> Change:
        asker, failure = self._job.asker, _first_failure(self._output)
        question = f"{fenced([failure.replace('```', '')])}\n{span.path}\n{fenced(span.shown)}"
        if sample.number is None:
            reply = await asker.block("repair", question, room_for(span), sample.temperature)
            return rewritten(span, reply or span.shown)
        lines, at = list(span.lines), sample.number - span.first
        if at in span.positions:
            old = lines[at].strip()
            new = await asker.replacement("repair_line", question, old, sample.temperature)
            lines[at] = lines[at].replace(old, new or old)
        return Change(span, tuple(lines))

    def _is_new(self, change: Change) -> bool:
        self._tried.add((change.span.place, _code_of(change.span.lines)))
        key = change.span.place, _code_of(change.lines)
        is_new = bool(change.lines) and key not in self._tried
        self._tried.add(key)
        return is_new


def _first_failure(output: str) -> str:
    """pytest's first error with the statement that raised it; from other runners, their gist."""
    if found := re.search(r"(?m)^[ >] +\S.*\n(?: +\^+\n)?(?:E .*\n){1,6}", output):
        return re.sub(r"(?m)^ +\^+\n", "", found[0]).rstrip()[:_FAILURE_CHARS]
    return brief(without_coverage(output), _FAILURE_CHARS)


def _samples(suspects: list[Suspect]) -> Iterator[_Sample]:
    """Without end, the likeliest first and most often. Each is asked greedily the first time."""
    lines = [(score, one, number) for one in suspects for number, score in one.statements]
    by_place: dict[tuple[str, int], tuple[Suspect, int]] = {}
    for _, one, number in sorted(lines, key=lambda line: -line[0]):
        by_place.setdefault((one.path, number), (one, number))  # Parts of a function overlap.
    ranked = list(by_place.values())
    asked: set[tuple[Suspect, int | None]] = set()
    for times in count(1) if suspects else ():
        whole = [(suspect, None) for suspect in suspects[: times * _MORE_FUNCTIONS]]
        for place in (*whole, *ranked[: times * _MORE_LINES]):
            yield _Sample(*place, _TEMPERATURE if place in asked else 0)
            asked.add(place)


def _code_of(lines: tuple[str, ...]) -> str:
    """The same for two texts that differ only in comments, quotes and blank lines."""
    bare = (re.sub(r"(^|\s)(#|//).*", "", line).rstrip().replace('"', "'") for line in lines)
    return "\n".join(filter(None, bare))
