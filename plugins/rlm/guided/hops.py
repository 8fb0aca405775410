"""From a passage that leaves part of a question open, on to passages about what it names."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from . import english
from .leads import Lead
from .passages import Passage
from .question import Question
from .texts import Texts
from .words import Word, neighbours, phrase_of, words_of

_MOST_HOPS, _MOST_BRIDGES, _WINDOWS = 2, 6, 8


def followed(lead: Lead, question: Question, texts: Texts) -> Lead:
    for _ in range(_MOST_HOPS):
        if not (still_open := frozenset(question.words) - lead.covered):
            break
        options = [
            (question.score(passage, question.words_in(passage) & still_open), is_sure, passage)
            for bridge, is_sure in _bridges(lead, question, texts)[:_MOST_BRIDGES]
            for passage in _about(bridge, lead, question.expression(still_open), texts)
        ]
        gain, is_sure, best = max(options, key=lambda option: option[:2], default=(0, False, None))
        # With no word in common, a second passage is a fair guess, and a third is not.
        if best is None or (not gain and (len(lead.passages) > 1 or not is_sure)):
            break
        further = [best] if gain else [passage for _, sure, passage in options if sure][:3]
        lead = lead._replace(
            passages=tuple(dict.fromkeys((*lead.passages, *further))),
            covered=lead.covered | question.words_in(best),
            score=lead.score + gain,
        )
    return lead


def _bridges(lead: Lead, question: Question, texts: Texts) -> list[tuple[Sequence[Word], bool]]:
    """What its last passage brings in, rarest first, and whether that is surely a name."""
    words = words_of(lead.passages[-1].reading)
    before = {word: earlier for earlier, word in neighbours(words)}
    names = [word for word in words if texts.is_name(word)]
    runs: list[list[Word]] = []
    for _, group in groupby(enumerate(names), lambda pair: pair[1].place - pair[0]):
        run = [word for _, word in group]
        if re.search(r"[^\W\d]", run[0].text):
            # A title may be left out the second time.
            runs += [run, run[1:]] if len(run) > 2 else [run]
        elif run[0] in before and _has_a_noun(run[0], before[run[0]], lead.passages[-1]):
            # A number names something only with its noun, as in "order 55".
            runs.append([before[run[0]], run[0]])
    runs = [run for run in runs if run[0].text.lower() not in english.CALENDAR or run[1:]]
    found: list[tuple[Sequence[Word], bool]] = [
        (run, texts.is_rare(*run))
        for run in runs
        if not question.has(run[-1]) or (not question.has(run[0]) and run[0].is_name)
        if texts.is_distinctive(*run)
    ]
    plain = (word for word in words if word not in names and not question.has(word))
    found += [([word], False) for word in plain if texts.is_all_but_unique(word)]
    return sorted(found, key=lambda bridge: (not bridge[1], texts.count(*bridge[0])))


def _has_a_noun(number: Word, before: Word, passage: Passage) -> bool:
    return bool(
        re.search(rf"{re.escape(before.text)}:? #?{re.escape(number.text)}", passage.reading)
    )


def _about(bridge: Sequence[Word], lead: Lead, wanted: str, texts: Texts) -> Iterator[Passage]:
    stems = tuple(stem for word in bridge for stem in word.stems)
    if any(passage.has(stems) for passage in lead.passages[:-1]):
        return
    read, name = {passage.text for passage in lead.passages}, phrase_of(*bridge)
    for window in texts.best(f"{name} AND ({name} OR {wanted})" if wanted else name, _WINDOWS):
        for passage in texts.passages(window):
            if passage.has(stems) and bridge[-1].text in passage.text and passage.text not in read:
                yield passage
