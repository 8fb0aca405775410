"""From the passages that the search finds, to the line that a message is about."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from chi.features.scaffold.guided.file_kinds import is_generated
from chi.features.scaffold.guided.message import UserMessage
from chi.features.scaffold.guided.project import Project
from chi.workspace.search.kinds import is_changelog, is_test
from chi.workspace.search.passages import Passage
from chi.workspace.search.terms import phrases, root, terms
from chi.workspace.search.tree import search_tree

_PASSAGES, _LONGEST_LINE = 40, 400
# What a word of the message counts for when it is near the line, and not on it.
_NEARBY = 0.4
_QUOTATION, _DEFINITION = 8.0, 2.0
_SECONDARY, _PROSE, _COMMENT, _HINTED = 0.5, 0.75, 0.75, 2.0
_PROSE_ENDINGS = (".md", ".rst", ".txt", ".adoc", ".html")
# The name that a line gives a value, a body or a list to.
_KEY = re.compile(
    r"""\s*(?:(?:export|async|const|let|var|pub|static)\s+)*"""
    r"""(?:(?:def|class|function|func|fn)\s+([\w$]+)|["']?([\w$.-]+)["']?\s*(?::|=(?!=)))"""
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
    """The best first. Where the message names files, only theirs. It blocks."""
    scope = [file for file in message.files if file in project.texts]
    query = f"{message.text} {topic}"
    for file in scope:  # A file's own name says nothing about which of its lines is meant.
        query = query.replace(file, " ").replace(file.rpartition("/")[2], " ")
    paths = scope or [path for path in project.texts if not is_generated(path)]
    passages = search_tree(project.cwd, query, _PASSAGES, paths=paths)
    for file in [] if scope else message.hinted_files:
        passages += search_tree(project.cwd, query, _PASSAGES, paths=[file])
    scorer = _Scorer(project, message, query)
    hits = {(hit.path, hit.number): hit for each in passages for hit in scorer.hits(each)}
    return sorted(hits.values(), key=lambda hit: -hit.score)


class _Scorer:
    def __init__(self, project: Project, message: UserMessage, query: str) -> None:
        self._project, self._message = project, message
        everything = "\n".join(project.texts.values()).lower()
        lines = everything.count("\n") + 10
        # The parts of a version would match every other version, so numbers count only whole.
        numbers = set(re.findall(r"(?<![\w.])\d+(?:\.\d+)*(?!\w)", query))
        words = {root(term) for phrase in phrases(query) for term in phrase if not term.isdigit()}
        self._words = words
        self._weights = {
            each: math.log(1 + lines / (1 + everything.count(each))) for each in words | numbers
        }
        self._numbers = numbers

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
            nearby = around.union(*matches[max(at - 4, 0) : at + 5]) - matches[at]
            score = self._weight(matches[at]) + _NEARBY * self._weight(nearby)
            if not is_comment:
                score += self._for_definition(key_of(line))
            quoted = (each for each in self._message.quotations if len(each) > 2 and each in line)
            score += _QUOTATION * any(quoted)
            score *= self._for_file(passage.path) * (_COMMENT if is_comment else 1)
            yield Hit(score, passage, passage.first_line + at, line, matches[at])

    def _matched(self, line: str) -> frozenset[str]:
        numbers = self._numbers.intersection(re.findall(r"(?<![\w.])\d+(?:\.\d+)*", line))
        return frozenset(self._said(terms(line)) | numbers)

    def _said(self, parts: list[str]) -> set[str]:
        return {word for word in self._words if any(_is_form(part, word) for part in parts)}

    def _weight(self, words: frozenset[str] | set[str]) -> float:
        return sum(self._weights[word] for word in words)

    def _for_definition(self, key: str) -> float:
        """A line gains by how much of the name that it defines is in the message."""
        if not (parts := terms(key)):
            return 0
        said = self._said(parts)
        bonus = _DEFINITION if key in self._message.names else 0
        return (self._weight(said) + bonus) * min(len(said) / len(parts), 1) ** 2

    def _for_file(self, path: str) -> float:
        if path in self._message.hinted_files:
            return _HINTED
        if is_changelog(path) or (is_test(path) and "test" not in self._words):
            return _SECONDARY
        is_prose = path.endswith(_PROSE_ENDINGS) and "requirements" not in path
        return _PROSE if is_prose or is_test(path) else 1
