"""A few lines that the model is shown, and its rewrite of them as an edit of those lines alone."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any, NamedTuple

from chi.features.scaffold.guided.project import Project
from chi.features.scaffold.guided.steps import GiveUpError, Steps
from chi.tools.files.syntax import parse_warning

_DOCSTRING = re.compile(r'(?s):\n(\s*[ru]?("""|\'\'\').*?\2)')
_TAB = 4
_ALIKE = 0.5
# The model may have been shown only the start of a long line.
_COMPARED_CHARS = 80
_INDENT_MATTERS = (".py", ".pyi", ".yml", ".yaml")


class Span(NamedTuple):
    path: str
    first: int
    # As `read` gave them.
    lines: tuple[str, ...]
    # Positions in `lines` that the model is spared, such as a docstring's.
    hidden: frozenset[int] = frozenset()

    @property
    def place(self) -> str:
        return f"{self.path}:{self.first}"

    @property
    def positions(self) -> list[int]:
        return [at for at in range(len(self.lines)) if at not in self.hidden]

    @property
    def shown(self) -> list[str]:
        """Without their margin, and with spaces for tabs, as a model would write them."""
        text = "\n".join(_spaced(self.lines[at]) for at in self.positions)
        return textwrap.dedent(text).split("\n")

    def without_docstring(self) -> Span:
        text = "\n".join(self.lines)
        if not (found := _DOCSTRING.search(text)):
            return self
        first, last = (text.count("\n", 0, offset) for offset in found.span(1))
        return self._replace(hidden=frozenset(range(first, last + 1)))


class SpanEdit(NamedTuple):
    span: Span
    # What takes the place of all the span's lines.
    lines: tuple[str, ...]

    @property
    def is_empty(self) -> bool:
        return self.lines == self.span.lines

    @property
    def added(self) -> list[str]:
        return [line for line in self.lines if line not in self.span.lines]

    def trimmed(self) -> SpanEdit:
        """Only from the first line that differs to the last, and at least one old line."""
        old, new, first = self.span.lines, self.lines, self.span.first
        while len(old) > 1 and new and old[-1] == new[-1] and "".join(old[:-1]).strip():
            old, new = old[:-1], new[:-1]
        while len(old) > 1 and new and old[0] == new[0] and "".join(old[1:]).strip():
            old, new, first = old[1:], new[1:], first + 1
        return SpanEdit(Span(self.span.path, first, old), new)

    def reversed(self) -> SpanEdit:
        return SpanEdit(Span(self.span.path, self.span.first, self.lines), self.span.lines)

    def parses(self, project: Project) -> bool:
        path, start = self.span.path, self.span.first - 1
        old = project.lines(path)
        new = [*old[:start], *self.lines, *old[start + len(self.span.lines) :]]
        before, after = ("\n".join(lines).encode(errors="replace") for lines in (old, new))
        return not parse_warning(Path(path), path, before, after)

    def arguments(self) -> dict[str, Any]:
        """For `edit`."""
        span, lines = self.trimmed()
        last = span.first + len(span.lines) - 1
        where = {"path": span.path, "start_line": span.first, "end_line": last}
        if not lines:
            return where | {"new_text": ""}
        return where | {"old_text": "\n".join(span.lines), "new_text": "\n".join(lines)}


async def read_spans(steps: Steps, ranges: Sequence[tuple[str, int, int]]) -> list[Span]:
    """Read each path from one line to another, in one step. A refused read gives no span."""
    calls = [("read", {"path": path, "start_line": a, "end_line": b}) for path, a, b in ranges]
    spans = []
    for (path, first, _), result in zip(ranges, await steps.calls(calls), strict=True):
        lines = tuple(re.findall(r"(?m)^\d+\t(.*)$", result.text))
        if result.status == "ok" and lines:
            spans.append(Span(path, first, lines))
    return spans


async def read_span(steps: Steps, path: str, first: int, last: int) -> Span:
    if not (spans := await read_spans(steps, [(path, first, last)])):
        raise GiveUpError(f"{path} could not be read")
    return spans[0]


