"""Where a failing check's bug may be, from its output and the tests that it names."""

from __future__ import annotations

import os
import re
import shlex
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from chi.core import paths
from chi.features.scaffold.guided.project import Project
from chi.workspace.git_output import git_output
from chi.workspace.search.kinds import is_code, is_test
from chi.workspace.search.passages import Passage

_MAX_SUSPECTS, _MAX_FAILED_TESTS = 8, 5
# In lines: the longest function that is shown whole, and a part of a longer one.
_WHOLE, _PART, _LEAD_IN = 24, 15, 3
# How much each kind of evidence counts. Coverage gives up to 1 a line, before its weight.
_COVERAGE, _RAISED_THERE, _UNCOMMITTED, _CALLED = 6.0, 1.0, 2.0, 0.3
_FRAME = re.compile(r"""([\w./@-]+\.\w+)(?:", line |:)(\d+)""")
_FOR_A_CONDITION = 0.2
_CONDITION = re.compile(r"\s*(\} )?(if|elif|else if|while)\b")
# A whole line that computes something, and is no comment, string or head of a definition.
_STATEMENT = re.compile(
    r"""\s*(?!#|//|["'*@]|(def|class|function|raise|throw) )(?=\S)"""
    r"((if|elif|while|return) |.*[=(\d]).*(?<![(\[])$"
)
_COVERED = re.compile(r"(?m)^chi-suspect (.+):(\d+) ([\d.]+)$\n?")


class Suspect(NamedTuple):
    path: str
    first: int
    last: int
    # Its statements, by line number, each with how likely it is to be the wrong one.
    statements: tuple[tuple[int, float], ...] = ()


def with_coverage(command: str) -> str:
    """The command, with pytest and Node set to name the lines that only failing tests run."""
    script = shlex.quote(str(paths.bundled("share") / "suspects" / "trace.sh"))
    return f"bash {script} {shlex.quote(command)}"


def without_coverage(output: str) -> str:
    return _COVERED.sub("", output)


def find_suspects(project: Project, output: str, names: list[str]) -> list[Suspect]:
    """The likeliest first. `names` are those in the user's message. It blocks."""
    evidence = _Evidence(project)
    for path, number, score in _COVERED.findall(output):
        evidence.add(path, int(number), _COVERAGE * float(score))
    frames = list(_frames(project, without_coverage(output)))
    for path, number in set(frames):
        evidence.add(path, number, _RAISED_THERE)
    for path, number in _uncommitted(project):
        evidence.add(path, number, _UNCOMMITTED)
    tests = [evidence.passage_at(*frame) for frame in dict.fromkeys(frames) if is_test(frame[0])]
    callers = [test.text for test in tests[:_MAX_FAILED_TESTS] if test]
    evidence.add_called("\n".join(callers) or output, names)
    return evidence.suspects()


def _frames(project: Project, output: str) -> Iterator[tuple[str, int]]:
    for path, number in _FRAME.findall(output):
        relative = os.path.relpath(project.cwd / path.removeprefix("//"), project.cwd)
        if relative in project.texts:
            yield relative, int(number)


def _uncommitted(project: Project) -> Iterator[tuple[str, int]]:
    """What was changed last is what most often broke."""
    options = ("--no-ext-diff", "--no-textconv", "--no-prefix", "--relative", "-U0")
    diff = git_output(project.cwd, "diff", *options, "HEAD") if project.is_git else ""
    path = ""
    for new_path, number in re.findall(r"(?m)^\+\+\+ (.+)$|^@@ \S+ \+(\d+)", diff):
        path = new_path or path
        if number:
            yield path, int(number)


