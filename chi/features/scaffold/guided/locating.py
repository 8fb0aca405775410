"""From the files that the search finds, to the line that a message is about."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from chi.features.scaffold.guided.manifests import is_manifest, lists_dependencies, meaning_of
from chi.features.scaffold.guided.message import UserMessage, numbers_in
from chi.features.scaffold.guided.outline import Line, is_structured
from chi.features.scaffold.guided.project import Project
from chi.workspace.search.kinds import is_changelog, is_code, is_generated, is_test
from chi.workspace.search.terms import phrases, root, terms
from chi.workspace.search.tree import search_tree

_PASSAGES, _MAX_FILES, _LONGEST_LINE = 40, 10, 400
# A word of the message scores by its rarity, up to this much, and less if the model's topic
# leaves it out.
_RAREST, _OFF_TOPIC = 6.0, 0.8
# The share of that score that counts, by where the word is found. In the line's key, all does.
_IN_LINE, _IN_SCOPE, _IN_DESCRIPTION, _IN_PATH = 0.7, 0.7, 0.7, 0.6
# Added to the score.
_QUOTATION, _EXACT_KEY, _TAKES_VALUE = 8.0, 10.0, 3.0
# A text that occurs more often than this points at no line.
_COMMON = 30
# Factors, by the line's role and by its file.
_ROLES = {"comment": 0.65, "code": 0.7, "prose": 0.8}
_DEFAULT, _MANIFEST = 1.2, 1.15
_NAMED, _HINTED, _ASIDE, _SECONDARY = 4.0, 1.8, 0.75, 0.5
_ASIDE_FOLDER = re.compile(r"\..*/|(docs?|examples?|demos?|benchmarks?|dist|build|typings)/")


class Hit(NamedTuple):
    score: float
    line: Line
    # The words of the query that the line itself has, and those in its keys, as their roots.
    matched: frozenset[str]
    in_key: frozenset[str]

    @property
    def path(self) -> str:
        return self.line.path


def find_lines(project: Project, message: UserMessage, topic: str) -> list[Hit]:
    """The best first. It blocks."""
    text = message.text
    for file in message.files:  # A file's own name says nothing about which of its lines is meant.
        for name in (file, os.path.basename(file)):
            text, topic = text.replace(name, " "), topic.replace(name, " ")
    scorer = _Scorer(project, message, text, topic)
    lines = (
        line
        for path in _likely_files(project, message, f"{text} {topic}")
        for line in project.outline(path)
    )
    return sorted(filter(None, map(scorer.hit, lines)), key=lambda hit: -hit.score)


def _likely_files(project: Project, message: UserMessage, query: str) -> list[str]:
    paths = [path for path in project.texts if not is_generated(path)]
    # The program is searched apart, as its tests and manual use the same words more often.
    program = {path for path in paths if is_code(path) and not is_test(path)}
    found = []
    for some in (sorted(program), [path for path in paths if path not in program]):
        passages = search_tree(project.cwd, query, _PASSAGES, paths=some)
        found += list(dict.fromkeys(passage.path for passage in passages))[:_MAX_FILES]
    for name in message.identifiers:
        found += project.files_defining(name)[:_MAX_FILES]
    for quotation in message.quotations:
        found += [path for path in paths if quotation in project.texts[path]][:_MAX_FILES]
    # These say most about a project, in few lines that a long file's would crowd out.
    found += [path for path in paths if _is_about_the_project(path)][: 2 * _MAX_FILES]
    named = (*message.files, *message.hinted_files)
    return [path for path in dict.fromkeys((*named, *found)) if path in project.texts]


def _is_about_the_project(path: str) -> bool:
    is_config = "/" not in path and is_structured(path) and not is_code(path)
    return is_config or is_manifest(path) or bool(re.search(r"(^|/)_*version_*\.\w+$", path))


class _Scorer:
    def __init__(self, project: Project, message: UserMessage, text: str, topic: str) -> None:
        self._message = message
        self._numbers = numbers_in(text)
        # Each word's root, with the word. The parts of a version would match every other version.
        self._words = {
            root(term): term
            for phrase in phrases(f"{text} {topic}")
            for term in phrase
            if not term[0].isdigit() and (len(term) > 2 or len(phrase) == 1 < len(term))
        }
        outside_names = " ".join(one for one in message.words if one not in message.identifiers)
        self._free_words = {root(term) for term in terms(f"{outside_names} {topic}")}
        on_topic, lines = {root(term) for term in terms(topic)}, project.count("\n") + 10
        self._weights = {
            word: min(1 + math.log(1 + lines / (1 + project.count(word))), _RAREST)
            * (1 if word in on_topic or word in self._numbers else _OFF_TOPIC)
            for word in (*self._words, *self._numbers)
        }
        self._quotation_scores = {one: _quotation_score(project, one) for one in message.quotations}
        self._in_text = cache(self._words_in_text)
        self._in_name = cache(self._words_in_name)
        self._for_file = cache(self._file_factor)

    def hit(self, line: Line) -> Hit | None:
        if len(line.text) > _LONGEST_LINE:
            return None
        keys = _telling_keys(line)
        in_key = self._in_name(" ".join(keys))
        in_line = self._in_text(line.text) | self._numbers & numbers_in(line.text)
        described = self._in_text(" ".join(line.descriptions.values()))
        meant, in_scope = self._in_text(meaning_of(line)), self._in_name(" ".join(line.scope))
        quoted = [one for one in self._message.quotations if len(one) > 2 and one in line.text]
        if not (matched := in_key | in_line | described | meant) and not quoted:
            return None
        places = (
            (in_key | meant, 1),
            (in_line, _IN_LINE),
            (in_scope, _IN_SCOPE),
            (described | self._in_text("default" if line.has_default else ""), _IN_DESCRIPTION),
            (self._in_name(os.path.splitext(line.path)[0]), _IN_PATH),
        )
        score = sum(
            weight * max((share for words, share in places if word in words), default=0)
            for word, weight in self._weights.items()
        )
        score += self._for_values(line)
        if line.role != "entry" or lists_dependencies(line):
            score += max(map(self._for_key, keys), default=0)
        if line.key in self._message.words and lists_dependencies(line):
            score += _EXACT_KEY / 2
        if line.has_default and (in_key | described) & self._free_words:
            # The message names a class or function, and then one of its settings.
            named = (name for name in line.scope if name in self._message.identifiers)
            score += max(map(self._for_key, named), default=0)
        score *= _ROLES.get(line.role, 1) * (_DEFAULT if line.has_default else 1)
        texts = [value.text for value in line.values]
        score += sum(
            max(self._quotation_scores[one], _QUOTATION if one in texts else 0) for one in quoted
        )
        if line.has_default or line.role == "entry":
            matched |= in_scope
        return Hit(score * self._for_file(line.path), line, matched, in_key)

    def _words_in_text(self, text: str) -> frozenset[str]:
        lowered = text.lower()
        if not (possible := [word for word in self._words if word in lowered]):
            return frozenset()
        parts = terms(text)
        return frozenset(
            word
            for word in possible
            if any(_is_form(one, word, self._words[word]) for one in parts)
        )

    def _words_in_name(self, name: str) -> frozenset[str]:
        """Names shorten words: `max` stands for maximum, and `sep` for separator."""
        parts = [part for part in terms(name) if len(part) > 2]
        shortened = {
            word for word, whole in self._words.items() if any(map(whole[:-2].startswith, parts))
        }
        return self._in_text(name) | shortened

    def _weight(self, words: Iterable[str]) -> float:
        return sum(self._weights[word] for word in words)

    def _for_key(self, key: str) -> float:
        """A key gains by how much of it is in the message, and if that spells it out."""
        parts = terms(key)
        share = sum(bool(self._in_name(part)) for part in parts) / (len(parts) or 1)
        exact = _EXACT_KEY if key in self._message.identifiers else 0
        return self._weight(self._in_name(key)) / 2 * share**2 + exact

    def _for_values(self, line: Line) -> float:
        """A message with a number is likely about a line that has one of the same shape."""
        if not self._numbers:
            return 0
        shared = set(map(_shape, self._numbers)) & set(map(_shape, numbers_in(line.text)))
        is_set_here = line.has_default or line.role == "entry"
        return _TAKES_VALUE if shared - {0} or (shared and is_set_here) else 0

    def _file_factor(self, path: str) -> float:
        if path in self._message.files:
            return _NAMED
        if path in self._message.hinted_files:
            return _HINTED
        if is_changelog(path) or is_test(path) or "releasenotes/" in path:
            return _ASIDE if "test" in self._words else _SECONDARY
        if is_manifest(path):
            return _MANIFEST
        return _ASIDE if _ASIDE_FOLDER.match(path) else 1


def _is_form(term: str, stem: str, word: str) -> bool:
    """`retries` is a form of `retr`, but `address` is none of `add`."""
    is_same = term.removesuffix("s") == word.removesuffix("s")
    return is_same or (term.startswith(stem) and len(term) - len(stem) < len(stem) > 2)


def _quotation_score(project: Project, quotation: str) -> float:
    """One that few lines have leaves no doubt, and one that many have says little."""
    count = sum(text.count(quotation) for text in project.texts.values())
    if count > _COMMON:
        return _QUOTATION / 4
    return _QUOTATION * (3 if project.is_rare(quotation) else len(quotation.split()[:3]))


def _shape(number: str) -> int | str:
    return "year" if re.fullmatch(r"(19|20)\d\d", number) else number.count(".")


def _telling_keys(line: Line) -> list[str]:
    """A name in a list of exports, or one that a computation is given, defines nothing."""
    is_source = is_code(line.path) and not is_manifest(line.path)
    if line.role == "comment" or (line.role == "entry" and is_source):
        return []
    return [] if line.role == "code" and line.is_local else line.keys