def rewritten(span: Span, reply: Sequence[str]) -> SpanEdit:
    """A weak model often gives back only the lines that it changed; the rest are then kept."""
    if span.hidden:  # The model may write a docstring of its own where it saw none.
        reply = _DOCSTRING.sub(":", "\n".join(reply), count=1).split("\n")
    old, new = span.shown, _aligned(span.shown, reply)
    plain = str.rstrip if span.path.endswith(_INDENT_MATTERS) else str.strip
    matcher = SequenceMatcher(None, list(map(plain, old)), list(map(plain, new)), autojunk=False)
    # What each shown line becomes, and what comes before the first.
    becomes: list[list[str]] = [[span.lines[at]] for at in span.positions]
    start: list[str] = []
    for kind, i, j, a, b in matcher.get_opcodes():
        lines = [_as_in(span, line) for line in new[a:b]]
        at_edge = i == 0 or j == len(old)
        if kind == "insert":
            (becomes[i - 1] if i else start).extend(lines)
        elif kind == "equal" or not "".join([*old[i:j], *lines]).strip():
            continue
        elif at_edge and b - a < j - i:
            for offset, line in _counterparts(old[i:j], new[a:b]):
                becomes[i + offset] = [_indented_like(span.lines[span.positions[i + offset]], line)]
        else:
            becomes[i:j] = [lines, *([] for _ in range(j - i - 1))]
    if len(becomes) == len(becomes[0]) == 1:
        becomes = [[_ending_like(span.lines[span.positions[0]], becomes[0][0])]]
    by_position = dict(zip(span.positions, becomes, strict=True))
    body = (new for at, line in enumerate(span.lines) for new in by_position.get(at, [line]))
    return SpanEdit(span, (*start, *body))


def new_lines(span: Span, reply: Sequence[str]) -> list[str]:
    """The lines of the reply that the span doesn't have, commas and margins aside."""
    known = {line.strip().rstrip(",")[:_COMPARED_CHARS] for line in span.lines} | {""}
    return [line for line in reply if line.strip().rstrip(",")[:_COMPARED_CHARS] not in known]


def _aligned(old: Sequence[str], reply: Sequence[str]) -> list[str]:
    """The reply, shifted so that the first line which it shares with `old` has the same margin."""
    new = textwrap.dedent("\n".join(map(_spaced, reply))).strip("\n").split("\n")
    margins = {line.strip(): _margin(line) for line in reversed(old) if line.strip()}
    shared = next((line for line in new if line.strip() in margins), None)
    shift = len(margins[shared.strip()]) - len(_margin(shared)) if shared else 0
    return [" " * shift + line if line.strip() else "" for line in new]


def _ending_like(old: str, new: str) -> str:
    """A model that sees one line drops its comma, or adds a remark on what it did."""
    if not re.search("#|//", old):
        new = re.sub(r"""(?<=\S) +(#|//) .*""", "", new)
    mark = old.rstrip()[-1:]
    return new + mark if mark in (",", ";") and not new.endswith(mark) else new


def _counterparts(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, str]]:
    """For each new line that is much like an old one, that one's position."""
    pairs = []
    for line in new:
        likeness = [SequenceMatcher(None, each.strip(), line.strip()).ratio() for each in old]
        if max(likeness) >= _ALIKE:
            pairs.append((likeness.index(max(likeness)), line))
    return pairs


def _margin(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def _spaced(line: str) -> str:
    return _margin(line).expandtabs(_TAB) + line.strip()


def _indented_like(old: str, new: str) -> str:
    return _margin(old) + new.strip()


def _as_in(span: Span, line: str) -> str:
    """A line that was written like `shown`, with the span's own margin and tabs."""
    if not line.strip():
        return ""
    margins = [_margin(each) for each in span.lines if each.strip()]
    width = min((len(each.expandtabs(_TAB)) for each in margins), default=0) + len(_margin(line))
    if any(each.startswith("\t") for each in margins):
        return "\t" * (width // _TAB) + " " * (width % _TAB) + line.strip()
    return " " * width + line.strip()