class _Evidence:
    def __init__(self, project: Project) -> None:
        sources = [path for path in project.texts if is_code(path)]
        self._project, self._sources = project, [path for path in sources if not is_test(path)]
        self._passages: dict[str, list[Passage]] = {}
        self._lines: dict[Passage, dict[int, float]] = {}
        self._called: dict[Passage, float] = {}

    def _passages_of(self, path: str) -> list[Passage]:
        if path not in self._passages:
            self._passages[path] = self._project.passages(path)
        return self._passages[path]

    def passage_at(self, path: str, number: int) -> Passage | None:
        passages = self._passages_of(path)
        return next((one for one in passages if one.first_line <= number <= one.last_line), None)

    def add(self, path: str, number: int, score: float) -> None:
        if path in self._sources and (passage := self.passage_at(path, number)):
            lines = self._lines.setdefault(passage, {})
            lines[number] = lines.get(number, 0) + score

    def add_called(self, caller: str, names: list[str]) -> None:
        """The functions that the caller names, and less so those that they name in turn."""
        for weight in (_CALLED, _CALLED / 2, _CALLED / 4):
            wanted = {*re.findall(r"[\w$]+(?=\()|(?<=\.)\w+", caller), *names}
            found = [
                passage
                for path in self._sources
                if any(name in self._project.texts[path] for name in wanted)
                for passage in self._passages_of(path)
                if passage not in self._called and wanted & set(passage.defines[:1])
            ]
            namesakes = Counter(passage.defines[0] for passage in found)
            self._called |= {one: weight / namesakes[one.defines[0]] for one in found}
            caller, names = "\n".join(passage.text for passage in found), []

    def suspects(self) -> list[Suspect]:
        passages = {*self._lines, *self._called}
        if not passages:  # With nothing to go on, the largest functions are likeliest.
            everything = (one for path in self._sources[:50] for one in self._passages_of(path))
            passages = set(sorted(everything, key=lambda one: -len(one.text))[:_MAX_SUSPECTS])
        scores = {part: self._score(one, part) for one in passages for part in _parts(one)}
        chosen: list[Suspect] = []
        for part in sorted(scores, key=lambda part: (-scores[part], part)):
            if not any(_mostly_same(part, other) for other in chosen):
                chosen.append(part)
        return [self._with_statements(part) for part in chosen[:_MAX_SUSPECTS]]

    def _with_statements(self, part: Suspect) -> Suspect:
        passage = self.passage_at(part.path, part.first)
        assert passage
        scores, lines = self._lines.get(passage, {}), self._project.lines(part.path)
        is_covered = len(scores) > 2  # Else only a traceback or a diff has named lines.
        statements = []
        for number in range(part.first, part.last + 1):
            line = lines[number - 1]
            if _STATEMENT.match(line) and (number in scores or not is_covered):
                score = scores.get(number, 0) + self._called.get(passage, 0)
                if _CONDITION.match(line):  # It shares the blame for where it leads.
                    score = max(score, scores.get(number + 1, 0)) + _FOR_A_CONDITION
                statements.append((number, score))
        return part._replace(statements=tuple(statements))

    def _score(self, passage: Passage, part: Suspect) -> float:
        """A wrong condition comes just before the lines that it wrongly leads to."""
        skipped = 0 if part.first == passage.first_line else _LEAD_IN
        lines = self._lines.get(passage, {})
        inside = [lines.get(number, 0) for number in range(part.first + skipped, part.last + 1)]
        return max(inside) + sum(inside) / 200 + self._called.get(passage, 0)


def _mostly_same(one: Suspect, other: Suspect) -> bool:
    shared = min(one.last, other.last) - max(one.first, other.first)
    return one.path == other.path and shared > (one.last - one.first) / 2


def _parts(passage: Passage) -> list[Suspect]:
    """A short function whole, and a long one in parts that overlap."""
    path, first, last = passage[:3]
    docstring = re.search(r'(?s)""".*?"""', passage.text)
    spared = docstring[0].count("\n") if docstring else 0
    if last - first - spared < _WHOLE:
        return [Suspect(path, first, last)]
    starts = range(first + spared, last - _PART // 2, _PART // 3)
    return [Suspect(path, start, min(start + _PART, last)) for start in starts]
