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
from chi.features.scaffold.guided.project import Project
from chi.features.scaffold.guided.spans import Span, SpanEdit, read_spans, rewritten
from chi.features.scaffold.guided.suspects import Suspect, find_suspects, without_coverage
from chi.features.work.check import brief

_SAMPLES_PER_REPAIR = 15
_FAILURE_CHARS = 450
# For a question that is asked again. A model that writes well needs the lower one, and one that
# copies the higher.
_MILD, _WILD = 0.8, 1.2
# Each round asks for this many more functions whole, and then for this many more single lines.
_MORE_FUNCTIONS, _MORE_LINES = 1, 4
_BLANK = "___"
_KINDS = (
    *(("==", "!="), ("===", "!=="), ("<", "<=", ">", ">="), ("is", "is not"), ("in", "not in")),
    *(("and", "or"), ("&&", "||"), ("+", "-"), ("+=", "-="), ("*", "/")),
    *(("True", "False"), ("true", "false")),
)
_CHOICES = "|".join(sorted((re.escape(x) for kind in _KINDS for x in kind), key=len, reverse=True))
# The first group is an operator, a truth value or a number, outside strings and comments.
_TOKEN = re.compile(rf"""".*?"|'.*?'|#.*|//.*|(?<![\w.=<>!*+-])({_CHOICES}|\d+)(?![\w.=<>*+-])""")


class _Sample(NamedTuple):
    suspect: Suspect
    # The one line to correct; None for a rewrite of them all.
    number: int | None = None
    # The columns of a token of that line to hide, and have the model fill in. Shown a mistake, a
    # weak model copies it; not shown it, the model often writes what belongs there.
    blank: tuple[int, int] | None = None
    temperature: float = 0


class Repairer:
    """For one failure. Each repair starts from the same code, so wrong ones don't pile up."""

    def __init__(self, job: Job, output: str) -> None:
        self._job, self._output = job, output
        self._samples: Iterator[_Sample] | None = None
        self._tried: set[tuple[str, str]] = set()
        # The repair that is in the files, if one is.
        self.applied: SpanEdit | None = None

    async def repair(self) -> str | None:
        """What was changed. None if the model has nothing new to try."""
        job = self._job
        if self.applied:
            await job.steps.call("edit", **self.applied.reversed().arguments())
            self.applied = None
        if self._samples is None:
            names = job.message.names
            found = await in_thread(lambda: find_suspects(job.project, self._output, names))
            self._samples = _samples(found, job.project)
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

    async def _ask(self, span: Span, sample: _Sample) -> SpanEdit:
        asker, temperature = self._job.asker, sample.temperature
        if sample.number is None:
            reply = await asker.block("repair", self._question(span), room_for(span), temperature)
            return rewritten(span, reply or span.shown)
        if (at := sample.number - span.first) not in span.positions:
            return SpanEdit(span, span.lines)
        line = span.lines[at]
        if sample.blank is None:
            old = line.strip()
            new = await asker.replacement("repair_line", self._question(span), old, temperature)
            return _with_line(span, at, line.replace(old, new or old))
        before, after = line[: sample.blank[0]], line[sample.blank[1] :]
        blanked = span._replace(lines=_with_line(span, at, before + _BLANK + after).lines)
        question = f"{self._question(blanked)}\n{(before + _BLANK + after).strip()}"
        options = _of_its_kind(line[slice(*sample.blank)])
        filling = await asker.choose("blank", question, options, temperature)
        return _with_line(span, at, before + filling + after)

    def _question(self, span: Span) -> str:
        failure = _first_failure(self._output).replace("```", "")
        return f"{fenced([failure])}\n{span.path}\n{fenced(span.shown)}"

    def _is_new(self, change: SpanEdit) -> bool:
        self._tried.add((change.span.place, _code_of(change.span.lines)))
        key = change.span.place, _code_of(change.lines)
        is_new = bool(change.lines) and key not in self._tried
        self._tried.add(key)
        return is_new


def _first_failure(output: str) -> str:
    """The first failure in pytest's or TAP's output; from other runners, their gist."""
    if found := re.search(r"(?m)^[ >] +\S.*\n(?: +\^+\n)?(?:E .*\n){1,6}", output):
        return re.sub(r"(?m)^ +\^+\n", "", found[0]).rstrip()[:_FAILURE_CHARS]
    if found := re.search(r"(?ms)^not ok .*?^( +expected:.*?)^ +(at|stack):", output):
        return " ".join(found[1].split())[:_FAILURE_CHARS]
    return brief(without_coverage(output), _FAILURE_CHARS)


def _with_line(span: Span, at: int, line: str) -> SpanEdit:
    return SpanEdit(span, (*span.lines[:at], line, *span.lines[at + 1 :]))


def _of_its_kind(token: str) -> list[str]:
    """What could stand in its place, itself included."""
    if token.isdigit():
        return [token, *map(str, (0, 1, 2, abs(int(token) - 1), int(token) + 1))]
    return [token, *next(kind for kind in _KINDS if token in kind)]


def _samples(suspects: list[Suspect], project: Project) -> Iterator[_Sample]:
    """Without end, the likeliest first and most often. Each is asked greedily the first time."""
    lines = [(score, one, number) for one in suspects for number, score in one.statements]
    by_place: dict[tuple[str, int], Suspect] = {}
    for _, one, number in sorted(lines, key=lambda line: -line[0]):
        by_place.setdefault((one.path, number), one)  # Parts of a function overlap.
    asked: set[_Sample] = set()
    for times in count(1) if suspects else ():
        samples = [_Sample(suspect) for suspect in suspects[: times * _MORE_FUNCTIONS]]
        for (path, number), suspect in islice(by_place.items(), times * _MORE_LINES):
            tokens = _TOKEN.finditer(project.lines(path)[number - 1])
            samples += [_Sample(suspect, number, one.span(1)) for one in tokens if one[1]]
            samples.append(_Sample(suspect, number))
        for sample in samples:
            yield sample._replace(temperature=_WILD) if sample in asked else sample
            asked.add(sample)
        # A mistake of more than one token needs the likeliest function written anew.
        yield _Sample(suspects[0], temperature=_MILD)


def _code_of(lines: tuple[str, ...]) -> str:
    """The same for two texts that differ only in comments, quotes and blank lines."""
    bare = (re.sub(r"(^|\s)(#|//).*", "", line).rstrip().replace('"', "'") for line in lines)
    return "\n".join(filter(None, bare))
