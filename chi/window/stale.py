"""The `stale` layer: reads that a later call has made redundant."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from chi.window import file_calls
from chi.window.edits import STALE, Edit, edit_of, stub
from chi.window.entries import Entry, Output, Step
from chi.window.file_calls import LineRange
from chi.window.history import History, output_number
from chi.window.settings import ContextSettings


class Superseded(NamedTuple):
    output: Output
    edit: Edit
    # True if an edit or a write superseded the read, so that the model has no newer copy.
    by_change: bool


class _LaterReads:
    """The line ranges read from one file, without those that lie inside another.

    So the starts and the ends are both sorted, and can be bisected.
    """

    def __init__(self) -> None:
        self._firsts: list[int] = []
        self._lasts: list[int] = []
        self._outputs: list[Output] = []

    def covering(self, span: LineRange) -> Output | None:
        at = bisect_right(self._firsts, span.first) - 1
        return self._outputs[at] if at >= 0 and self._lasts[at] >= span.last else None

    def add(self, span: LineRange, output: Output) -> None:
        """Add a range, which no range here may already cover."""
        inside = slice(bisect_left(self._firsts, span.first), bisect_right(self._lasts, span.last))
        self._firsts[inside], self._lasts[inside] = [span.first], [span.last]
        self._outputs[inside] = [output]


class _Access(NamedTuple):
    position: int
    output: Output
    # The lines that were read, or None for an edit or a write.
    span: LineRange | None
    # Whether it can make an earlier read stale.
    supersedes: bool


class StaleReads:
    """Finds stale reads as a history grows, rechecking only the files that new steps touch."""

    def __init__(self, history: History, cwd: str) -> None:
        self._history, self._cwd = history, cwd
        self._key: object = None
        self._entries: list[Entry] = []
        # The path of each access, in order.
        self._paths: list[str] = []
        self._accesses: defaultdict[str, list[_Access]] = defaultdict(list)
        self._found: dict[str, list[Superseded]] = {}

    def find(self, settings: ContextSettings) -> list[Superseded]:
        """Return the superseded reads that have no edit yet, and are longer than their stub."""
        for path in self._follow(settings.stale_edits):
            self._found.pop(path, None)
            if found := list(_superseded(self._accesses[path])):
                self._found[path] = found
        recent = islice(self._history.steps_backwards(), settings.protect_steps)
        in_progress = file_calls.written_paths(recent, self._cwd)
        return [
            one for path, found in self._found.items() if path not in in_progress for one in found
        ]

    def _follow(self, stale_edits: bool) -> set[str]:
        """Catch up with the history, and return the paths whose accesses have changed."""
        start = self._history.whole_from
        same = self._history.unchanged(self._entries, start)
        if self._key != (start, stale_edits):
            self._key, same = (start, stale_edits), 0
        touched = set()
        while self._paths and self._accesses[self._paths[-1]][-1].position >= same:
            touched.add(path := self._paths.pop())
            self._accesses[path].pop()
        self._entries[same:] = self._history.entries[start + same :]
        for position, entry in enumerate(self._entries[same:], same):
            for output in entry.outputs if isinstance(entry, Step) else ():
                access = _access(position, output, stale_edits)
                if access and (named := file_calls.path_of(output.call, self._cwd)):
                    touched.add(named)
                    self._paths.append(named)
                    self._accesses[named].append(access)
        return touched


def _access(position: int, output: Output, stale_edits: bool) -> _Access | None:
    edit, name = edit_of(output), output.call.name
    # Skip a stale read: whatever it covers, the call that made it stale covers too.
    if not output.certain or (edit and edit.kind == STALE):
        return None
    if name == "read":
        whole = not (file_calls.failed(output) or file_calls.is_partial(output))
        return _Access(position, output, file_calls.span_of(output.call), whole)
    changed = stale_edits and name in file_calls.WRITERS and not file_calls.failed(output)
    return _Access(position, output, None, True) if changed else None


def _superseded(accesses: Sequence[_Access]) -> Iterator[Superseded]:
    reads, change = _LaterReads(), None
    for _, output, span, supersedes in reversed(accesses):
        if span is None:
            change = output
            continue
        later = reads.covering(span)
        if supersedes and not later:
            reads.add(span, output)
        if (cause := later or change) and output.id not in output.message.edits:
            written = file_calls.argument(output.call, "path")
            note = f"{written}{span}: superseded by a later {cause.call.name}"
            edit = Edit(STALE, note, cause=output_number(cause.id))
            if output.images or len(output.text) > len(stub(output, edit, tagged=False)):
                yield Superseded(output, edit, by_change=later is None)
