"""From the passages that the search finds, to the line that a message is about."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from chi.features.scaffold.guided.message import UserMessage
from chi.features.scaffold.guided.project import Project
from chi.workspace.search.kinds import is_changelog, is_generated, is_test
from chi.workspace.search.passages import Passage
from chi.workspace.search.terms import phrases, root, terms
from chi.workspace.search.tree import search_tree

_PASSAGES, _LONGEST_LINE = 40, 400
# A word of the message on the line scores by its rarity. These shares of that count if it is in
# the line that opens the block, or only nearby.
_IN_HEAD, _NEARBY = 0.7, 0.4
# Added to the score.
_QUOTATION, _LIKE_NUMBER, _DEFINITION = 8.0, 4.0, 3.0
# Factors, by where the line is.
_NAMED, _HINTED, _COMMENT, _ASIDE, _SECONDARY = 4.0, 2.0, 0.75, 0.75, 0.5
_ASIDE_FOLDER = re.compile(r"\.|(docs?|examples?|benchmarks?)/")
# These say most about a project, in few lines that a long file's would crowd out.
_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "package.json", "Cargo.toml", "go.mod")
_DEFINERS = "(?:def|class|function|func|fn)"
_LITERAL = re.compile(r"""[=:,]\s*(["'\d]|[Tt]rue|[Ff]alse)""")
_PROSE_ENDINGS = (".md", ".rst", ".txt", ".adoc", ".html")
# The name that a line gives a value, a body or a list to.
_KEY = re.compile(
    r"""\s*(?:(?:export|async|const|let|var|pub|static)\s+)*"""
    rf"""(?:{_DEFINERS}\s+([\w$]+)|["']?([\w$.-]+)["']?\s*(?::|=(?!=)))"""
)


class Hit(NamedTuple):
    score: float
    passage: Passage
    # Counted from 1 in the file.
    number: int
    line: str
    # The words of the query that are on the line, as their roots.
    matched: frozenset[str]

    @property
    def path(self) -> str:
        return self.passage.path


def key_of(line: str) -> str:
    found = _KEY.match(line)
    return (found[1] or found[2]) if found else ""


def _is_form(term: str, stem: str) -> bool:
    """`retries` is a form of `retr`, but `address` is none of `add`."""
    return term == stem or (term.startswith(stem) and len(term) - len(stem) < len(stem) > 2)


def find_lines(project: Project, message: UserMessage, topic: str) -> list[Hit]:
    """The best first. It blocks."""
    query = f"{message.text} {topic}"
    for file in message.files:  # A file's own name says nothing about which of its lines is meant.
        query = query.replace(file, " ").replace(file.rpartition("/")[2], " ")
    paths = [path for path in project.texts if not is_generated(path)]
    passages = search_tree(project.cwd, query, _PASSAGES, paths=paths)
    for file in (*message.files, *message.hinted_files, *_MANIFESTS):
        if file in project.texts:
            passages += search_tree(project.cwd, query, _PASSAGES // 2, paths=[file])
    scorer = _Scorer(project, message, query)
    hits = {(hit.path, hit.number): hit for each in passages for hit in scorer.hits(each)}
    return sorted(hits.values(), key=lambda hit: -hit.score)


def opens_block(line: str) -> bool:
    return bool(re.search(r"[\[{(:=]\s*$|^\s*\[[^\[\]]+\]\s*$", line))


def indentation(line: str) -> int:
    return len(line) - len(line.lstrip())


def numbers_in(text: str) -> set[str]:
    return set(re.findall(r"(?<![\w.])\d+(?:\.\d+)*(?!\w)", text))


class _Scorer:
    def __init__(self, project: Project, message: UserMessage, query: str) -> None:
        self._project, self._message = project, message
        lines = project.count("\n") + 10
        # The parts of a version would match every other version, so numbers count only whole.
        self._numbers = numbers_in(query)
        self._words = {root(term) for each in phrases(query) for term in each if not term.isdigit()}
        self._weights = {
            each: math.log(1 + lines / (1 + project.count(each)))
            for each in self._words | self._numbers
        }

    def hits(self, passage: Passage) -> Iterator[Hit]:
        lines = self._project.lines(passage.path)[passage.first_line - 1 : passage.last_line]
        matches = [self._matched(line) for line in lines]
        around = self._matched(f"{passage.path} {passage.name}")
        in_docstring = False
        for at, line in enumerate(lines):
            is_comment = in_docstring or line.lstrip().startswith(("#", "//", "*", '"""'))
            in_docstring ^= line.count('"""') % 2 == 1
            if not matches[at] or len(line) > _LONGEST_LINE:
                continue
            outer = (n for n in reversed(range(at)) if indentation(lines[n]) < indentation(line))
            in_head = matches[next(outer, at)] - matches[at]
            nearby = around.union(*matches[max(at - 4, 0) : at + 5]) - matches[at] - in_head
            score = self._weight(matches[at]) + _IN_HEAD * self._weight(in_head)
            score += _NEARBY * self._weight(nearby) + self._for_literals(line)
            score = score * _COMMENT if is_comment else score + self._for_definition(line)
            score *= self._for_file(passage.path)
            yield Hit(score, passage, passage.first_line + at, line, matches[at])

    def _matched(self, line: str) -> frozenset[str]:
        return frozenset(self._said(terms(line)) | self._numbers & numbers_in(line))

    def _said(self, parts: list[str]) -> set[str]:
        return {word for word in self._words if any(_is_form(part, word) for part in parts)}

    def _weight(self, words: Iterable[str]) -> float:
        return sum(self._weights[word] for word in words)

    def _for_literals(self, line: str) -> float:
        """A line gains if it holds what the message quotes, or a number of the same shape."""
        quoted = any(each in line for each in self._message.quotations if len(each) > 2)
        shapes = {number.count(".") for number in self._numbers}
        alike = any(number.count(".") in shapes for number in numbers_in(line))
        return (_QUOTATION if quoted else 0) + (_LIKE_NUMBER if alike else 0)

    def _for_definition(self, line: str) -> float:
        """A line gains by how much of the name that it defines is in the message."""
        if not (parts := terms(key := key_of(line))):
            return 0
        said = self._said(parts)
        is_named = key in self._message.names and re.search(rf"\b{_DEFINERS}\s", line)
        bonus = (_DEFINITION if is_named else 0) + (1 if _LITERAL.search(line) else 0)
        return (self._weight(said) + bonus) * min(len(said) / len(parts), 1) ** 2

    def _for_file(self, path: str) -> float:
        if path in self._message.files:
            return _NAMED
        if path in self._message.hinted_files:
            return _HINTED
        if is_changelog(path) or (is_test(path) and "test" not in self._words):
            return _SECONDARY
        is_prose = path.endswith(_PROSE_ENDINGS) and "requirements" not in path
        return _ASIDE if is_prose or is_test(path) or _ASIDE_FOLDER.match(path) else 1
