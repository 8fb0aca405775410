"""A follow-up made whole: a small model passes on "Who built it?" just as it was asked."""

from __future__ import annotations

import re
from collections.abc import Sequence

from chi.plugin import Message

from . import english
from .words import neighbours, words_of

_LONGEST_NAME = 4


def made_whole(question: str, history: Sequence[Message]) -> str:
    """With the last thing or person that was named in place of its pronoun."""
    pronoun = english.PRONOUN.search(question)
    if not pronoun or _name_in(question) or english.WHOLE.search(question):
        return question
    for message in reversed(history):
        said = message.content.partition("\n")[0]
        if message.role == "model" and pronoun["person"]:
            name = said.rstrip(".") * (said.istitle() and len(said.split()) <= _LONGEST_NAME)
        else:
            name = _name_in(said) if message.starts_turn else ""
        if name:
            name += "'s" * (pronoun[0].lower() in ("its", "his", "their"))
            return question[: pronoun.start()] + name + question[pronoun.end() :]
    return question


def _name_in(question: str) -> str:
    """Its first name, with the noun that belongs to it: "the Oster mill", "order 55"."""
    words = words_of(question)
    pairs = neighbours(words)
    after, before = dict(pairs), {b: a for a, b in pairs}
    if (first := next((word for word in words if word.is_name), None)) is None:
        return ""
    run = [before[first], first] if first.text[0].isdigit() and first in before else [first]
    while run[-1] in after and after[run[-1]].is_name:
        run.append(after[run[-1]])
    name = " ".join(word.text for word in run)
    if not re.search(rf"\b[Tt]he {re.escape(name)}", question):
        return name
    return f"the {name} {after[run[-1]].text}" if run[-1] in after else f"the {name}"
