"""The `stale` layer: reads that a later call has made redundant."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from chi.context import file_calls
from chi.context.edits import STALE, Edit, stub
from chi.context.entries import Output
from chi.context.file_calls import Span
from chi.context.settings import Settings
from chi.context.transcript import Transcript, output_number


class Superseded(NamedTuple):
    output: Output
    edit: Edit
    # An edit or a write superseded it, so the model has no newer copy.
    by_change: bool


class _LaterReads:
    """The reads of one file, without those inside another: both ends rise together."""

    def __init__(self) -> None:
        self._firsts: list[int] = []
        self._lasts: list[int] = []
        self._outputs: list[Output] = []

    def covering(self, span: Span) -> Output | None:
        at = bisect_right(self._firsts, span.first) - 1
        return self._outputs[at] if at >= 0 and self._lasts[at] >= span.last else None

    def add(self, span: Span, output: Output) -> None:
        """`span` is not covered."""
        inside = slice(bisect_left(self._firsts, span.first), bisect_right(self._lasts, span.last))
        self._firsts[inside], self._lasts[inside] = [span.first], [span.last]
        self._outputs[inside] = [output]


def superseded_reads(transcript: Transcript, settings: Settings, cwd: str) -> Iterator[Superseded]:
    """Those that have no edit yet and are worth a stub, newest first."""
    recent = islice(transcript.steps_backwards(), settings.protect_steps)
    in_progress = file_calls.written_paths(recent, cwd)
    reads: defaultdict[str, _LaterReads] = defaultdict(_LaterReads)
    changes: dict[str, Output] = {}
    for step in transcript.steps_backwards():
        for output in reversed(step.outputs):
            call = output.call
            if not output.certain or call.name not in ("read", *file_calls.WRITERS):
                continue
            path = file_calls.path_of(call, cwd)
            if path is None or path in in_progress:
                continue
            if call.name != "read":
                if settings.stale_edits and not file_calls.failed(output):
                    changes[path] = output
                continue
            span = file_calls.span_of(call)
            later = reads[path].covering(span)
            if not (later or file_calls.failed(output) or file_calls.is_partial(output)):
                reads[path].add(span, output)
            cause = later or changes.get(path)
            if cause and output.id not in output.message.edits:
                written = file_calls.argument(call, "path")
                note = f"{written}{span}: superseded by a later {cause.call.name}"
                edit = Edit(STALE, note, cause=output_number(cause.id))
                if output.images or len(output.text) > len(stub(output, edit, tagged=False)):
                    yield Superseded(output, edit, by_change=later is None)
